"""The IR of pointers to records, of views of arrays, and of calls by address."""

from collections.abc import Sequence
from typing import Any

import numba
from llvmlite import ir
from numba import types

from cyclestack.base.jit.compiler.generators import WORD, Site, generates
from cyclestack.base.jit.compiler.numba_internals import raise_again
from cyclestack.base.jit.language.marks import CHECKS_BOUNDS
from cyclestack.base.jit.language.pointers import TARGETS, stride_bytes_of
from cyclestack.base.jit.language.records import dtype_of


def array_at(
    context: Any, builder: Any, kind: Any, address: Any, shape: Sequence[Any], stride_bytes: int = 0
) -> Any:
    array = context.make_array(kind)(context, builder)
    strides = [WORD(stride_bytes or context.get_abi_sizeof(context.get_data_type(kind.dtype)))]
    for size in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], size))
    data = builder.inttoptr(address, array.data.type)
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=strides[-1], meminfo=None)
    return array._getvalue()


def _target_name(pointer: Any) -> str:
    return str(next(iter(pointer.fields)))


def _element_type(pointer: Any) -> Any:
    return numba.from_dtype(dtype_of(TARGETS[_target_name(pointer)]))


def _load_field(builder: Any, pointer: Any, number: int) -> Any:
    """No compiled code changes it, so LLVM need not load it again after every store."""
    value = builder.load(builder.gep(builder.bitcast(pointer, WORD.as_pointer()), [WORD(number)]), align=1)
    value.set_metadata("invariant.load", builder.module.add_metadata([]))
    return value


@generates("follow", _element_type)
def _follow(site: Site, link: Any) -> Any:
    return site.builder.inttoptr(_load_field(site.builder, link, 0), site.context.get_value_type(site.result))


def _viewed_type(span: Any) -> Any:
    is_overlaid = getattr(TARGETS[_target_name(span)], "overlay_bytes", 0)
    return types.Array(_element_type(span), 1, "A" if is_overlaid else "C")


@generates("view", _viewed_type)
def _view(site: Site, span: Any) -> Any:
    address, length = (_load_field(site.builder, span, number) for number in range(2))
    stride_bytes = stride_bytes_of(_target_name(site.kinds[0]))
    return array_at(site.context, site.builder, site.result, address, [length], stride_bytes)


@generates("in_rows", lambda values, _: types.Array(values.dtype, 2, "C"))
def _in_rows(site: Site, values: Any, columns: Any) -> Any:
    array, columns = (
        site.context.make_array(site.kinds[0])(site.context, site.builder, values),
        site.as_word(1, columns),
    )
    address, rows = site.builder.ptrtoint(array.data, WORD), site.builder.udiv(array.nitems, columns)
    return array_at(site.context, site.builder, site.result, address, [rows, columns])


@generates("frozen", lambda values: types.Array(values.dtype, 1, values.layout, readonly=True))
def _frozen(_: Site, values: Any) -> Any:
    return values


@generates("shaped", lambda values, shape: types.Array(values.dtype, len(shape), "C"))
def _shaped(site: Site, values: Any, shape: Any) -> Any:
    sizes = [site.builder.extract_value(shape, axis) for axis in range(site.result.ndim)]
    return array_at(
        site.context, site.builder, site.result, site.builder.ptrtoint(site.data_of(0, values), WORD), sizes
    )


def _call_address(site: Site, address: Any, arguments: Any) -> Any:
    values = [site.builder.extract_value(arguments, index) for index in range(len(site.kinds[1]))]
    kind = ir.FunctionType(WORD, [each.type for each in values])
    return site.builder.call(site.builder.inttoptr(address, kind.as_pointer()), values)


@generates("call_checked", lambda *_: types.void)
def _call_checked(site: Site, address: Any, arguments: Any) -> None:
    raised = _call_address(site, address, arguments)
    with site.builder.if_then(site.builder.icmp_unsigned("!=", raised, WORD(0)), likely=False):
        raise_again(site.context, site.builder, raised)


generates("call", lambda *_: types.void)(_call_checked if CHECKS_BOUNDS else _call_address)
