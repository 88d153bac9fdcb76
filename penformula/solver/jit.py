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
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler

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


class _LinkOnly(JITCodeLibrary):
    """Keeps a function's code for its callers, and leaves optimizing and assembling to them.

    numba would do both again at every level of the call tree, which takes half as long again.
    """

    def _optimize_final_module(self) -> None:
        self._source = self._final_module.clone()
        for kept, own in zip(self._source.functions, self._final_module.functions):
            if not own.is_declaration:
                kept.linkage, own.linkage = "linkonce_odr", "available_externally"

    def _get_module_for_linking(self) -> Any:
        self._ensure_finalized()
        return self._source


class _InnerCompiler(Compiler):
    def define_pipelines(self) -> Any:
        # The two hooks are private to numba: without them, compiling is only slower.
        if all(
            hasattr(JITCodeLibrary, hook)
            for hook in ("_optimize_final_module", "_get_module_for_linking")
        ):
            self.state.library = _LinkOnly(
                self.state.targetctx.codegen(), self.state.func_id.func_qualname
            )
        return super().define_pipelines()


def inner(function: F) -> F:
    """Compile a function that only kernels call."""
    options: dict[str, Any] = {"no_cpython_wrapper": True, "pipeline_class": _InnerCompiler}
    return cast(F, numba.njit(**options, **_OPTIONS)(function))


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
