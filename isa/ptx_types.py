"""Launch-file types for a PTX kernel's parameters.

PTX declares a pointer as a 64-bit integer, and recent compilers declare floats as bare bits, so the
types are inferred from what the code does with each value. They only seed a launch file.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from cyclestack.isa.program import Kernel, Parameter
from cyclestack.isa.ptx import PtxFunction, PtxInstruction, PtxParameter
from cyclestack.isa.signatures import UNKNOWN_POINTEE, type_bytes

_FLOATS = {"f16": "f16", "f16x2": "f16", "bf16": "bf16", "bf16x2": "bf16", "f32": "f32", "f64": "f64"}
_INTEGERS = {
    f"{kind}{bits}": f"{'i' if kind == 's' else 'u'}{bits}" for kind in "bsu" for bits in (8, 16, 32, 64)
}
_ACCESSES = frozenset({"ld", "ldu", "st", "atom", "red", "cp"})
_CARRY_A_POINTER = {"mov": (1,), "cvta": (1,), "add": (1, 2), "sub": (1,), "selp": (1, 2), "mad": (3,)}


def with_ptx_types(kernel: Kernel, function: PtxFunction) -> Kernel:
    """Name the parameters, and type those that the signature left untyped."""
    if kernel.parameters is None or len(kernel.parameters) != len(function.parameters):
        return kernel
    floats = _float_registers(function.instructions)
    loaded, pointees = _follow_parameters(function, floats)

    def described(placed: Parameter, declared: PtxParameter) -> Parameter:
        type_name = pointees.get(declared.name) or _declared_type(
            declared, floats.get(loaded.get(declared.name, ""))
        )
        fits = type_name is not None and not declared.is_array and type_bytes(type_name) == placed.size_bytes
        is_generated = declared.name.startswith(f"{function.name}_param_")
        name = None if is_generated else declared.name
        return replace(placed, type=placed.type or (type_name if fits else None), name=name)

    return replace(kernel, parameters=tuple(map(described, kernel.parameters, function.parameters)))


def _declared_type(parameter: PtxParameter, used_as: str | None) -> str | None:
    if "ptr" in parameter.qualifiers:
        return UNKNOWN_POINTEE
    return _element_type(parameter.qualifiers, used_as)


def _element_type(words: Sequence[str], used_as: str | None) -> str | None:
    for word in words:
        if word in _FLOATS:
            return _FLOATS[word]
        if word in _INTEGERS:
            return used_as if used_as and word.startswith("b") else _INTEGERS[word]
    return None


def _float_registers(instructions: Sequence[PtxInstruction]) -> dict[str, str]:
    floats = {}
    for instruction in instructions:
        types = [word for word in instruction.opcode if word in _FLOATS or word in _INTEGERS]
        for position, operand in enumerate(instruction.operands):
            own = types[:1] if position == 0 else types[-1:]  # a conversion names its result's type first
            if own and own[0] in _FLOATS and not operand.is_address:
                floats |= dict.fromkeys(operand.names, _FLOATS[own[0]])
    return floats


def _follow_parameters(
    function: PtxFunction, floats: Mapping[str, str]
) -> tuple[dict[str, str], dict[str, str]]:
    """Give the register that each parameter is loaded into, and the type of those used as addresses."""
    declared = {parameter.name for parameter in function.parameters}
    loaded: dict[str, str] = {}
    holds: dict[str, str] = {}  # register to the parameter that it is an offset from
    converted: set[str] = set()  # by cvta, so certainly pointers
    pointees: dict[str, str] = {}
    for _, _, opcode, operands in function.instructions:
        addresses = [name for operand in operands if operand.is_address for name in operand.names]
        values = [name for operand in operands if not operand.is_address for name in operand.names]
        if opcode[:2] == ("ld", "param") and values and declared.intersection(addresses):
            loaded[addresses[0]], holds[values[0]] = values[0], addresses[0]
        elif opcode[0] in _ACCESSES:
            element = _element_type(opcode, next((floats[each] for each in values if each in floats), None))
            for parameter in (holds[name] for name in addresses if name in holds):
                pointees.setdefault(parameter, f"{element}*" if element else UNKNOWN_POINTEE)
        elif values:
            carriers = [
                operands[each] for each in _CARRY_A_POINTER.get(opcode[0], ()) if each < len(operands)
            ]
            sources = [holds[name] for operand in carriers for name in operand.names if name in holds]
            if sources:
                holds[values[0]] = next((each for each in sources if each in converted), sources[0])
                converted.update(sources if opcode[0] == "cvta" else ())
    return loaded, dict.fromkeys(converted, UNKNOWN_POINTEE) | pointees
