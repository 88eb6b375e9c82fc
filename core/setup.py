"""The compiled hot loops. They are optional: without a compiler, the core runs on its Python executor."""

from glob import glob

import numpy
from setuptools import Extension, setup

setup(
    ext_modules=[
        Extension(
            "mpicoll.engine._core",
            sources=sorted(glob("src/mpicoll/engine/c/*.c")),
            depends=sorted(glob("src/mpicoll/engine/c/*.h")),
            include_dirs=[numpy.get_include()],
            # No fused multiply-add: a product must have the same bits on every processor in the job.
            extra_compile_args=["-std=gnu11", "-O3", "-g0", "-ffp-contract=off", "-fvisibility=hidden"],
            optional=True,
        )
    ]
)
