"""All that we use of Numba beyond its public API. docs/architecture.md has what each hook gains."""

import operator
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import codegen, compiler, compiler_machinery, lowering, typed_passes
from numba.core.callconv import RETCODE_USEREXC, excinfo_ptr_t
from numba.core.registry import cpu_target

from cyclestack.base.jit.language.marks import How

_DIVISIONS = (operator.floordiv, operator.ifloordiv)
_REMAINDERS = (operator.mod, operator.imod)
# Without the runtime there is no reference counting on array arguments, and no allocation either.
OPTIONS = {"_nrt": False, "error_model": "numpy"}


class _Lower(lowering.Lower):  # type: ignore[misc]
    """A computed index never counts from the end, and dividing by a power of two is a shift."""

    def lower_getitem(self, resty: Any, expr: Any, value: Any, index: Any, signature: Any) -> Any:
        return super().lower_getitem(resty, expr, value, index, self._unsigned(signature, index))

    def lower_setitem(self, target: Any, index: Any, value: Any, signature: Any) -> Any:
        return super().lower_setitem(target, index, value, self._unsigned(signature, index))

    def lower_binop(self, resty: Any, expr: Any, op: Any) -> Any:
        divisor = getattr(self.typeof(expr.rhs.name), "literal_value", 0)
        is_power_of_two = isinstance(divisor, int) and divisor > 0 and divisor.bit_count() == 1
        if not (
            op in _DIVISIONS + _REMAINDERS
            and is_power_of_two
            and self.typeof(expr.lhs.name) in types.signed_domain
            and resty == types.int64
        ):
            return super().lower_binop(resty, expr, op)
        dividend = self._cast_var(expr.lhs, resty)
        if op in _DIVISIONS:
            return self.builder.ashr(dividend, dividend.type(divisor.bit_length() - 1))
        return self.builder.and_(dividend, dividend.type(divisor - 1))

    def _unsigned(self, signature: Any, index: Any) -> Any:
        array, index_type, *value = signature.args
        if not isinstance(array, types.Array) or isinstance(self.typeof(index.name), types.Literal):
            return signature
        if isinstance(index_type, types.Integer):
            index_type = types.uintp
        elif isinstance(index_type, types.BaseTuple) and all(
            isinstance(i, types.Integer) for i in index_type
        ):
            index_type = types.UniTuple(types.uintp, len(index_type))
        return signature.replace(args=(array, index_type, *value))


class _IrLibrary(codegen.JITCodeLibrary):  # type: ignore[misc]
    """It only keeps a function's IR. Numba would link, optimise and assemble every callee."""

    codegen = SimpleNamespace(set_env=lambda *_: None)
    texts: tuple[str, ...] = ()

    def add_ir_module(self, module: ir.Module) -> None:
        self.texts += (str(module),)

    def finalize(self) -> None:
        self._finalized = True


def _pipeline(name: str, lower: type) -> type:
    @compiler_machinery.register_pass(mutates_CFG=True, analysis_only=False)
    class Lowering(typed_passes.NativeLowering):  # type: ignore[misc]
        _name, lowering_class = f"cyclestack_{name}_lowering", lower

        def run_pass(self, state: Any) -> Any:
            state.library = _IrLibrary(state.targetctx.codegen(), state.func_id.func_qualname)
            return super().run_pass(state)

    class Pipeline(compiler.CompilerBase):  # type: ignore[misc]
        def define_pipelines(self) -> list[Any]:
            stages = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
            stages.passes = [
                (Lowering if stage is typed_passes.NativeLowering else stage, description)
                for stage, description in stages.passes
            ]
            stages.finalize()
            return [stages]

    return Pipeline


_OURS, _CHECKED = _pipeline("own", _Lower), _pipeline("checked", lowering.Lower)


def dispatcher_of(function: Callable[..., Any], how: How) -> Any:
    """Only compiled code can call it."""
    options = OPTIONS | {
        "no_cpython_wrapper": True,
        "no_cfunc_wrapper": True,
        "forceinline": how != How.CALLED,
    }
    if how is How.CHECKED:
        return numba.njit(pipeline_class=_CHECKED, boundscheck=True, **options)(function)
    dispatcher = numba.njit(pipeline_class=_OURS, **options)(function)
    # Numba would compile it again for each constant and each width of integer that a caller passes.
    resolve = dispatcher.get_call_template
    dispatcher.get_call_template = lambda args, kws: resolve([*map(_widened, args)], kws)
    return dispatcher


def _widened(kind: Any) -> Any:
    kind = types.unliteral(kind)
    return types.int64 if isinstance(kind, types.Integer) and kind.signed else kind


@contextmanager
def obeying_options() -> Iterator[None]:
    """NUMBA_BOUNDSCHECK=0 would switch off the checks of users' code too."""
    before, numba.config.BOUNDSCHECK = numba.config.BOUNDSCHECK, numba.config.BOUNDSCHECK or None
    try:
        yield
    finally:
        numba.config.BOUNDSCHECK = before


def target_context() -> Any:
    """Making it tells LLVM where Numba's helper functions are."""
    context = cpu_target.target_context
    context.refresh()
    return context


def modules_of(result: Any) -> tuple[list[str], list[Any]]:
    """Give the IR of a compiled function and all its callees: ours as text, and Numba's own as modules."""
    libraries = {result.library: None}
    for library in (waiting := [result.library]):
        fresh = [each for each in dict.fromkeys(library._linking_libraries) if each not in libraries]
        libraries |= dict.fromkeys(fresh)
        waiting += [each for each in fresh if isinstance(each, _IrLibrary)]
    numbas = [each._get_module_for_linking() for each in libraries if not isinstance(each, _IrLibrary)]
    return [text for each in waiting for text in each.texts], numbas


def call_compiled(context: Any, builder: Any, result: Any, arguments: Sequence[Any]) -> tuple[Any, Any]:
    """Give what it returns, and the address of the exception that it raised, or 0."""
    callee, signature = context.declare_function(builder.module, result.fndesc), result.signature
    status, value = context.call_conv.call_function(
        builder, callee, signature.return_type, signature.args, arguments
    )
    raised = builder.ptrtoint(status.excinfoptr, ir.IntType(64))
    return value, builder.select(status.is_user_exc, raised, raised.type(0))


def raise_again(context: Any, builder: Any, raised: Any) -> None:
    status = SimpleNamespace(code=RETCODE_USEREXC, excinfoptr=builder.inttoptr(raised, excinfo_ptr_t))
    context.call_conv.return_status_propagate(builder, status)
