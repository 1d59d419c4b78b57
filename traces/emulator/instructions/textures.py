"""Texture fetches from linear and pitched memory, by the formulas of the CUDA programming guide.

TLD takes integer coordinates and no sampler. TEX takes floats; `tex1D` compiles to a 2D fetch at y = 0.
"""

import numpy as np

from cyclestack.base.jit import NONE, compiled, follow, view
from cyclestack.isa.analysis.widths import register_widths
from cyclestack.isa.code.opcodes import texel_rows, texture_components
from cyclestack.isa.code.operands import Constant, Immediate, Name, Operand, Register, RegisterFile
from cyclestack.traces.emulator.core.builder import ZERO, Builder, FormError, Row, UnsupportedError, decodes
from cyclestack.traces.emulator.core.handlers import MemoryHandler
from cyclestack.traces.emulator.core.lanes import each_lane, field, integer, pair, unsigned
from cyclestack.traces.emulator.core.state import Emulator, Fault, MicroOp, Warp
from cyclestack.traces.emulator.instructions.bitwise import copy
from cyclestack.traces.float_formats import NEAREST, narrow, widen
from cyclestack.traces.hashing import int64
from cyclestack.traces.memory.pages import (
    READS,
    WORD,
    Addressing,
    Heap,
    Lanes,
    TextureHeader,
    find_region,
    last_region,
)
from cyclestack.traces.memory.paging import place_of_bytes

_COMPONENTS = _CORNERS = 4
_WEIGHT_STEPS = 256  # a weight has 8 bits of fraction
_ONE = 0x3F800000

_LACKING_OPCODES = {
    "TLD4": "texture gathers",
    "TXD": "mip levels, which gradients choose",
    "TMML": "mip levels",
    "TXQ": "queries of a texture",
    **dict.fromkeys(("SULD", "SUST", "SUATOM", "SURED", "SUQUERY"), "surfaces"),
}
_LACKING_FORMS = {
    "3D": "3D textures",
    **dict.fromkeys(("ARRAY_1D", "ARRAY_2D"), "layered textures"),
    **dict.fromkeys(("CUBE", "ARRAY_CUBE"), "cubemaps"),
    "F16": "texture fetches that give pairs of halves",
    "AOFFI": "texture fetches with offsets",
    "DC": "texture fetches that compare depths",
}


@compiled
def _texel_index(index: int, size: int, addressing: int) -> int:
    """Give NONE for the border."""
    if 0 <= index < size:
        return index
    if addressing == Addressing.WRAP:
        return index + size if index < 0 else index - size
    return NONE if addressing == Addressing.BORDER else min(max(index, 0), size - 1)


@compiled
def _along(texture: TextureHeader, bits: int, size: int, addressing: int) -> tuple[int, int, int]:
    """Give the texel at a coordinate, or the two around it with the weight of the second."""
    at = widen(bits, 8, 23)
    at = min(max(at, -(2.0**40)), 2.0**40) if at == at else 0.0
    if addressing == Addressing.WRAP or addressing == Addressing.MIRROR:
        whole = np.floor(at)
        at = 1 - (at - whole) if addressing == Addressing.MIRROR and int(whole) & 1 else at - whole
    at = min(max(at * size if texture.scales_coordinates else at, -1.0), size + 1.0)
    if not texture.filters:
        outside = Addressing.BORDER if addressing == Addressing.BORDER else Addressing.CLAMP
        return _texel_index(int(np.floor(at)), size, outside), NONE, 0
    first = int(np.floor(at - 0.5))
    weight = int((at - 0.5 - first) * _WEIGHT_STEPS + 0.5)
    return _texel_index(first, size, addressing), _texel_index(first + 1, size, addressing), weight


@compiled
def _channel(heap: Heap, texture: TextureHeader, place: int, number: int) -> int:
    byte = place + number * texture.channel_bytes
    word = int64(view(heap.words)[byte >> 2])
    return field(word, 8 * (byte & 3), 8 * texture.channel_bytes, texture.is_signed)


