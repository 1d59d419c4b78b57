"""A unit's object code. Numba turns each function into IR, and LLVM then optimises them all as one."""

import gc
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from types import CellType, FunctionType
from typing import Any, get_origin

import numba
from llvmlite import ir
from numba import types
from numba.extending import overload

from cyclestack.base.jit.compiler import host, numba_internals, scalars, vectors  # noqa: F401
from cyclestack.base.jit.compiler.arrays import array_at
from cyclestack.base.jit.compiler.generators import WORD, register
from cyclestack.base.jit.language.fingerprints import names_in
from cyclestack.base.jit.language.marks import CHECKS_BOUNDS, How, how_compiled
from cyclestack.base.jit.language.records import HOST_LINE_BYTES, HOST_PAGE_BYTES, Grid, Table, dtype_of
from cyclestack.base.jit.language.units import Unit

_DATA_WORD, _SHAPE_WORD = 2, 4  # of NumPy's array object
# Where a processor cannot convert FP16, LLVM calls this function, which Python's process lacks.
_WIDENING_OF_HALVES = """
@llvm.compiler.used = appending global [1 x ptr] [ptr @__extendhfsf2], section "llvm.metadata"
define internal float @__extendhfsf2(half %value) {
  %code = bitcast half %value to i16
  %signed = sext i16 %code to i32
  %shifted = shl i32 %signed, 13
  %fields = and i32 %shifted, u0x8FFFE000
  %tiny = bitcast i32 %fields to float
  %finite = fmul float %tiny, 0x46F0000000000000 ; 2 ** 112, the difference of the biases
  %exponent = and i32 %signed, u0x7C00
  %is_special = icmp eq i32 %exponent, u0x7C00
  %special_bits = or i32 %fields, u0x7F800000
  %special = bitcast i32 %special_bits to float
  %result = select i1 %is_special, float %special, float %finite
  ret float %result
}
"""
_twins: dict[Callable[..., Any], Any] = {}


def build(unit: Unit, processor: str) -> tuple[bytes, bool]:
    """Give the object file, and whether it calls helper functions that only Numba has."""
    llvm, machine = host.llvm(), host.target_machine(processor)
    module = _linked(unit).clone()
    module.link_in(llvm.parse_assembly(_WIDENING_OF_HALVES))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    options = llvm.create_pipeline_tuning_options(speed_level=host.OPTIMISATION)
    options.loop_vectorization, options.slp_vectorization = not CHECKS_BOUNDS, False
    passes = llvm.create_pass_builder(machine, options)
    passes.getModulePassManager().run(module, passes)
    lacking = [each.name for each in (*module.functions, *module.global_variables) if each.is_declaration]
    return machine.emit_object(module), any(name.startswith(("numba", "NRT")) for name in lacking)


@cache
def _linked(unit: Unit) -> Any:
    how = How.CHECKED if how_compiled(unit.function) is How.CHECKED else How.INLINED
    dispatcher, kinds = _twin(unit.function, how), tuple(map(_numba_type, unit.kinds))
    with numba_internals.obeying_options(), _collector_paused():
        dispatcher.compile(kinds)
    result, llvm = dispatcher.overloads[kinds], host.llvm()
    texts, numbas = numba_internals.modules_of(result)
    module = llvm.parse_assembly(_shifted(str(_export(unit, result)), unit.symbol))
    for text in texts:
        module.link_in(llvm.parse_assembly(text))
    for other in numbas:
        module.link_in(other, preserve=True)
    for each in (*module.functions, *module.global_variables):
        if not each.is_declaration and each.name != unit.symbol and not each.name.startswith("llvm."):
            each.linkage = "internal"
    return module


@contextmanager
def _collector_paused() -> Iterator[None]:
    """Numba makes millions of objects that stay, and scanning them takes much of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _numba_type(kind: Any) -> Any:
    element, origin = numba.from_dtype(dtype_of(kind)), get_origin(kind)
    return types.Array(element, 1 if origin is Table else 2, "C") if origin in (Table, Grid) else element


def _twin(function: Any, how: How) -> Any:
    """Give Numba's dispatcher for a copy of the function, which calls the twins of what that calls."""
    if function not in _twins:
        code, known = function.__code__, function.__globals__
        names = {"__name__": known["__name__"], "__builtins__": known["__builtins__"]}
        cells = tuple(CellType(_for_numba(cell.cell_contents)) for cell in function.__closure__ or ())
        copy = FunctionType(code, names, function.__name__, function.__defaults__, cells)
        _twins[function] = numba_internals.dispatcher_of(copy, how)
        names |= {name: _for_numba(known[name]) for name in names_in(code) if name in known}
    return _twins[function]


def _for_numba(value: Any) -> Any:
    if (how := how_compiled(value)) in (How.INTRINSIC, How.OVERLOADED):
        _make_known(value)
    elif how:
        return _twin(value, how)
    return value


@cache
def _make_known(function: Any) -> None:
    if how_compiled(function) is How.INTRINSIC:
        register(function)
    else:
        options = numba_internals.OPTIONS | {"forceinline": True}
        overload(function, jit_options=options, strict=False)(function.choose_body)


def _export(unit: Unit, result: Any) -> ir.Module:
    """Wrap it in a C function, which gives the address of what was raised, or 0.

    An entry point takes NumPy's array objects, behind the place for its results.
    """
    context, kinds = numba_internals.target_context(), result.signature.args
    module, pointer = context.create_module(unit.symbol), WORD.as_pointer()
    given = [pointer if isinstance(each, types.Array) else context.get_argument_type(each) for each in kinds]
    function = ir.Function(
        module, ir.FunctionType(WORD, [pointer] * unit.is_entry_point + given), unit.symbol
    )
    function.attributes.add("nounwind")
    builder, arguments = ir.IRBuilder(function.append_basic_block()), []
    for kind, value in zip(kinds, function.args[unit.is_entry_point :], strict=True):
        if isinstance(kind, types.Record) and not unit.arguments_overlap:
            value.add_attribute("noalias")
        is_array = isinstance(kind, types.Array)
        arguments.append(
            _unpacked(context, builder, kind, value)
            if is_array
            else context.get_argument_value(builder, kind, value)
        )
    value, raised = numba_internals.call_compiled(context, builder, result, arguments)
    returned = result.signature.return_type
    if unit.is_entry_point and returned != types.none:
        is_tuple = isinstance(returned, types.BaseTuple)
        for index, kind in enumerate(returned if is_tuple else [returned]):
            each = builder.extract_value(value, index) if is_tuple else value
            builder.store(
                context.cast(builder, each, kind, types.int64), builder.gep(function.args[0], [WORD(index)])
            )
    builder.ret(raised)
    return module


def _shifted(text: str, symbol: str) -> str:
    """At the starts of their pages, all units would share a set of the host's cache and branch predictor."""
    lines = zlib.crc32(symbol.encode()) % (HOST_PAGE_BYTES // HOST_LINE_BYTES)
    return text.replace(
        " nounwind\n{", f" nounwind prefix [{lines * HOST_LINE_BYTES} x i8] zeroinitializer\n{{", 1
    )


def _unpacked(context: Any, builder: Any, kind: Any, array: Any) -> Any:
    sizes = builder.inttoptr(builder.load(builder.gep(array, [WORD(_SHAPE_WORD)])), array.type)
    shape = [builder.load(builder.gep(sizes, [WORD(axis)])) for axis in range(kind.ndim)]
    return array_at(context, builder, kind, builder.load(builder.gep(array, [WORD(_DATA_WORD)])), shape)
