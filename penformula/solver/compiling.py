"""The decorators that compile the solver with numba, and the care of numba's disk cache.

numba passes every array of a tuple separately at each call, and optimizes a function again within
each caller. Compiling is therefore quick if tuples are small and the tree of calls is shallow. With
NUMBA_DISABLE_JIT=1 the kernels run as plain Python.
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
# The kernels that have already run. Asking numba instead would slow every call.
_READY: set[Any] = set()


def kernel(function: Function) -> Function:
    """Compile a function that Python calls, and cache the machine code on disk."""
    # numba names its cache files after the function, and misses edits to callees in other files. A
    # digest of all of solver/ in the name makes any edit invalidate the cache.
    function.__qualname__ += f"_{_DIGEST}"
    try:
        compiled = numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no cache folder is writable
        return cast(Function, numba.njit(**_OPTIONS)(function))
    if is_jitted(compiled):
        _discard_damaged(Path(str(compiled.stats.cache_path)), function.__qualname__)
    return cast(Function, compiled)


def inner(function: Function) -> Function:
    """Compile a function that kernels call. A call from Python runs the uncompiled function."""
    return cast(Function, register_jitable(**_OPTIONS)(function))


def summing(function: Function) -> Function:
    """Compile like `inner`, but allow sums to be reordered and fused so that loops vectorize.

    inf and NaN keep their meaning. Keep such functions small: each caller optimizes them again, and
    a large function may then round differently in the process that compiled it and in processes
    that load it from the cache.
    """
    options = _OPTIONS | {"fastmath": {"reassoc", "contract"}}
    return cast(Function, register_jitable(**options)(function))


def inlined(function: Function) -> Function:
    """Compile a function as part of its caller, which suits many arrays and a single caller."""
    return cast(Function, numba.njit(inline="always", **_OPTIONS)(function))


def record_type(**fields: type) -> np.dtype[Any]:
    """Return a dtype whose fields are attributes, in kernels and in Python alike."""
    return np.dtype((np.record, np.dtype(list(fields.items()), align=True)), align=True)


def new_record(dtype: np.dtype[Any]) -> Record:
    """Return a record of zeros. Kernels can change its fields in place, unlike a tuple's."""
    return np.zeros(1, dtype)[0]


def _discard_damaged(folder: Path, name: str) -> None:
    """Delete a kernel's cache files that are not whole pickles, so that numba rebuilds them."""
    for path in folder.glob(f"*.{name}-*.nb[ci]"):
        pickles = 2 if path.suffix == ".nbi" else 1  # an index has numba's version, then its table
        try:
            with path.open("rb") as file:
                for _ in range(pickles):
                    list(pickletools.genops(file))
        except ValueError:
            path.unlink(missing_ok=True)


class _Announcer(event.Listener):
    """A listener that tells the user when a kernel compiles. Loading from the cache is silent."""

    def __init__(self, compiled: Any) -> None:
        self.compiled = compiled

    def on_start(self, started: event.Event) -> None:
        if started.data["dispatcher"] is self.compiled:
            print("penformula: compiling for this machine (up to 60 s, once)...", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass


@contextmanager
def announcing(compiled: Any) -> Iterator[None]:
    """Wrap a call of the kernel `compiled`, and tell the user if the call has to compile it.

    The garbage collector is off during a kernel's first call, because its passes over numba's
    objects would add a tenth to the compile time.
    """
    if compiled in _READY:
        yield
        return
    with collector.resting(), event.install_listener("numba:compile", _Announcer(compiled)):
        yield
    _READY.add(compiled)