@compiled
def _as_float(texture: TextureHeader, channel: int) -> float:
    if texture.scales_values:
        return max(channel / ((1 << 8 * texture.channel_bytes - texture.is_signed) - 1), -1.0)
    return widen(channel, 5, 10) if texture.channel_bytes == 2 else widen(channel, 8, 23)


@compiled
def _set_address(d: Lanes, lane: int, corner: int, address: int) -> None:
    d.words[_COMPONENTS + 2 * corner, lane] = address & WORD
    d.words[_COMPONENTS + 2 * corner + 1, lane] = address >> 32 & WORD


@compiled
def _place_texel(heap: Heap, texture: TextureHeader, x: int, y: int, d: Lanes, lane: int, corner: int) -> int:
    """The border gets place 0, where the heap holds zeros."""
    if x == NONE or y == NONE:
        return 0
    address = texture.address + y * texture.pitch_bytes + x * texture.channels * texture.channel_bytes
    _set_address(d, lane, corner, address)
    return place_of_bytes(heap, last_region(heap), address, texture.channels * texture.channel_bytes, READS)


@compiled
def _read_texel(heap: Heap, texture: TextureHeader, x: int, y: int, d: Lanes, lane: int) -> None:
    place = _place_texel(heap, texture, x, y, d, lane, 0)
    is_converted = texture.scales_values or (texture.is_float and texture.channel_bytes == 2)
    for number in range(texture.channels):
        channel = _channel(heap, texture, place, number)
        bits = narrow(_as_float(texture, channel), 8, 23, NEAREST) if is_converted else channel
        d.words[number, lane] = bits & WORD


@compiled
def _sample(heap: Heap, texture: TextureHeader, x: int, y: int, d: Lanes, lane: int) -> None:
    left, right, across = _along(texture, x, texture.width, texture.addressing_x)
    top, bottom, down = (
        _along(texture, y, texture.height, texture.addressing_y) if texture.height else (0, NONE, 0)
    )
    if not texture.filters:
        _read_texel(heap, texture, left, top, d, lane)
        return
    places = (
        _place_texel(heap, texture, left, top, d, lane, 0),
        _place_texel(heap, texture, right, top, d, lane, 1),
        _place_texel(heap, texture, left, bottom, d, lane, 2),
        _place_texel(heap, texture, right, bottom, d, lane, 3),
    )
    for number in range(texture.channels):
        total = 0.0
        for corner in range(_CORNERS):
            weight = across if corner & 1 else _WEIGHT_STEPS - across
            weight *= down if corner & 2 else _WEIGHT_STEPS - down
            if weight:  # or an infinite neighbour would spoil the value
                total += weight * _as_float(texture, _channel(heap, texture, places[corner], number))
        d.words[number, lane] = narrow(total / _WEIGHT_STEPS**2, 8, 23, NEAREST)


