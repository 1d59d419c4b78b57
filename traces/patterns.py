"""Remembers what accesses coalesced to. Most repeat an earlier one's pattern, some whole lines away."""

import numpy as np

from cyclestack.base.jit import HOST_LINE_BYTES, Grid, Record, Table, compiled, inlined, table
from cyclestack.base.jit.language.intrinsics import lowest_bit
from cyclestack.base.jit.language.vectors import Vector, any_bits, choose, load, repeated, store, total
from cyclestack.isa.code.opcode_classes import Role
from cyclestack.isa.code.sizes import LINE_BYTES
from cyclestack.traces.coalescing import Access, Footprint, coalesce
from cyclestack.traces.hashing import int64, mix
from cyclestack.traces.trace import LOCAL_WINDOW, WARP_LANES, WINDOW_BYTES, Step

_SLOTS = 256
_WEIGHTS = np.array([(lane + 1) ** 5 * 2654435761 | 1 for lane in range(WARP_LANES)])


class _Pattern(Record, align_bytes=HOST_LINE_BYTES):
    # From the line of the first enabled lane. A copy has a second row, for its target.
    offsets: Grid[int] = table(2, WARP_LANES)
    form: int  # the kind of access, above its lanes
    window: int
    footprint: Footprint


class Patterns(Record, align_bytes=HOST_LINE_BYTES):
    slots: Table[_Pattern] = table(_SLOTS)
    footprint: Footprint


@compiled
def find_footprint(patterns: Patterns, access: Access, step: Step, addresses: Grid[int]) -> None:
    """Fill the footprint for a step that has an address row."""
    footprint, enabled, row = patterns.footprint, int64(step.enabled), step.address_row
    other_row = row + (access.role == Role.ASYNC_COPY)
    lane = lowest_bit(enabled) % WARP_LANES
    base, other_base = addresses[row, lane] & -LINE_BYTES, addresses[other_row, lane] & -LINE_BYTES
    offsets, others = (
        _offsets(addresses, row, base, enabled),
        _offsets(addresses, other_row, other_base, enabled),
    )
    window = base & -WINDOW_BYTES
    # Where local memory's lines lie depends on more than the pattern.
    if access.texel_rows or window == LOCAL_WINDOW or any_bits(offsets + base ^ base) & -WINDOW_BYTES:
        coalesce(footprint, access, step, addresses)
        return
    form = access.width_bytes | access.matrices << 8 | access.bypasses_l1 << 12 | access.role << 16
    form = form << WARP_LANES | enabled
    mixed = mix(total((offsets + (others << 7)) * load(_WEIGHTS, 0, WARP_LANES)) + form + window)
    pattern = patterns.slots[mixed % _SLOTS]
    differences = (
        load(pattern.offsets, 0, WARP_LANES) ^ offsets
        | load(pattern.offsets, WARP_LANES, WARP_LANES) ^ others
    )
    if any_bits(differences) | pattern.form ^ form | pattern.window ^ window:
        coalesce(footprint, access, step, addresses)
        store(pattern.offsets, 0, offsets)
        store(pattern.offsets, WARP_LANES, others)
        pattern.form, pattern.window = form, window
        _copy(pattern.footprint, footprint, -(base // LINE_BYTES))
    else:
        _copy(footprint, pattern.footprint, base // LINE_BYTES)


@inlined
def _offsets(addresses: Grid[int], row: int, base: int, enabled: int) -> Vector:
    return choose(
        enabled, load(addresses, row * WARP_LANES, WARP_LANES) - base, repeated(int64(0), WARP_LANES)
    )


@inlined
def _copy(target: Footprint, source: Footprint, distance_lines: int) -> None:
    target.global_lanes, target.shared_lanes = source.global_lanes, source.shared_lanes
    target.global_wavefronts, target.shared_wavefronts = source.global_wavefronts, source.shared_wavefronts
    target.line_count, target.global_sectors, target.local_lanes = source.line_count, source.global_sectors, 0
    for index in range(source.line_count):
        target.lines[index] = source.lines[index]
        target.lines[index].number += distance_lines
