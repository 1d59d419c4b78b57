"""Puts the global accesses of one block after another through the L2 model, without time."""

import numpy as np

from cyclestack.base.jit import (
    HOST_LINE_BYTES,
    I8,
    I32,
    Array,
    Grid,
    Record,
    Span,
    Storage,
    Table,
    aligned,
    as_array,
    compiled,
    connect,
    entry_point,
    follow,
    inlined,
    table,
    view,
    zeros,
)
from cyclestack.base.jit.language.hashing import scramble
from cyclestack.base.jit.language.intrinsics import count_bits, lowest_bit, prefetch, prefetch_address
from cyclestack.isa.code.opcode_classes import Role
from cyclestack.isa.code.program import Kernel
from cyclestack.models.gpu import Gpu
from cyclestack.sim.ledger.event_log import EventLog
from cyclestack.sim.ledger.events import DRAM_READS, DRAM_WRITES, L2_DIRTIED, L2_READ_MISSES
from cyclestack.sim.memory.contents import L2Contents
from cyclestack.sim.memory.crossbar import READ, UPDATE, WRITE, Packet
from cyclestack.sim.memory.hints import hints_of
from cyclestack.sim.memory.l2 import serve
from cyclestack.sim.memory.l2_state import L2, set_up_l2
from cyclestack.sim.memory.lines import LINE_MASK, is_local, written_words
from cyclestack.sim.memory.mapping import locate
from cyclestack.sim.memory.tags import place_of, tags_address, way_address
from cyclestack.sim.policies.plug import Plug
from cyclestack.traces.coalescing import (
    SECTORS_PER_LINE,
    Access,
    describe_accesses,
)
from cyclestack.traces.patterns import Patterns, find_footprint
from cyclestack.traces.trace import MAX_WARPS_PER_BLOCK, Chunk, Segment, Step

# Columns of sectors, for each instruction.
TOUCHED = 0
FIRST = 1  # a block's first reads of a sector, or its first writes
FOLLOWED = 2  # of those, the ones that a block of the same wave fetched at the same age
LED = 3  # sectors with such a follower
ECHOED = 4  # first touches that another warp of the block makes again, with the same instruction
SPARED = 5  # fetched again within a wave, which blocks that run in step would not do
NEW_TO_WAVE = 6  # first touches of what no block of the wave has touched
ABREAST = 7  # first touches of what the wave's first block touched at the same age
FETCHED, WRITTEN_BACK, DIRTIED, MISSED = range(8, 12)  # as L2 and DRAM count them
COLUMNS = MISSED + 1
_EVENTS = [DRAM_READS, DRAM_WRITES, L2_DIRTIED, L2_READ_MISSES]

_STAGE_TOUCHES, _WAITING_TOUCHES = 8, 16
_SAME_AGE_STEPS = 32
_REMEMBERED_LINES = 1 << 19  # a collision makes one look new
_CYCLES_APART = 1 << 16  # so that no request finds an earlier one on its way


class _Line(Record):
    tag: I32
    last_block: I32
    last_load: I32
    fetcher: I32  # one more than the block that last had it read from DRAM
    fetch_ages: Table[I32] = table(SECTORS_PER_LINE)
    wave_ages: Table[I32] = table(SECTORS_PER_LINE)  # at which the wave first touched each
    touched: I8  # the sectors that the last block has read or written
    written: I8
    wave_touched: I8
    followed: I8
    last_warp: I8


class _Touch(Record):
    """One line of one step."""

    block: int
    warp: int
    age: int
    instruction: int
    number: int  # of the line
    sectors: int
    written: int  # as a request has it
    l2_place: int


class _Place(Record):
    """The touch being tallied. A warp's age is the instructions that it has run."""

    wave_blocks: int
    sms: int
    aging_block: int
    block: int
    warp: int
    age: int
    request: Packet
    patterns: Patterns = aligned(HOST_LINE_BYTES)
    # Touches wait here a while, so that the host can fetch what they need.
    touches: Table[_Touch] = table(_WAITING_TOUCHES)
    ages: Table[int] = table(MAX_WARPS_PER_BLOCK)
    hints: Span[int]
    companions: Span[int]  # for each load, an earlier one with which it shares lines in a block, or itself


