"""What one warp-wide access asks of the memory system. These rules hold from Volta to Blackwell."""

import numpy as np

from cyclestack.base.jit import (
    Array,
    Grid,
    Int8,
    Record,
    Table,
    UInt32,
    compiled,
    inlined,
    table,
)
from cyclestack.base.jit.language.intrinsics import count_bits, lowest_bit, mask_equal, pick
from cyclestack.base.jit.language.vectors import (
    choose,
    greatest,
    least,
    load,
    repeated,
)
from cyclestack.isa.code.opcode_classes import Role, Space
from cyclestack.isa.code.opcodes import access_bytes, classify, texel_rows
from cyclestack.isa.code.program import Kernel
from cyclestack.isa.code.sizes import LINE_BYTES
from cyclestack.traces.hashing import int64
from cyclestack.traces.trace import (
    CONSTANT_WINDOW,
    LOCAL_WINDOW,
    SHARED_WINDOW,
    WARP_LANES,
    WINDOW_BYTES,
    Step,
)

SECTOR_BYTES = 32
SECTORS_PER_LINE = LINE_BYTES // SECTOR_BYTES
WORD_BYTES = 4
WHOLE_SECTOR = (1 << SECTOR_BYTES) - 1
MAX_LINES = WARP_LANES * 8  # 32-byte local accesses, each word in a line of its own


class Access(Record):
    width_bytes: int
    role: int
    matrices: int
    may_be_global: int
    is_constant: int
    bypasses_l1: int
    texel_rows: int


class Line(Record):
    number: int  # address // LINE_BYTES; local lines count from the start of the warp's frame
    sectors: int  # a bit for each sector touched
    written: Table[UInt32] = table(SECTORS_PER_LINE)  # a bit for each byte, so that partial writes show


class Footprint(Record):
    line_count: int
    global_lanes: int
    local_lanes: int
    shared_lanes: int
    global_sectors: int
    shared_wavefronts: int
    global_wavefronts: int  # passes over L1's data banks, which are those of shared memory
    bank_depth: Table[Int8] = table(WARP_LANES)  # scratch: the distinct words asked of each bank
    lines: Table[Line] = table(MAX_LINES + 1)


_ALL_LANES = (1 << WARP_LANES) - 1
_ALL_SECTORS = (1 << SECTORS_PER_LINE) - 1
_BEYOND = 1 << 62  # every address


def describe_accesses(kernel: Kernel) -> Array:
    """Give an Access for each static instruction."""
    accesses = np.zeros(len(kernel.instructions), Access.dtype)
    for index, instruction in enumerate(kernel.instructions):
        opcode = classify(instruction)
        if not opcode.space or instruction.opcode == "SYNCS":  # profiles count no wavefront for an mbarrier
            accesses[index] = (0, opcode.role, 0, False, False, False, 0)
        elif instruction.opcode in ("LDSM", "STSM"):
            # Each lane names one 16-byte row of an 8x8 matrix.
            matrices = next((int(m) for m in instruction.modifiers if m in ("2", "4")), 1)
            accesses[index] = (16, opcode.role, matrices, False, False, False, 0)
        elif rows := texel_rows(instruction):
            accesses[index] = (WORD_BYTES, opcode.role, 0, True, False, False, rows)
        else:
            width_bytes = min(max(access_bytes(instruction), 1), SECTOR_BYTES)
            may_be_global = opcode.space in (Space.GLOBAL, Space.GENERIC)
            accesses[index] = (
                width_bytes,
                opcode.role,
                0,
                may_be_global,
                opcode.space is Space.CONSTANT,
                "BYPASS" in instruction.modifiers,
                0,
            )
    return accesses


