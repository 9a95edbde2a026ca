"""Compilation of inner loops with numba, with a disk cache that is quick to load."""

# mypy: disable-error-code="no-untyped-call"

import hashlib
import logging
import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, cast

import numba
from numba.core import caching
from numba.core.runtime.nrt import rtsys

log = logging.getLogger(__name__)

_DEFAULT_OPTIONS: dict[str, Any] = {"nogil": True, "no_cfunc_wrapper": True}


def compile_kernel[Function: Callable[..., Any]](**options: Any) -> Callable[[Function], Function]:
    """Return a decorator like `numba.njit(cache=True, nogil=True, **options)`.

    Unlike numba's, it works if neither the installation nor the home directory is writable, and it compiles
    again if any module in the kernel's directory changes.
    """

    def decorate(function: Function) -> Function:
        dispatcher: Any = numba.njit(**_DEFAULT_OPTIONS | options)(function)
        # RuntimeError means that no cache directory is writable: each process then compiles.
        with suppress(RuntimeError):
            dispatcher._cache = _KernelCache(function)
        return cast(Function, dispatcher)

    return decorate


class _TemporaryCacheLocator(caching.InTreeCacheLocator):
    """A per-user directory under the system's temporary directory."""

    def __init__(self, function: Callable[..., Any], source_path: str) -> None:
        super().__init__(function, source_path)
        self._root = Path(tempfile.gettempdir(), f"crossvein-numba-{os.getuid()}")
        self._cache_path = str(self._root / self.get_suitable_cache_subpath(source_path))

    def ensure_cache_path(self) -> None:
        self._root.mkdir(mode=0o700, exist_ok=True)
        status = self._root.lstat()
        # The cache holds executable code, so no other account may have written to it.
        if not stat.S_ISDIR(status.st_mode) or status.st_uid != os.getuid() or status.st_mode & 0o077:
            raise PermissionError(f"{self._root} is not private")
        super().ensure_cache_path()


class _KernelCacheImpl(caching.CompileResultCacheImpl):
    _locator_classes = [*caching.CacheImpl._locator_classes, _TemporaryCacheLocator]  # noqa: RUF012

    def reduce(self, result: Any) -> tuple[Any, ...]:
        # The last field lists the Python environments of callees. nopython callees do not read them,
        # and unpickling them imports numba's NumPy implementations and SciPy (0.1 s).
        return (*super().reduce(result)[:-1], ())


class _KernelCache(caching.FunctionCache):
    _impl_class = _KernelCacheImpl

    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__(function)
        # A kernel contains the code and constants of its callees, but numba checks only its own file.
        self._cache_file._source_stamp = _hash_sources(Path(function.__code__.co_filename).parent)

    def load_overload(self, signature: Any, context: Any) -> Any:
        # numba would first load every compiler registry (0.1 s). Cached code needs only the runtime.
        rtsys.initialize(context)
        with suppress(OSError):
            if result := self._load_overload(signature, context):
                return result
        _log_compilation()
        return None


@cache
def _hash_sources(directory: Path) -> str:
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(directory.glob("*.py"))))).hexdigest()


@cache
def _log_compilation() -> None:
    log.info("compiling the matcher for this processor; this happens once and takes several seconds")
