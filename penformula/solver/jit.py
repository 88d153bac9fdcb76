"""How kernels are compiled and cached.

Kernels allocate nothing: their callers lend them arrays. That lets them run without numba's
reference counting, which would otherwise dominate both the compile time and the per-block calls.
"""

import gc
import hashlib
import operator
import pickletools
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.typing.arraydecl import GetItemBuffer
from numba.core.typing.templates import infer_global

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    "fastmath": {"reassoc", "contract"},  # vectorizes sums, and keeps inf and NaN meaningful
    "no_cfunc_wrapper": True,
    "no_rewrites": True,
    "_nrt": False,
}
_SOURCES = b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
_DIGEST = hashlib.sha256(_SOURCES).hexdigest()[:8]


def kernel(function: F) -> F:
    """Compile a function that Python calls, and keep the result on disk."""
    # numba names its cache files after the function, and misses edits to callees in other files.
    function.__qualname__ += f"_{_DIGEST}"
    try:
        compiled = numba.njit(cache=True, **_OPTIONS)(function)
    except RuntimeError:  # no cache folder is writable
        return cast(F, numba.njit(**_OPTIONS)(function))
    if compiled is not function:  # it is under NUMBA_DISABLE_JIT
        _discard_damaged(Path(compiled.stats.cache_path), function.__qualname__)
    return cast(F, compiled)


def _discard_damaged(folder: Path, name: str) -> None:
    """Remove a kernel's cache files that are not whole pickles, so that numba builds them again."""
    for path in folder.glob(f"*.{name}-*.nb[ci]"):
        try:
            with path.open("rb") as file:
                # An index holds two pickles, numba's version and its table.
                for _ in range(2 if path.suffix == ".nbi" else 1):
                    list(pickletools.genops(file))
        except ValueError:
            path.unlink(missing_ok=True)


class _LinkOnly(JITCodeLibrary):
    """Keeps a function's code for its callers, and leaves optimizing and assembling to them.

    numba would do both again at every level of the call tree, which takes half as long again.
    """

    def _optimize_functions(self, module: Any) -> None:
        pass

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
        # The hooks are private to numba: without them, compiling is only slower.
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


@infer_global(operator.getitem)
class _ArraysFirst(GetItemBuffer):
    """numba's own typing of array[index], moved ahead of the twenty overloads it tries first."""

    metadata = {"target": "cpu"}  # noqa: RUF012

    def generic(self, arguments: Any, keywords: Any) -> Any:
        plain = type(arguments[0]) is numba.types.Array
        return super().generic(arguments, keywords) if plain else None


class _Compiling(event.Listener):
    """Says once why the first fit is slow. A load from the cache raises no compile event.

    It also holds off the garbage collector, whose passes over numba's objects add a tenth.
    """

    said = collecting = False
    depth = 0

    def on_start(self, started: event.Event) -> None:
        module = str(started.data["dispatcher"].__module__)  # None for code made by exec
        if not self.depth and not module.startswith(__package__):
            return
        if not self.said:
            print("penformula: compiling for this machine (up to 30 s, once)...", file=sys.stderr)
        if not self.depth:
            self.said, self.collecting = True, gc.isenabled()
            gc.disable()
        self.depth += 1

    def on_end(self, ended: event.Event) -> None:
        if self.depth == 1 and self.collecting:
            gc.enable()
        self.depth = max(self.depth - 1, 0)


event.register("numba:compile", _Compiling())