class Footprints:
    """It changes the `contents` that it is given."""

    def __init__(
        self,
        kernel: Kernel,
        gpu: Gpu,
        contents: L2Contents,
        plugs: Table[Plug],
        wave_blocks: int,
        weights: Array,
    ) -> None:
        """`weights` says for how many instructions a step of each stands."""
        self.contents, self._weights = contents, weights
        self._accesses = describe_accesses(kernel)
        self._accesses["role"][self._accesses["role"] == Role.ASYNC_COPY] = Role.LOAD
        self._l2s, self._events = zeros(L2), zeros(EventLog)
        self._storage = Storage()
        set_up_l2(self._l2s[0], gpu, 1.0, plugs, self._storage)
        self._l2s[0].backing.dram.is_timed = self._l2s[0].coalescer.span_sms = 0
        contents.lend_to(self._l2s[0])
        connect(self._l2s[0].events, self._events)
        connect(self._l2s[0].backing.dram.events, self._events)
        self._places, self._seen = zeros(_Place), zeros(_Line, _REMEMBERED_LINES)
        place = self._places[0]
        place.wave_blocks, place.sms, place.aging_block = wave_blocks, gpu.sm_count, -1
        self._companions = np.arange(len(weights))
        connect(place.companions, self._companions)
        self._hints = np.array([hints_of(each) for each in kernel.instructions])
        connect(place.hints, self._hints)
        self._sectors = np.zeros((len(weights), FETCHED), np.int64)
        # For each instruction, its lowest and its highest line.
        self.extents = np.tile(np.array([LINE_MASK, -1]), (len(weights), 1))

    def add(self, chunk: Chunk) -> None:
        _tally(
            chunk.segments,
            chunk.steps,
            chunk.addresses,
            self._accesses,
            self._weights,
            self._places,
            self._seen,
            self._l2s,
            self._sectors,
            self.extents,
        )

    def sectors(self) -> Array:
        """Give the columns so far."""
        tallies = as_array(self._events[0].tallies)[_EVENTS, : len(self._sectors)]
        return np.hstack([self._sectors, tallies.T])

    def load_groups(self) -> Array:
        """Give the same number to loads that read the same lines within a block."""
        groups = self._companions.copy()
        while (groups != groups[groups]).any():
            groups = groups[groups]
        return groups

    def close(self) -> None:
        self.contents.settle(int(self._places[0].request.cycle))


@entry_point
def _tally(
    segments: Table[Segment],
    steps: Table[Step],
    addresses: Grid[int],
    accesses: Table[Access],
    weights: Table[int],
    places: Table[_Place],
    seen: Table[_Line],
    l2s: Table[L2],
    sectors: Grid[int],
    extents: Grid[int],
) -> None:
    place, l2, listed = places[0], l2s[0], 0
    footprint = place.patterns.footprint
    for segment in segments:
        if segment.block != place.aging_block:
            for warp in range(len(place.ages)):
                place.ages[warp] = 0
        place.aging_block, age = segment.block, place.ages[segment.warp]
        for step in steps[segment.first_step : segment.first_step + segment.steps]:
            number = step.instruction
            age += weights[number]
            if step.address_row < 0 or not accesses[number].may_be_global:
                continue
            find_footprint(place.patterns, accesses[number], step, addresses)
            sectors[number, TOUCHED] += footprint.global_sectors
            for line in footprint.lines[: footprint.line_count]:
                if is_local(line.number):
                    continue
                extents[number, 0] = min(extents[number, 0], line.number)
                extents[number, 1] = max(extents[number, 1], line.number)
                touch = place.touches[listed % _WAITING_TOUCHES]
                if listed >= _WAITING_TOUCHES:
                    _touch(place, seen, l2, accesses[touch.instruction], touch, sectors[touch.instruction])
                touch.block, touch.warp, touch.age, touch.instruction = (
                    segment.block,
                    segment.warp,
                    age,
                    number,
                )
                touch.number, touch.sectors, touch.written = (
                    line.number & LINE_MASK,
                    line.sectors,
                    written_words(line),
                )
                _fetch_ahead(place, seen, l2, listed)
                listed += 1
        place.ages[segment.warp] = age
    for waiting in range(max(listed - _WAITING_TOUCHES, 0), listed):
        touch = place.touches[waiting % _WAITING_TOUCHES]
        _touch(place, seen, l2, accesses[touch.instruction], touch, sectors[touch.instruction])