@MemoryHandler
def _fetch(emulator: Emulator, warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """Fetch at (a, b) from the texture c, in op.count dimensions, and through its sampler if op.mode is set.

    Leave the components in d, and behind them the addresses of the texels.
    """
    heap = follow(emulator.heap)
    for lane in each_lane(warp):
        for word in range(_COMPONENTS + 2 * _CORNERS):
            d.words[word, lane] = 0 if word < _COMPONENTS else WORD
        if not warp.enabled >> lane & 1:
            continue
        handle = pair(c, lane) if op.is_wide else unsigned(c, lane)
        texture = view(heap.textures)[handle if 0 < handle <= heap.texture_count else 0]
        is_there = texture.width != 0 and find_region(heap, texture.address, texture.address + 1)
        if not is_there or (op.count == 1 and texture.height):
            warp.fault = Fault.FLAT_FETCH if is_there else Fault.NO_TEXTURE
            emulator.stop.lane, emulator.stop.address = lane, handle
            return
        d.words[_COMPONENTS - 1, lane] = _ONE if texture.is_float | texture.scales_values else 1
        if op.mode:
            _sample(heap, texture, unsigned(a, lane), unsigned(b, lane), d, lane)
        else:
            x = _texel_index(integer(a, lane, 1), texture.width, Addressing.BORDER)
            y = _texel_index(integer(b, lane, 1), max(texture.height, 1), Addressing.BORDER)
            _read_texel(heap, texture, x, y, d, lane)


@MemoryHandler
def _trace_texels(
    emulator: Emulator, warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes
) -> None:
    """They get no places: textures are not coherent with the kernel's writes, so a fetch waits for none."""
    for lane in each_lane(warp):
        emulator.addresses[lane], emulator.places[lane] = pair(a, lane), 0


def _lacking(what: str) -> UnsupportedError:
    return UnsupportedError(
        f"the emulator lacks {what}; build the kernel without them, or run a recorded trace"
    )


@decodes(*_LACKING_OPCODES)
def _refuse(build: Builder) -> None:
    raise _lacking(_LACKING_OPCODES[build.opcode])


def _words(build: Builder, operand: Operand, count: int) -> list[Row]:
    row = build.row(operand, count)
    return [ZERO if row == ZERO else row.word(index) for index in range(count)]


def _bound_handle(build: Builder, operands: list[Operand]) -> Row:
    """Up to sm_89 these are a constant bank and a word of it. Later ones have a pair of uniform registers."""
    match operands:
        case [Immediate(value=int(bank)), Immediate(value=int(word))]:
            return build.row(Constant(bank, 4 * word))
        case [Register(file=RegisterFile.UNIFORM) as handle] | [
            Register(file=RegisterFile.UNIFORM) as handle,
            Immediate(value=0),
        ]:
            return build.row(handle, 2)
    raise FormError("expected a texture's handle")


@decodes("TEX", "TLD")
def _decode_fetch(build: Builder) -> None:
    """The operands: two pairs of results, the upper first, then arguments, the handle, the shape, a mask."""
    instruction, values = build.instruction, build.values
    at, shape = next((index, each.text) for index, each in enumerate(values) if isinstance(each, Name))
    if lacking := [
        _LACKING_FORMS[each] for each in (shape, *instruction.modifiers) if each in _LACKING_FORMS
    ]:
        raise _lacking(lacking[0])
    if len(values) < len(instruction.operands):
        raise _lacking("sparse textures")
    dimensions, samples = ("1D", "2D").index(shape) + 1, build.opcode == "TEX"
    # SCR tells how the arguments are split, and NODEP that nothing waits. A sampler clamps any level to the
    # only one that these textures have.
    build.has("SCR", "NODEP", "LZ")
    count = dimensions + build.has("B") + (samples and build.has("LL"))
    widths = register_widths(instruction)
    end = 2 + sum(isinstance(each, Register) and each.file is RegisterFile.GENERAL for each in values[2:at])
    arguments = [row for index in range(2, end) for row in _words(build, values[index], widths[index])]
    if len(arguments) != count or (build.has("B") and end != at):
        raise FormError(f"expected {count} arguments")
    handle = arguments[dimensions] if build.has("B") else _bound_handle(build, values[end:at])
    x, y = (*arguments[:dimensions], ZERO)[:2]
    fields = {"count": dimensions, "mode": samples, "is_wide": handle.words == 2}
    fetched = build.emit(_fetch, None, x, y, handle, words=_COMPONENTS + 2 * _CORNERS, **fields)
    for corner in range(texel_rows(instruction)):
        build.emit(_trace_texels, None, fetched.word(_COMPONENTS + 2 * corner), traced=True)
    components = texture_components(instruction)
    for operand, picked in ((values[1], components[:2]), (values[0], components[2:])):
        for target, component in zip(_words(build, operand, len(picked)), picked, strict=True):
            copy(build, target, fetched.word(component))