@compiled
def coalesce(footprint: Footprint, access: Access, step: Step, addresses: Grid[int]) -> None:
    """Fill `footprint` for a step that has an address row."""
    if access.texel_rows:
        _gather_texels(footprint, access.texel_rows, step, addresses)
        return
    lanes, enabled = addresses[step.address_row], int(step.enabled)
    if access.matrices:
        enabled &= (1 << 8 * access.matrices) - 1
    lowest, highest = _extent(lanes, enabled)
    _sort_lanes_by_space(footprint, lanes, enabled, lowest, highest)
    footprint.line_count = footprint.global_sectors = footprint.shared_wavefronts = 0
    span_words = _words_between(lowest, highest)
    if footprint.global_lanes:
        _gather_global(footprint, lanes, access.width_bytes, highest - lowest)
        footprint.global_sectors = _mark_sectors(footprint)
        footprint.global_wavefronts = _wavefronts(
            footprint, access, lanes, footprint.global_lanes, span_words
        )
    if footprint.local_lanes:
        _gather_local(footprint, lanes, access.width_bytes)
        _mark_sectors(footprint)
    if footprint.shared_lanes and access.width_bytes:
        footprint.shared_wavefronts = _wavefronts(
            footprint, access, lanes, footprint.shared_lanes, span_words
        )
    if access.role == Role.ASYNC_COPY:
        destinations = addresses[step.address_row + 1]
        footprint.shared_wavefronts = _copy_wavefronts(footprint, access, lanes, destinations, enabled)


@inlined
def _words_between(lowest: int, highest: int) -> int:
    return highest // WORD_BYTES - lowest // WORD_BYTES


@inlined
def _extent(lanes: Table[int], enabled: int) -> tuple[int, int]:
    """Give the lowest and the highest address."""
    addresses = load(lanes, 0, WARP_LANES)
    lowest = least(choose(enabled, addresses, repeated(int64(_BEYOND), WARP_LANES)))
    return lowest, greatest(choose(enabled, addresses, repeated(int64(-1), WARP_LANES)))


@inlined
def _sort_lanes_by_space(
    footprint: Footprint, lanes: Table[int], enabled: int, lowest: int, highest: int
) -> None:
    footprint.shared_lanes = footprint.local_lanes = footprint.global_lanes = 0
    if lowest // WINDOW_BYTES == highest // WINDOW_BYTES:
        _add_to_space(footprint, lowest, enabled)
        return
    while enabled:
        _add_to_space(footprint, lanes[lowest_bit(enabled)], enabled & -enabled)
        enabled &= enabled - 1


@inlined
def _add_to_space(footprint: Footprint, address: int, mask: int) -> None:
    window = address & -WINDOW_BYTES
    if window == SHARED_WINDOW:
        footprint.shared_lanes |= mask
    elif window == LOCAL_WINDOW:
        footprint.local_lanes |= mask
    elif window >= 0 and window != CONSTANT_WINDOW:
        footprint.global_lanes |= mask


@inlined
def _gather_global(footprint: Footprint, lanes: Table[int], width_bytes: int, span_bytes: int) -> None:
    remaining, count, highest, top = int(footprint.global_lanes), 0, -1, 0
    if (
        span_bytes == (WARP_LANES - 1) * width_bytes
        and remaining == _ALL_LANES
        and _is_dense(lanes, width_bytes)
    ):
        # A lane for each sector then stands for all of it.
        remaining, width_bytes = _ALL_LANES // ((1 << SECTOR_BYTES // width_bytes) - 1), SECTOR_BYTES
    while remaining:
        address = lanes[lowest_bit(remaining)]
        remaining &= remaining - 1
        number = address // LINE_BYTES
        if number >= highest:  # addresses mostly rise, and then need no search
            index = top = pick(number == highest, top, count)
            highest = number
        else:
            index = _find_line(footprint, count, number)
        count = _touch(footprint, count, index, address, width_bytes)
    footprint.line_count = count


@inlined
def _mark_sectors(footprint: Footprint) -> int:
    """Give the number of sectors that the lines touch."""
    count = 0
    for i in range(footprint.line_count):
        line = footprint.lines[i]
        line.sectors = mask_equal(line.written, 0) ^ _ALL_SECTORS
        count += count_bits(line.sectors)
    return count


