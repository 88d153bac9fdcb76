"""How kernels are compiled and cached. With NUMBA_DISABLE_JIT=1 they run as plain Python.

numba spells out every array of a tuple at each call, and optimizes a function again within each of
its callers. So compiling is quick if tuples are small and the tree of calls is shallow.
"""

import hashlib
import pickletools
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
import numpy as np
from numba.core import event
from numba.extending import is_jitted, register_jitable

from .. import collector
from ..arrays import Record

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy", "fastmath": False}
_SOURCES = sorted(Path(__file__).parent.rglob("*.py"))
_DIGEST = hashlib.sha256(b"".join(path.read_bytes() for path in _SOURCES)).hexdigest()[:8]
_READY: set[Any] = set()  # kernels that have run; asking numba would slow every call


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and keep the result on disk."""
    # numba names its cache files after the function, and misses edits to callees in other files.
    function.__qualname__ += f"_{_DIGEST}"
    try:
        compiled = numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no cache folder is writable
        return cast(Function, numba.njit(**_OPTIONS)(function))
    if is_jitted(compiled):
        _discard_damaged(Path(str(compiled.stats.cache_path)), function.__qualname__)
    return cast(Function, compiled)


def inner(function: Function) -> Function:
    """Compile a function for the kernels that call it."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def summing(function: Function) -> Function:
    """`inner`, with leave to reorder its sums so that they vectorize. inf and NaN keep their sense.

    Keep such functions small. Each caller optimizes them again, and a larger one may then round
    differently in the process that compiled it and in those that load it from the cache.
    """
    options = _OPTIONS | {"fastmath": {"reassoc", "contract"}}
    return cast(Function, register_jitable(**options)(function))


def inlined(function: Function) -> Function:
    """Compile a function as part of its caller. It suits one with many arrays and one caller."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def record_type(**fields: type) -> np.dtype[Any]:
    """A dtype whose fields are attributes, in kernels and in Python alike."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)), align=True)


def new_record(dtype: np.dtype[Any]) -> Record:
    return np.zeros(1, dtype)[0]


def _discard_damaged(folder: Path, name: str) -> None:
    """Remove a kernel's cache files that are not whole pickles, so that numba builds them again."""
    for path in folder.glob(f"*.{name}-*.nb[ci]"):
        pickles = 2 if path.suffix == ".nbi" else 1  # an index has numba's version, then its table
        try:
            with path.open("rb") as file:
                for _ in range(pickles):
                    list(pickletools.genops(file))
        except ValueError:
            path.unlink(missing_ok=True)


class _Announcer(event.Listener):
    """Says why the first fit is slow. A load from the cache raises no compile event."""

    def __init__(self, compiled: Any) -> None:
        self.compiled = compiled

    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"] is self.compiled:
            print("penformula: compiling for this machine (up to 60 s, once)...", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass


@contextmanager
def announcing(compiled: Any) -> Iterator[None]:
    """Around a call of a kernel: tell the user if it has to be compiled.

    Meanwhile the garbage collector rests, since its passes over numba's objects add a tenth.
    """
    if compiled in _READY:
        yield
        return
    with collector.resting(), event.install_listener("numba:compile", _Announcer(compiled)):
        yield
    _READY.add(compiled)
