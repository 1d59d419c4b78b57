"""What SMs that are not simulated do to the memory system. Sampling estimates the figures.

Blocks that read the same data at the same point of their lives run in lockstep: the leader waits for DRAM,
and the others catch up and wait with it. So the timed blocks form groups of the real size, and such a line is
taken to have been asked for when the first block of the group made the same access.
"""

from cyclestack.base.jit import NONE, Record, Span, Table, compiled, inlined, table, view
from cyclestack.base.jit.language.hashing import scramble
from cyclestack.base.jit.language.intrinsics import count_bits, quotient
from cyclestack.sim.clocking.units import TICKS
from cyclestack.sim.memory.crossbar import MERGED_WRITE, READ, Packet
from cyclestack.sim.memory.lines import FIRST_FRAME_LINE, private_line
from cyclestack.traces.trace import MAX_WARPS_PER_BLOCK

NOTABLY_SHARED = 0.01  # of the lines, when other blocks fetch them
ALL_LINES = 1 << 20  # the unit of a share
_NOTABLY_SHARED = int(NOTABLY_SHARED * ALL_LINES)
_FRONTIER_SLOTS = 1 << 16
_MASK_BITS = 63
_DRIFT_CYCLES = 700  # between blocks that read abreast; chosen to match full runs of matrix products


class SharedLines(Record):
    """Of one static instruction in one stretch of the grid. Shares are of a block's first touches."""

    at_home: int  # the share that L2 has already
    nearby: int  # the share that the SM's own partition has, of what lives in the other one
    in_step: int  # the share that a group of blocks reads from DRAM together
    group_blocks: int
    group_warps: int  # how many warps of a block read the same sectors
    abreast: int  # the share that is new to the wave, or that its blocks read at one point of their lives
    abreast_ticks: int  # how many others read each such line
    sharers_ticks: int  # how many blocks of a wave update each line


class _Sighting(Record):
    key: int
    value: int


class OtherSms(Record):
    are_there: int  # else the whole GPU is simulated, and nothing below is set
    hides_lines: int  # the timed blocks do not share lines among themselves
    timed_ticks: int  # the share of the GPU that is simulated
    wave_blocks: int  # on that share
    row_length: int
    joining_groups: int  # of SMs, for L2's coalescer
    instructions: Span[SharedLines]  # a row for each stretch
    wave_rows: Span[int]
    updaters: Span[_Sighting]  # for each way of L2, a mask of the blocks that updated its line
    frontier: Table[_Sighting] = table(_FRONTIER_SLOTS)  # when each group first made each access


@inlined
def hide_line(others: OtherSms, request: Packet) -> None:
    if others.hides_lines and request.kind <= MERGED_WRITE and request.line < FIRST_FRAME_LINE:
        request.line = private_line(request.line, request.block)


@inlined
def _shared(others: OtherSms, request: Packet) -> SharedLines:
    wave = min(quotient(request.block, others.wave_blocks), others.wave_rows.length - 1)
    return view(others.instructions)[view(others.wave_rows)[wave] * others.row_length + request.instruction]


@inlined
def left_to_others(others: OtherSms, request: Packet, is_home: bool) -> bool:
    """Other blocks and earlier launches bring a known share of the lines into each partition."""
    if not others.are_there:
        return False
    shared = _shared(others, request)
    return bool(scramble(request.line + 1) % ALL_LINES < (shared.at_home if is_home else shared.nearby))


@inlined
def completed_by_others(others: OtherSms, request: Packet) -> bool:
    """Blocks that share the sectors they write are taken to complete them together."""
    return bool(others.are_there and _shared(others, request).at_home > _NOTABLY_SHARED)


@inlined
def lead_ticks(others: OtherSms, request: Packet) -> int:
    """Give how long ago the first of a group asked for the absent sectors, or NONE if no group reads them."""
    if not others.hides_lines or request.kind != READ:
        return NONE
    shared = _shared(others, request)
    if scramble(request.line + 5) % ALL_LINES >= shared.in_step:
        return NONE
    rank = request.access % MAX_WARPS_PER_BLOCK
    access = request.access - rank + quotient(rank, shared.group_warps)
    key = (request.block // shared.group_blocks + 1) << 32 | access
    first = others.frontier[(access + scramble(key >> 32)) % _FRONTIER_SLOTS]
    if first.key != key:
        first.key, first.value = key, request.cycle
    return (request.cycle - first.value) * TICKS


@compiled
def join_other_sms(others: OtherSms, request: Packet, is_home: bool, start_ticks: int) -> int:
    """Give the tick at which the same read from its GPC starts, or NONE if L2's coalescer holds none.

    The longer the queue for the slice, the more of the blocks that read the line have a read in it.
    """
    shared, wait_cycles = _shared(others, request), start_ticks // TICKS - request.cycle
    reach = wait_cycles**2 / (wait_cycles**2 + _DRIFT_CYCLES**2)
    mates = reach * shared.abreast_ticks / (TICKS * others.joining_groups)
    # All but the first of those that meet join it. Their number is taken to be Poisson's, and this is close.
    joining = shared.abreast * (mates + mates**2) / (2 + 2 * mates + mates**2)
    if scramble(request.line + 3) % ALL_LINES < joining and left_to_others(others, request, is_home):
        return start_ticks - wait_cycles * TICKS // 2
    return NONE


@compiled
def contended_ticks(others: OtherSms, request: Packet, way: int, own_ticks: int) -> int:
    """Give how long an atomic holds its line, together with those of the blocks that are not timed."""
    if not others.are_there:
        return own_ticks
    sharers_ticks, updaters = _shared(others, request).sharers_ticks, view(others.updaters)[way]
    if updaters.key != request.line:
        updaters.key, updaters.value = request.line, 0
    updaters.value |= 1 << request.block % others.wave_blocks % _MASK_BITS
    timed_ticks = max(count_bits(updaters.value) * TICKS, sharers_ticks * others.timed_ticks // TICKS)
    return own_ticks * max(sharers_ticks, timed_ticks) // timed_ticks
