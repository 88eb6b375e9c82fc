"""Call ``mpicoll.install()`` as soon as the program has started MPI, in its own time and its own way.

Neither mpi4py.MPI nor NumPy is imported here, so ``mpi4py.rc`` and thread settings work as ever.
"""

import os
import sys
import time
from collections.abc import Callable, Sequence
from functools import wraps
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from .ending import let_output_drain

_MPI = "mpi4py.MPI"


def arm() -> None:
    if _MPI in sys.modules:
        _install_once_started(sys.modules[_MPI])
    else:
        sys.meta_path.insert(0, _Watcher())


class _Watcher:
    """A finder that acts when the import of mpi4py.MPI has ended.

    If one of mpicoll's own modules or plugins made that import, it waits for that one to end too:
    install() could not use a module that is only half there.
    """

    def __init__(self) -> None:
        self.importing = 0

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        if name != _MPI and not name.startswith("mpicoll"):
            return None
        others = [finder for finder in sys.meta_path if finder is not self]
        try:
            spec = next(filter(None, (finder.find_spec(name, path, target) for finder in others)), None)
        except RuntimeError as error:  # mpi4py's own finder looks for the library
            from .jobs import NO_LIBRARY

            raise RuntimeError(NO_LIBRARY) from error
        if spec is not None and spec.loader is not None:
            spec.loader = _WatchedLoader(spec.loader, self)  # type: ignore[assignment]
        return spec

    def import_ended(self) -> None:
        if self.importing == 0 and _MPI in sys.modules and self in sys.meta_path:
            sys.meta_path.remove(self)
            _install_once_started(sys.modules[_MPI])


class _WatchedLoader:
    def __init__(self, loader: Any, watcher: _Watcher) -> None:
        self._loader = loader
        self._watcher = watcher

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._watcher.importing += 1
        try:
            self._loader.exec_module(module)
        finally:
            self._watcher.importing -= 1
        # Python binds a module in its package only after this method, which is too late for install().
        package, _, name = module.__spec__.name.rpartition(".")
        if package:
            setattr(sys.modules[package], name, module)
        self._watcher.import_ended()


def _install_once_started(mpi: ModuleType) -> None:
    if mpi.Is_initialized():
        _install(mpi)
        return
    originals = {"Init": mpi.Init, "Init_thread": mpi.Init_thread}

    def then_install(init: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(init)
        def init_and_install(*args: Any, **kwargs: Any) -> Any:
            result = init(*args, **kwargs)
            vars(mpi).update(originals)
            _install(mpi)
            return result

        return init_and_install

    @wraps(mpi.Init)
    def init_with_threads() -> None:
        # A plain Init may give any thread level, and our non-blocking calls need the highest.
        originals["Init_thread"](mpi.THREAD_MULTIPLE)

    vars(mpi).update(Init=then_install(init_with_threads), Init_thread=then_install(mpi.Init_thread))


def _install(mpi: ModuleType) -> None:
    """Install, or end the job: a program that guards its import of MPI must not run on as if alone."""
    import mpicoll

    from .mca import ComponentError, SettingError

    world = mpi.COMM_WORLD
    try:
        mpicoll.install()
        return
    except (SettingError, ComponentError) as error:
        if world.rank != 0:
            time.sleep(3)  # rank 0 has the same error as a rule, and once is enough
        print(f"mpicoll: error: {error}", file=sys.stderr, flush=True)
    except Exception:
        sys.excepthook(*sys.exc_info())
    let_output_drain()
    world.Abort(1)
    os._exit(1)  # MPICH's Abort may return before the job has ended
