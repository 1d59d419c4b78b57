"""Compiles a policy's hooks, each by itself, so the engine never is."""

import ast
from functools import lru_cache
from inspect import signature
from typing import Any

from cyclestack.base.jit import Routine
from cyclestack.base.jit.language.marks import checked
from cyclestack.sim.policies.compiler import runtime
from cyclestack.sim.policies.compiler.complaints import FILE_NAME, complaint_of
from cyclestack.sim.policies.compiler.language import RefusedError
from cyclestack.sim.policies.compiler.loading import Loaded, mistake
from cyclestack.sim.policies.compiler.rewriting import Rewriter
from cyclestack.sim.policies.compiler.state import Layout
from cyclestack.sim.policies.compiler.templates import PLUG, statements
from cyclestack.sim.policies.plug import Plug, State

# What each parameter of the hooks in kinds.py is given. `P` is the plug.
_CANDIDATES = {
    "ready": "P.warps[: P.count]",
    "ways": "P.ways[: P.count]",
    "sms": "cs_view(P.sms)",
    "queue": "cs_view(P.requests)[P.first_request : P.first_request + P.count]",
}
_ARGUMENTS = {
    **{name: f"cs_frozen({text})" for name, text in _CANDIDATES.items()},
    **{name: f"P.{name}" for name in ("launch", "block", "request", "channel")},
    "banks": "cs_frozen(cs_view(P.banks)[P.channel.number * P.bank_count :][: P.bank_count])",
    "warp": "P.warps[0]",
    "access": "cs_follow(P.access)",
    "number": "P.block.number",
    "sm": "cs_view(P.sms)[P.block.vacated]",
}
_PLAIN_ANSWERS = {
    bool: ("False", "True or False"),
    int: ("0", "an integer"),
    tuple[int, int, int]: ("(0, 0, 0)", "three integers"),
}


def expected_answer(loaded: Loaded, line: int) -> str:
    """Say in words what the hook that has this line must return."""
    for hook in loaded.hooks:
        if loaded.methods[hook].lineno <= line <= (loaded.methods[hook].end_lineno or line):
            return _answer_of(loaded, hook)[1]
    return "what docs/policies.md lists"


def _answer_of(loaded: Loaded, hook: str) -> tuple[str, str]:
    """Give code for a value of the type that the hook returns, if any, and the words for it."""
    declared = signature(getattr(loaded.kind, hook))
    for place, name in enumerate(declared.parameters):
        if name in _CANDIDATES:
            return f"cs_{name}[0]", f"an element of {loaded.methods[hook].args.args[place].arg} itself"
    return _PLAIN_ANSWERS.get(declared.return_annotation, ("", "nothing"))


@lru_cache(maxsize=256)
def compile_hooks(loaded: Loaded, layout: Layout) -> dict[str, int]:
    """Give the address of each."""
    rewriter = Rewriter(loaded, layout)
    try:
        entries = [_entry(loaded, hook, rewriter) for hook in loaded.hooks]
    except RefusedError as error:
        raise mistake(loaded.source, getattr(error.node, "lineno", loaded.line), error.text) from None
    namespace = _run(
        loaded, ast.fix_missing_locations(ast.Module([*rewriter.helpers.values(), *entries], []))
    )
    for name in rewriter.helpers:
        checked(namespace[name])
    addresses = {}
    for hook in loaded.hooks:
        function = checked(namespace[f"cs_hook_{hook}"])
        function.__annotations__ = {PLUG: Plug, "self": State}
        try:
            addresses[hook] = Routine(function).address
        except Exception as error:  # Numba has many kinds, and not all are its own
            line, text = complaint_of(error)
            raise mistake(loaded.source, line or loaded.methods[hook].lineno, text) from None
    return addresses


def _entry(loaded: Loaded, hook: str, rewriter: Rewriter) -> ast.stmt:
    method, declared = loaded.methods[hook], list(signature(getattr(loaded.kind, hook)).parameters)
    names = [each.arg for each in method.args.args]
    if len(names) != len(declared) or names[0] != "self":
        raise RefusedError(method, f"{hook} has the wrong parameters; write {hook}({', '.join(declared)})")
    (entry,) = statements(f"def cs_hook_{hook}({PLUG}, self): pass", method)
    assert isinstance(entry, ast.FunctionDef)
    given = (
        f"{own} = cs_{name} = {_ARGUMENTS[name].replace('P.', f'{PLUG}.')}"
        for own, name in zip(names[1:], declared[1:], strict=True)
    )
    ending = statements(f"{PLUG}.line = {method.end_lineno}\nreturn", method.body[-1])
    entry.body = [*statements("\n".join(given), method), *rewriter.body_of(method), *ending]
    return _Returns(hook, _answer_of(loaded, hook)[0]).visit(entry)  # type: ignore[no-any-return]


class _Returns(ast.NodeTransformer):
    def __init__(self, hook: str, like: str) -> None:
        self._hook, self._like = hook, like

    def visit_Return(self, node: ast.Return) -> list[ast.stmt]:
        value = node.value or ast.copy_location(ast.Constant(None), node)
        if self._like:
            return statements(f"cs_answer({PLUG}, VALUE, {self._like})\nreturn", node, VALUE=value)
        if not (isinstance(value, ast.Constant) and value.value is None):
            raise RefusedError(node, f"nothing reads what {self._hook} returns; remove the value")
        return [node]


def _run(loaded: Loaded, code: ast.Module) -> dict[str, Any]:
    namespace = {key: value for key, value in loaded.namespace.items() if not key.startswith("__")}
    namespace["__name__"] = __name__
    namespace.update({f"cs_{key}": getattr(runtime, key) for key in runtime.__all__})
    exec(compile(code, FILE_NAME, "exec"), namespace)
    return namespace
