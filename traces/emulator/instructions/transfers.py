"""Loads, stores and asynchronous copies."""

from cyclestack.isa.code.address_map import RANK_SHIFT
from cyclestack.isa.code.opcode_classes import Space
from cyclestack.isa.code.opcodes import access_bytes, classify
from cyclestack.isa.code.operands import ZERO_REGISTER, Address, Constant, Immediate, Register
from cyclestack.traces.emulator.core.builder import ZERO, Builder, Source, decodes, literal_of
from cyclestack.traces.emulator.core.handlers import Handler
from cyclestack.traces.emulator.core.lanes import each_lane, integer, pair, set_predicate
from cyclestack.traces.emulator.core.state import TRUE, MicroOp, Warp
from cyclestack.traces.emulator.instructions.addressing import global_terms, locate
from cyclestack.traces.emulator.instructions.bitwise import copy
from cyclestack.traces.emulator.instructions.crosslane import first_enabled, transpose
from cyclestack.traces.emulator.instructions.moves import (
    MATRIX_ROWS,
    clear_tails,
    load_matrices,
    read_places,
    read_runs,
    shift_places,
    store_matrices,
    write_places,
    write_runs,
)
from cyclestack.traces.memory.pages import WORD, Lanes
from cyclestack.traces.trace import CONSTANT_WINDOW, LOCAL_WINDOW, SHARED_WINDOW, WINDOW_BYTES

# Cache policy, ordering and scope, none of which changes a value once the access is performed in its turn.
_HINTS = """E U EF EN EL EU LU NA CONSTANT STRONG WEAK MMIO PRIVATE BYPASS ACCESS CTA SM GPU SYS VC LTC64B
    LTC128B LTC256B ENL2 EFL2 ELL2 RML2 HINT"""
HINTS = _HINTS.split()
_SIZES = ("8", "U8", "S8", "16", "U16", "S16", "32", "64", "128", "256")


def _access(build: Builder) -> tuple[list[Source], Source, int, int]:
    """Give the data operands, the address, the bytes a lane, and the predicate that enables the access."""
    build.has(*HINTS, *_SIZES)
    (address,) = (operand for operand in build.values if isinstance(operand, Address | Constant))
    data: list[Source] = [operand for operand in build.values if isinstance(operand, Register)]
    return data, address, access_bytes(build.instruction), (*build.predicates(0)[1], TRUE)[0]


@decodes("LD", "LDG", "LDS", "LDL", "LDC")
def _decode_load(build: Builder) -> None:
    data, address, size_bytes, p = _access(build)
    locate(build, classify(build.instruction).space, address, size_bytes, p=p)
    if size_bytes < 32:
        read_places(build, data[0], size_bytes)
        return
    # Two quads of registers, the upper one named first. A mask picks words, which close up in their quad.
    last = build.values[-1]
    mask, reached = literal_of(last) if isinstance(last, Immediate) else 0xFF, 0
    for register, first in ((data[0], 4), (data[1], 0)):
        picked = [word for word in range(first, first + 4) if mask >> word & 1]
        target = build.row(register, len(picked))
        for index, word in enumerate(picked if target != ZERO else ()):
            shift_places(build, 4 * (word - reached))
            read_places(build, target.word(index), 4)
            reached = word


@decodes("ST", "STG", "STS", "STL")
def _decode_store(build: Builder) -> None:
    data, address, size_bytes, p = _access(build)
    locate(build, classify(build.instruction).space, address, size_bytes, writes=True, p=p)
    if size_bytes == 32:
        write_places(build, data[0], 16)
        shift_places(build, 16)
        write_places(build, data[1], 16)
    else:
        write_places(build, data[0], size_bytes)


@decodes("ULDC", "LDCU")
def _decode_uniform_load(build: Builder) -> None:
    (d,), address, size_bytes, _ = _access(build)
    if isinstance(address, Constant) and (address.index is None or address.index.number == ZERO_REGISTER):
        value = build.constant(address, size_bytes)
        sign = build.has("S8", "S16") << 8 * size_bytes - 1
        copy(build, d, (value ^ sign) - sign, max(size_bytes // 4, 1))
    else:
        locate(build, Space.CONSTANT, address, size_bytes, traced=False)
        words = max(size_bytes // 4, 1)
        loaded, result = read_places(build, None, size_bytes), build.temporary(words)
        for word in range(words):
            first_enabled(build, result.word(word), loaded.word(word))
        copy(build, d, result, words)


@decodes("LDGSTS")
def _decode_asynchronous_copy(build: Builder) -> None:
    """The copy happens at once. Lanes whose last predicate is false write zeros."""
    build.has(*HINTS, *_SIZES)
    target, source = build.values
    size_bytes, partial = access_bytes(build.instruction), build.has("ZFILL")
    locate(build, Space.GLOBAL, source, size_bytes, p=(*build.predicates(0)[1], TRUE)[0], partial=partial)
    data = read_runs(build, size_bytes)
    if partial:
        base, uniform, terms = global_terms(build, source)
        build.emit(clear_tails, data, base, uniform, count=data.words, constant=terms["constant"])
    locate(build, Space.SHARED, target, size_bytes, writes=True)
    write_runs(build, data)


@decodes("LDSM", "STSM")
def _decode_matrix_transfer(build: Builder) -> None:
    (data,), address, size_bytes, _ = _access(build)
    count, transposed = build.choice({"2": 2, "4": 4}, 1), build.choice({"M88": False, "MT88": True})
    locate(
        build,
        Space.SHARED,
        address,
        size_bytes,
        writes=build.opcode == "STSM",
        lanes=(1 << MATRIX_ROWS * count) - 1,
    )
    if build.opcode == "LDSM":
        loaded = build.emit(load_matrices, None if transposed else data, words=count, count=count)
        if transposed:
            build.emit(transpose, data, loaded, words=count, count=count)
    else:
        row = build.row(data, count)
        build.emit(
            store_matrices,
            None,
            build.emit(transpose, None, row, words=count, count=count) if transposed else row,
            count=count,
        )


@Handler
def _query_space(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    inside = 0
    for lane in each_lane(warp):
        address = (
            (pair(a, lane) if op.is_wide else integer(a, lane, op.is_signed)) + pair(b, lane) + op.constant
        )
        window = address & -WINDOW_BYTES if SHARED_WINDOW <= address < CONSTANT_WINDOW else 0
        is_inside = window == op.window and (not op.mode or address >> RANK_SHIFT & 0xFF == warp.cluster_rank)
        inside |= (1 if is_inside else 0) << lane
        d.u32[lane] = WORD if is_inside else 0
    set_predicate(warp, op.pd, inside)


def query_space(build: Builder, d: Source | None, address: Source, window: int, pd: int) -> None:
    """Test whether generic addresses lie in a window; 0 stands for global memory."""
    base, uniform, terms = global_terms(build, address)
    is_own = build.opcode == "QSPC" and build.has("S")  # and not that of another block of the cluster
    build.emit(_query_space, d, base, uniform, ZERO, words=1, window=window, mode=is_own, pd=pd, **terms)


@decodes("QSPC")
def _decode_space_query(build: Builder) -> None:
    build.has("E")
    d, address = build.values
    window = build.choice({"G": 0, "S": SHARED_WINDOW, "D": SHARED_WINDOW, "L": LOCAL_WINDOW})
    query_space(build, d, address, window, build.predicates(0)[0][0])