@inlined
def _is_dense(lanes: Table[int], width_bytes: int) -> bool:
    """Say whether the lanes fill whole sectors, in order."""
    strays = lanes[0] % SECTOR_BYTES
    for lane in range(WARP_LANES):
        strays |= lanes[lane] - lanes[0] - lane * width_bytes
    return not strays


@compiled
def _gather_texels(footprint: Footprint, rows: int, step: Step, addresses: Grid[int]) -> None:
    """A texel lies within one sector. Its size is not known, so the lanes count as of no space."""
    count = 0
    for row in range(step.address_row, step.address_row + rows):
        for lane in range(WARP_LANES):
            address = addresses[row, lane]
            if int(step.enabled) >> lane & 1 and address >= 0:
                count = _touch(
                    footprint, count, _find_line(footprint, count, address // LINE_BYTES), address, 1
                )
    footprint.global_lanes = footprint.local_lanes = footprint.shared_lanes = footprint.shared_wavefronts = 0
    footprint.line_count = count
    footprint.global_sectors = _mark_sectors(footprint)


@compiled
def _gather_local(footprint: Footprint, lanes: Table[int], width_bytes: int) -> None:
    # Hardware interleaves threads' frames word by word: the same word of all lanes fills one line.
    for part in range(0, width_bytes, WORD_BYTES):
        for lane in range(WARP_LANES):
            if footprint.local_lanes >> lane & 1:
                word = (lanes[lane] - LOCAL_WINDOW + part) // WORD_BYTES
                address = LOCAL_WINDOW + word * LINE_BYTES + lane * WORD_BYTES
                index = _find_line(footprint, footprint.line_count, address // LINE_BYTES)
                footprint.line_count = _touch(
                    footprint, footprint.line_count, index, address, min(width_bytes, WORD_BYTES)
                )


@inlined
def _find_line(footprint: Footprint, count: int, number: int) -> int:
    """Give the index of a line among the first `count`, or else `count`."""
    index = count - 1
    while index >= 0 and footprint.lines[index].number != number:
        index -= 1
    return count if index < 0 else index


@inlined
def _touch(footprint: Footprint, count: int, index: int, address: int, width_bytes: int) -> int:
    """Add an access to one of `count` lines, or to a new one behind them. Give their new count."""
    spare, line = footprint.lines[count], footprint.lines[index]
    for sector in range(SECTORS_PER_LINE):
        spare.written[sector] = 0
    sector = address // SECTOR_BYTES % SECTORS_PER_LINE
    line.number = address // LINE_BYTES
    line.written[sector] |= (1 << width_bytes) - 1 << (address & SECTOR_BYTES - width_bytes)
    return count + (index == count)


@inlined
def _wavefronts(
    footprint: Footprint, access: Access, lanes: Table[int], enabled: int, span_words: int
) -> int:
    """Count the passes over 32 banks of one word that an access needs."""
    # Lanes cannot share a word that each of them updates.
    merges = access.role != Role.ATOMIC and access.role != Role.REDUCTION
    # Words that lie closer together than there are banks cannot meet in one. That is the usual case.
    if merges and access.width_bytes <= WORD_BYTES and 0 <= span_words < WARP_LANES:
        return 1
    return _count_wavefronts(footprint, access, lanes, enabled, merges)


@compiled
def _count_wavefronts(
    footprint: Footprint, access: Access, lanes: Table[int], enabled: int, merges: bool
) -> int:
    word_shift = 2
    while 1 << word_shift < access.width_bytes:
        word_shift += 1
    # A pass moves one line's worth, so wide accesses go by half or quarter warps.
    part_lanes = LINE_BYTES >> word_shift
    wide_load = part_lanes < WARP_LANES and access.role == Role.LOAD and not access.matrices
    if wide_load and (_paired(lanes, enabled, 1) or _paired(lanes, enabled, 2)):
        part_lanes *= 2
    wavefronts, part = 0, (1 << part_lanes) - 1
    while enabled:
        wavefronts += _deepest_bank(footprint, lanes, enabled & part, word_shift, merges)
        enabled &= ~part
        part = (part & _ALL_LANES >> part_lanes) << part_lanes
    return wavefronts


@inlined
def _paired(lanes: Table[int], enabled: int, distance: int) -> bool:
    for pair in range(WARP_LANES // 2):
        lane = pair + (pair & -distance)
        if lanes[lane] != lanes[lane + distance] and enabled >> lane & enabled >> lane + distance & 1:
            return False
    return True


@inlined
def _deepest_bank(footprint: Footprint, lanes: Table[int], part: int, word_shift: int, merges: bool) -> int:
    bank_mask = (LINE_BYTES >> word_shift) - 1
    for bank in range(WARP_LANES):
        footprint.bank_depth[bank] = 0
    remaining, highest, deepest = part, -_BEYOND, 0
    while remaining:
        lane = lowest_bit(remaining)
        remaining &= remaining - 1
        word = lanes[lane] >> word_shift
        depth = footprint.bank_depth[word & bank_mask]
        if word > highest or not (merges and depth and _is_repeated(lanes, part, lane, word_shift)):
            footprint.bank_depth[word & bank_mask] = depth + 1
            highest, deepest = max(highest, word), max(deepest, depth + 1)
    return deepest


@inlined
def _is_repeated(lanes: Table[int], part: int, lane: int, word_shift: int) -> bool:
    """Say whether an earlier lane of the part asks for the same word. Near lanes are the likeliest to."""
    earlier = lane - 1
    while earlier >= 0 and ((lanes[earlier] ^ lanes[lane]) >> word_shift or not part >> earlier & 1):
        earlier -= 1
    return earlier >= 0


@compiled
def _copy_wavefronts(
    footprint: Footprint, access: Access, sources: Table[int], destinations: Table[int], enabled: int
) -> int:
    """Count the passes that write an LDGSTS to shared memory. Its data arrives a source line at a time."""
    part_lanes = LINE_BYTES // max(access.width_bytes, WORD_BYTES)
    wavefronts = 0
    for first in range(0, WARP_LANES, part_lanes):
        part = enabled & (1 << part_lanes) - 1 << first
        if access.bypasses_l1:
            wavefronts += _fills(sources, destinations, part)
        elif part:
            wavefronts += _count_wavefronts(footprint, access, destinations, part, True) - 1
            while part:
                part &= ~_of_one_line(sources, part)
                wavefronts += 1
    return wavefronts


@inlined
def _fills(sources: Table[int], destinations: Table[int], part: int) -> int:
    """A fill that bypasses L1 puts sectors of one source line into sectors of one row of the banks.

    A sector whose halves go to different sectors is fetched twice, so in two fills.
    """
    fills = 0
    while part:
        line = _of_one_line(sources, part)
        part &= ~line
        while line:
            fill = _of_one_line(destinations, line)
            line &= ~fill
            fills += 1 + _splits_a_sector(sources, destinations, fill)
    return fills


@inlined
def _of_one_line(lanes: Table[int], part: int) -> int:
    """Give the lanes in the first line that the part touches. One that only writes zeros goes with any."""
    number, found = -1, 0
    while part:
        address = lanes[lowest_bit(part)]
        if number < 0:
            number = address // LINE_BYTES
        if address < 0 or address // LINE_BYTES == number:
            found |= part & -part
        part &= part - 1
    return found


@inlined
def _splits_a_sector(sources: Table[int], destinations: Table[int], part: int) -> bool:
    while part:
        lane = lowest_bit(part)
        others = part = part & part - 1
        while others and sources[lane] >= 0:
            other = lowest_bit(others)
            others &= others - 1
            together = sources[lane] // SECTOR_BYTES == sources[other] // SECTOR_BYTES
            if together and destinations[lane] // SECTOR_BYTES != destinations[other] // SECTOR_BYTES:
                return True
    return False
