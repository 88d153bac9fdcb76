"""How kernels are compiled and cached.

Kernels allocate nothing: their callers lend them arrays. That lets them run without numba's
reference counting, which would otherwise dominate both the compile time and the per-block calls.
"""

import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},  # vectorizes sums, and keeps inf and NaN meaningful
    "no_cfunc_wrapper": True,
    "_nrt": False,
}
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:8]


def kernel(function: F) -> F:
    """Compile a function that Python calls, and keep the result on disk."""
    # numba names its cache files after the function, and misses edits to callees in other files.
    function.__qualname__ += f"_{_DIGEST}"
    try:
        return cast(F, numba.njit(cache=True, **_OPTIONS)(function))
    except RuntimeError:  # no cache folder is writable
        return cast(F, numba.njit(**_OPTIONS)(function))


def inner(function: F) -> F:
    """Compile a function that only kernels call."""
    return cast(F, numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function))


class _Notice(event.Listener):
    """Says once why the first fit is slow. A load from the cache raises no compile event."""

    said = False

    def on_start(self, started: event.Event) -> None:
        if not self.said and started.data["dispatcher"].__module__.startswith(__package__):
            self.said = True
            print("penformula: compiling for this machine (up to 30 s, once)...", file=sys.stderr)

    def on_end(self, ended: event.Event) -> None:
        pass


event.register("numba:compile", _Notice())
