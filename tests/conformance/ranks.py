"""One rank of a conformance run: python -m mpicoll ranks.py FOLDER PATTERN..."""

import sys
import time
import unittest
from collections import Counter
from contextlib import ExitStack
from importlib import import_module
from pathlib import Path

from mpi4py import MPI

import mpicoll

between_groups = Counter()


def wrap_intercommunicators(case):
    """The tests make theirs through the stock class, which would leave them to the library."""
    set_up = case.setUp

    def set_up_and_wrap():
        set_up()
        if getattr(case, "INTERCOMM", None):
            case.INTERCOMM = mpicoll.wrap(case.INTERCOMM)
            stack = ExitStack()
            calls = stack.enter_context(mpicoll.trace(case.INTERCOMM))
            case.addCleanup(lambda: between_groups.update(call.served_by for call in calls))
            case.addCleanup(stack.close)

    case.setUp = set_up_and_wrap


def relax_check_handle(case):
    """f2py gives mpi4py's class, not our subclass of it. All else in checkHandle stands."""
    check_handle = case.checkHandle

    def relaxed(comm):
        ours, equal = type(comm), case.assertEqual
        stock = next(cls for cls in ours.__mro__ if cls.__module__ == MPI.__name__)
        case.assertEqual = lambda *pair: equal(*(stock if side is ours else side for side in pair))
        try:
            check_handle(comm)
        finally:
            del case.assertEqual

    case.checkHandle = relaxed


def cases(suite):
    for item in suite:
        yield from cases(item) if isinstance(item, unittest.TestSuite) else [item]


class StopAtFirstFailure(unittest.TestResult):
    """Other ranks would wait for ever for one that left a test early."""

    def addError(self, test, error):
        super().addError(test, error)
        sys.exit(f"rank {MPI.COMM_WORLD.rank}: {test}\n{self.errors[-1][1]}")

    addFailure = addError

    def addSubTest(self, test, subtest, error):
        if error:
            self.addError(subtest, error)


def main(folder, *patterns):
    sys.path.insert(0, folder)
    names = sorted({path.stem for pattern in patterns for path in Path(folder).glob(f"{pattern}.py")})
    suite = unittest.TestSuite(
        unittest.defaultTestLoader.loadTestsFromModule(import_module(n)) for n in names
    )
    for case in cases(suite):
        wrap_intercommunicators(case)
        if hasattr(case, "checkHandle"):
            relax_check_handle(case)
    result, start = StopAtFirstFailure(), time.monotonic()
    with mpicoll.trace(MPI.COMM_WORLD) as calls:
        suite.run(result)
    assert result.testsRun, f"no tests match {patterns}"
    if MPI.COMM_WORLD.size > 1 and any(name.startswith("test_cco") and "inter" in name for name in names):
        assert between_groups["inter"], f"inter served nothing: {between_groups}"
    MPI.COMM_WORLD.Barrier()
    if MPI.COMM_WORLD.rank == 0:
        print(
            f"{result.testsRun} tests, {len(result.skipped)} of them skipped by mpi4py, none failed, "
            f"{time.monotonic() - start:.0f} s; served on COMM_WORLD by "
            f"{dict(Counter(call.served_by for call in calls))}, between groups by {dict(between_groups)}"
        )


main(*sys.argv[1:])