@inlined
def _known_line(seen: Table[_Line], number: int) -> _Line:
    return seen[(number + scramble(number // _REMEMBERED_LINES + 1)) % _REMEMBERED_LINES]


@inlined
def _fetch_ahead(place: _Place, seen: Table[_Line], l2: L2, listed: int) -> None:
    newest, earlier = (
        place.touches[listed % _WAITING_TOUCHES],
        place.touches[(listed - _STAGE_TOUCHES) % _WAITING_TOUCHES],
    )
    newest.l2_place = place_of(l2.partitions[0].cache, newest.number)
    prefetch(_known_line(seen, newest.number), 0)
    for partition in l2.partitions[: l2.partition_count]:
        prefetch_address(tags_address(partition.cache, newest.l2_place))
        prefetch_address(way_address(partition.cache, view(partition.ways), earlier.l2_place))


@compiled
def _touch(
    place: _Place, seen: Table[_Line], l2: L2, access: Access, line: _Touch, sectors: Table[int]
) -> None:
    block, tag, known = line.block, line.number // _REMEMBERED_LINES + 1, _known_line(seen, line.number)
    place.block, place.warp, place.age = block, line.warp, line.age
    place.request.instruction, place.request.hints = line.instruction, view(place.hints)[line.instruction]
    if known.tag != tag:
        known.tag, known.last_block, known.fetcher, known.wave_touched = tag, block, 0, 0
        known.touched = known.written = known.followed = 0
    elif known.last_block != block:
        if known.last_block // place.wave_blocks != block // place.wave_blocks:
            known.wave_touched = 0
        known.last_block, known.touched, known.written = block, 0, 0
    writes = access.role != Role.LOAD
    first = line.sectors & ~(known.written if writes else known.touched)
    if not writes:
        load = place.request.instruction
        if known.touched & ~known.written and known.last_load != load:
            _join(view(place.companions), load, known.last_load)
        elif known.last_warp != place.warp and known.last_load == load:
            sectors[ECHOED] += count_bits(line.sectors & ~first)
        known.last_warp, known.last_load = place.warp, load
    if first or access.role == Role.STORE:  # L1 serves a block's later reads
        missed = _request(place, l2, access, line, first)
        _note_sharing(place, known, access, first, missed, sectors)
    known.touched |= line.sectors
    known.wave_touched |= line.sectors
    known.written |= line.sectors if writes else 0


@inlined
def _join(companions: Table[int], one: int, other: int) -> None:
    while companions[one] != one:
        one = companions[one]
    while companions[other] != other:
        other = companions[other]
    companions[max(one, other)] = min(one, other)


@inlined
def _request(place: _Place, l2: L2, access: Access, line: _Touch, first: int) -> bool:
    """Say whether it had to be read from DRAM."""
    request = place.request
    request.line, request.sm = line.number, place.block % place.sms
    request.cycle += _CYCLES_APART
    request.kind, request.sectors = READ if access.role == Role.LOAD else UPDATE, first
    if access.role == Role.STORE:
        request.kind, request.sectors = WRITE, line.sectors | line.written
    locate(l2, request)
    follow(l2.events).early_count = 0  # only the tallies are read
    return serve(l2, request)[1]


@inlined
def _note_sharing(
    place: _Place, known: _Line, access: Access, first: int, missed: bool, sectors: Table[int]
) -> None:
    sectors[FIRST] += count_bits(first)
    # Atomics wait for each other by the line.
    is_atomic = Role.ATOMIC <= access.role <= Role.REDUCTION
    new = 0 if is_atomic and known.wave_touched else first & ~known.wave_touched
    sectors[NEW_TO_WAVE] += count_bits(new)
    again = first & known.wave_touched
    if again:
        is_abreast = abs(place.age - known.wave_ages[lowest_bit(again)]) <= _SAME_AGE_STEPS
        sectors[ABREAST] += count_bits(again) * is_abreast
    _note_age(known.wave_ages, first & ~known.wave_touched, place.age)
    sectors[SPARED] += count_bits(again) if missed else 0
    if again and 0 < place.block + 1 - known.fetcher < min(place.block + 1, place.wave_blocks):
        if abs(place.age - known.fetch_ages[lowest_bit(first)]) <= _SAME_AGE_STEPS:
            sectors[FOLLOWED] += count_bits(first)
            sectors[LED] += count_bits(first & ~known.followed)
            known.followed |= first
    elif missed:
        known.fetcher, known.followed = place.block + 1, known.followed & ~first
        _note_age(known.fetch_ages, first, place.age)


@inlined
def _note_age(ages: Table[I32], sectors: int, age: int) -> None:
    for sector in range(SECTORS_PER_LINE):
        if sectors >> sector & 1:
            ages[sector] = age
