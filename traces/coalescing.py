"""What one warp-wide access asks of the memory system. These rules hold from Volta to Blackwell."""

import numpy as np

from cyclestack.isa.opcode_classes import Role, Space
from cyclestack.isa.opcodes import access_bytes, classify
from cyclestack.isa.program import Kernel
from cyclestack.isa.sizes import LINE_BYTES
from cyclestack.traces.intrinsics import count_bits, lowest_bit
from cyclestack.traces.jit import Array, Record, compiled, record
from cyclestack.traces.trace import CONSTANT_WINDOW, LOCAL_WINDOW, SHARED_WINDOW, WARP_LANES, WINDOW_BYTES

SECTOR_BYTES = 32
SECTORS_PER_LINE = LINE_BYTES // SECTOR_BYTES
WORD_BYTES = 4
WHOLE_SECTOR = (1 << SECTOR_BYTES) - 1
MAX_LINES = WARP_LANES * 8  # 32-byte local accesses, each word in a line of its own

ACCESS = record(
    ("width_bytes", np.int64), ("role", np.int64), ("matrices", np.int64), ("may_be_global", np.int64)
)

LINE = record(
    ("number", np.int64),  # address // LINE_BYTES; local lines count from the start of the warp's frame
    ("sectors", np.int64),  # a bit for each sector touched
    ("written", np.int64, (SECTORS_PER_LINE,)),  # a bit for each byte, so that partial writes show
)

FOOTPRINT = record(
    ("lines", LINE, (MAX_LINES,)),
    ("line_count", np.int64),
    ("highest_line", np.int64),
    ("global_lanes", np.int64),
    ("local_lanes", np.int64),
    ("shared_lanes", np.int64),
    ("constant_lanes", np.int64),
    ("global_sectors", np.int64),
    ("shared_wavefronts", np.int64),
    ("bank_words", np.int64, (WARP_LANES, WARP_LANES)),  # scratch: the distinct words asked of each bank
    ("bank_depth", np.int64, (WARP_LANES,)),
)


def describe_accesses(kernel: Kernel) -> Array:
    """Give an ACCESS for each static instruction."""
    accesses = np.zeros(len(kernel.instructions), ACCESS)
    for index, instruction in enumerate(kernel.instructions):
        opcode = classify(instruction)
        if not opcode.space:
            continue
        if instruction.opcode in ("LDSM", "STSM"):
            # Each lane names one 16-byte row of an 8x8 matrix.
            matrices = next((int(m) for m in instruction.modifiers if m in ("2", "4")), 1)
            accesses[index] = (16, opcode.role, matrices, False)
        else:
            width_bytes = min(max(access_bytes(instruction), 1), SECTOR_BYTES)
            accesses[index] = (width_bytes, opcode.role, 0, opcode.space in (Space.GLOBAL, Space.GENERIC))
    return accesses


@compiled
def coalesce(footprint: Record, access: Record, step: Record, addresses: Array) -> None:
    """Fill `footprint` for a step that has an address row."""
    lanes = addresses[step.address_row]
    enabled = int(step.enabled)
    if access.matrices:
        enabled &= (1 << 8 * access.matrices) - 1
    _sort_lanes_by_space(footprint, lanes, enabled)
    footprint.line_count = footprint.global_sectors = footprint.shared_wavefronts = 0
    footprint.highest_line = -1
    if footprint.global_lanes:
        _gather_global(footprint, lanes, access.width_bytes)
    if footprint.local_lanes:
        _gather_local(footprint, lanes, access.width_bytes)
    if footprint.shared_lanes:
        footprint.shared_wavefronts = bank_wavefronts(footprint, access, lanes, footprint.shared_lanes)
    if access.role == Role.ASYNC_COPY:
        written = bank_wavefronts(footprint, access, addresses[step.address_row + 1], enabled)
        # Data arrives a line at a time, so two lines cannot share a wavefront.
        narrow = access.width_bytes == WORD_BYTES
        footprint.shared_wavefronts = written + max(footprint.line_count - 1, 0) if narrow else written


@compiled
def _sort_lanes_by_space(footprint: Record, lanes: Array, enabled: int) -> None:
    shared = local = constant = absent = 0
    for lane in range(WARP_LANES):
        window = lanes[lane] & -WINDOW_BYTES
        shared |= int(window == SHARED_WINDOW) << lane
        local |= int(window == LOCAL_WINDOW) << lane
        constant |= int(window == CONSTANT_WINDOW) << lane
        absent |= int(window < 0) << lane
    footprint.shared_lanes = enabled & shared
    footprint.local_lanes = enabled & local
    footprint.constant_lanes = enabled & constant
    footprint.global_lanes = enabled & ~(shared | local | constant | absent)


