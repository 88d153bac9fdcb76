"""Named tuples that kernels pass to each other by address.

numba spells out a tuple's arrays at every call, seven words for each. With the solver's tuples
that adds about a fifth to the compile time.
"""

from typing import Any, TypeVar

from llvmlite import ir
from numba import typeof, types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    NativeValue,
    infer_getattr,
    lower_getattr_generic,
    models,
    register_model,
    typeof_impl,
    unbox,
)

T = TypeVar("T", bound=type)


class _Reference(types.Type):
    def __init__(self, target: Any) -> None:
        self.target = target
        super().__init__(f"&{target}")

    @property
    def mangling_args(self) -> tuple[str, tuple[()]]:
        return self.target.instance_class.__name__, ()


def by_reference(cls: T) -> T:
    """Mark a NamedTuple class. Kernels can read its fields and pass it on, but not keep it."""

    @typeof_impl.register(cls)
    def _(value: Any, context: Any) -> _Reference:
        return _Reference(types.NamedTuple([typeof(field) for field in value], cls))

    return cls


@register_model(_Reference)
class _Model(models.PrimitiveModel):
    def __init__(self, manager: Any, reference: _Reference) -> None:
        super().__init__(
            manager, reference, manager[reference.target].get_value_type().as_pointer()
        )


@infer_getattr
class _Fields(AttributeTemplate):
    key = _Reference

    def generic_resolve(self, reference: _Reference, name: str) -> Any:  # type: ignore[override]
        return dict(zip(reference.target.fields, reference.target.types)).get(name)


@lower_getattr_generic(_Reference)
def _read_field(context: Any, builder: Any, reference: _Reference, address: Any, name: str) -> Any:
    field = builder.load(
        cgutils.gep_inbounds(builder, address, 0, reference.target.fields.index(name))
    )
    field.set_metadata("invariant.load", builder.module.add_metadata([]))  # lets loops vectorize
    return field


@unbox(_Reference)
def _unbox(reference: _Reference, value: Any, c: Any) -> NativeValue:
    """Copy the tuple to the stack. The caller's arguments keep its arrays alive for the call."""
    native = c.unbox(reference.target, value)
    address = cgutils.alloca_once_value(c.builder, native.value)
    # An empty barrier, so that no invariant load is moved above the copy.
    barrier = ir.FunctionType(address.type, [address.type])
    address = c.builder.asm(barrier, "", "=r,0,~{memory}", [address], side_effect=True)
    return NativeValue(address, native.is_error, native.cleanup)