@compiled
def _gather_global(footprint: Record, lanes: Array, width_bytes: int) -> None:
    sector = -1
    touched = 0
    for lane in range(WARP_LANES):
        if footprint.global_lanes >> lane & 1:
            # Neighbouring lanes mostly share a sector, so they are merged before the search for a line.
            if lanes[lane] >> 5 != sector:
                if touched:
                    _touch(footprint, sector, touched)
                sector, touched = lanes[lane] >> 5, 0
            touched |= (1 << width_bytes) - 1 << (lanes[lane] & SECTOR_BYTES - width_bytes)
    _touch(footprint, sector, touched)
    for i in range(footprint.line_count):
        footprint.global_sectors += count_bits(footprint.lines[i].sectors)


@compiled
def _gather_local(footprint: Record, lanes: Array, width_bytes: int) -> None:
    # Hardware interleaves threads' frames word by word: the same word of all lanes fills one line.
    for part in range(0, width_bytes, WORD_BYTES):
        for lane in range(WARP_LANES):
            if footprint.local_lanes >> lane & 1:
                word = (lanes[lane] - LOCAL_WINDOW + part) >> 2
                address = LOCAL_WINDOW + word * LINE_BYTES + lane * WORD_BYTES
                _touch(footprint, address >> 5, (1 << min(width_bytes, WORD_BYTES)) - 1 << (address & 31))


@compiled
def _touch(footprint: Record, sector: int, touched_bytes: int) -> None:
    number = sector >> 2
    i = footprint.line_count - 1 if number <= footprint.highest_line else -1
    while i >= 0 and footprint.lines[i].number != number:
        i -= 1
    if i < 0:
        i = footprint.line_count
        footprint.line_count += 1
        footprint.highest_line = max(footprint.highest_line, number)
        footprint.lines[i].number = number
        footprint.lines[i].sectors = 0
        for part in range(SECTORS_PER_LINE):
            footprint.lines[i].written[part] = 0
    footprint.lines[i].sectors |= 1 << (sector & 3)
    footprint.lines[i].written[sector & 3] |= touched_bytes


@compiled
def bank_wavefronts(footprint: Record, access: Record, lanes: Array, enabled: int) -> int:
    """Count the passes over 32 banks of one word that an access needs."""
    word_shift = 2
    while 1 << word_shift < access.width_bytes:
        word_shift += 1
    # Lanes cannot share a word that each of them updates.
    merges = access.role != Role.ATOMIC and access.role != Role.REDUCTION
    if merges and access.width_bytes <= WORD_BYTES and _within_one_row(lanes, enabled):
        return 1
    # A pass moves one line's worth, so wide accesses go by half or quarter warps.
    part_lanes = LINE_BYTES >> word_shift
    wide_load = part_lanes < WARP_LANES and access.role == Role.LOAD and not access.matrices
    if wide_load and (_paired(lanes, enabled, 1) or _paired(lanes, enabled, 2)):
        part_lanes *= 2
    wavefronts = 0
    for first in range(0, WARP_LANES, part_lanes):
        part = enabled & ((1 << part_lanes) - 1 << first)
        wavefronts += _deepest_bank(footprint, lanes, part, word_shift, merges)
    return wavefronts


@compiled
def _within_one_row(lanes: Array, enabled: int) -> bool:
    """Words that lie closer together than there are banks cannot meet in one. That is the usual case."""
    lowest, highest = 1 << 62, -1
    for lane in range(len(lanes)):
        is_enabled = enabled >> lane & 1
        lowest = min(lowest, lanes[lane] if is_enabled else 1 << 62)
        highest = max(highest, lanes[lane] if is_enabled else -1)
    return 0 <= highest // WORD_BYTES - lowest // WORD_BYTES < WARP_LANES


@compiled
def _paired(lanes: Array, enabled: int, distance: int) -> bool:
    for lane in range(WARP_LANES):
        partner = lane ^ distance
        if enabled >> lane & enabled >> partner & 1 and lanes[lane] != lanes[partner]:
            return False
    return True


@compiled
def _deepest_bank(footprint: Record, lanes: Array, part: int, word_shift: int, merges: bool) -> int:
    bank_mask = (LINE_BYTES >> word_shift) - 1
    used_banks = deepest = 0
    lane = lowest_bit(part) if part else 0
    while part >> lane:
        if part >> lane & 1:
            word = lanes[lane] >> word_shift
            bank = word & bank_mask
            depth = footprint.bank_depth[bank] if used_banks >> bank & 1 else 0
            seen = depth - 1 if merges else -1
            while seen >= 0 and footprint.bank_words[bank, seen] != word:
                seen -= 1
            if seen < 0:
                used_banks |= 1 << bank
                footprint.bank_words[bank, depth] = word
                footprint.bank_depth[bank] = depth + 1
                deepest = max(deepest, depth + 1)
        lane += 1
    return deepest
