"""The second half of every memory access: moving data to or from the places that the first half found.

A lane's words lie side by side in memory, as a *run*, and each in another register.
"""

import numpy as np

from cyclestack.base.jit import inlined, view
from cyclestack.base.jit.language.intrinsics import lowest_bit, mask_equal
from cyclestack.base.jit.language.vectors import (
    Pattern,
    any_bits,
    choose,
    converted,
    gather,
    load,
    mask_of,
    reinterpreted,
    repeated,
    shuffle,
    store,
)
from cyclestack.isa.code.sizes import ALL_LANES, WARP_LANES
from cyclestack.traces.emulator.core.builder import Builder, FormError, Row, Source
from cyclestack.traces.emulator.core.handlers import AccessHandler, Handler
from cyclestack.traces.emulator.core.lanes import (
    LANE_NUMBERS,
    all_lanes,
    each_lane,
    field,
    set_words,
    unsigned,
    words_at,
    words_of,
)
from cyclestack.traces.emulator.core.state import Emulator, MicroOp, Warp, heap_of
from cyclestack.traces.hashing import int64
from cyclestack.traces.memory.pages import ROW_BYTES, WORD, Lanes

MATRIX_ROWS = 8
_MATRIX_ROW_WORDS = 4


@inlined
def _are_dense(emulator: Emulator, run_bytes: int) -> bool:
    """Say whether all lanes have places, one behind the other."""
    expected = load(LANE_NUMBERS, 0, WARP_LANES) * int64(run_bytes) + emulator.places[0]
    return mask_of(load(emulator.places, 0, WARP_LANES) == expected) == ALL_LANES and emulator.places[0] != 0


def _loader(words: int, as_runs: bool) -> Handler:
    """Read so many words at each lane's place."""
    count = words * WARP_LANES
    order = Pattern(range(count) if as_runs else np.arange(count).reshape(-1, words).T.ravel().tolist())

    def load_words(
        emulator: Emulator, warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes
    ) -> None:
        heap, first = view(heap_of(emulator)), emulator.places[0]
        if words == 1:
            distances = load(emulator.places, 0, WARP_LANES) - first
            if mask_of(reinterpreted(distances, np.uint64) < ROW_BYTES) == ALL_LANES:
                set_words(d, words_at(heap, first >> 2, converted(distances, np.uint32) >> 2))
                return
        elif _are_dense(emulator, 4 * words):
            set_words(d, shuffle(load(heap, first >> 2, count), order))
            return
        set_words(d, shuffle(gather(heap, emulator.places, 0, WARP_LANES, words), order))

    return AccessHandler(load_words)


def _storer(words: int, as_runs: bool) -> Handler:
    """Of lanes that share an address, the highest wins."""
    count = words * WARP_LANES
    order = Pattern(range(count) if as_runs else np.arange(count).reshape(words, -1).T.ravel().tolist())

    def store_words(
        emulator: Emulator, warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes
    ) -> None:
        heap, runs = view(heap_of(emulator)), shuffle(load(a.words, 0, count), order)
        if _are_dense(emulator, 4 * words):
            first = emulator.places[0] >> 2
            warp.effects += any_bits(load(heap, first, count) ^ runs) != 0
            store(heap, first, runs)
            return
        set_words(d, runs)
        lanes, changed = mask_equal(emulator.places, 0) ^ ALL_LANES, repeated(np.uint32(0), words)
        while lanes:
            lane = lowest_bit(lanes)
            lanes &= lanes - 1
            run, first = load(d.words, lane * words, words), emulator.places[lane] >> 2
            changed = changed | load(heap, first, words) ^ run
            store(heap, first, run)
        warp.effects += any_bits(changed) != 0

    return AccessHandler(store_words)


# By the words of a lane, and whether they stay runs.
_FORMS = [(1, False), (2, False), (4, False), (2, True), (4, True)]
_LOADERS, _STORERS = ({form: make(*form) for form in _FORMS} for make in (_loader, _storer))


@AccessHandler
def _load_part(emulator: Emulator, warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    places, heap, bits, is_signed = emulator.places, view(heap_of(emulator)), op.count, op.is_signed
    for lane in each_lane(warp):
        word = int64(heap[places[lane] >> 2])
        d.u32[lane] = field(word, 8 * (places[lane] & 3), bits, is_signed) & WORD


@AccessHandler
def _store_part(emulator: Emulator, warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """Write the bits in op.mask."""
    places, heap, mask, changed = emulator.places, view(heap_of(emulator)), op.mask, 0
    for lane in each_lane(warp):
        if places[lane]:
            index, position = places[lane] >> 2, 8 * (places[lane] & 3)
            difference = (int64(heap[index]) ^ unsigned(a, lane) << position) & mask << position
            heap[index] ^= difference
            changed |= difference
    warp.effects += changed != 0


def read_places(build: Builder, d: Source | None, size_bytes: int) -> Row:
    if size_bytes < 4:
        return build.emit(_load_part, d, count=8 * size_bytes, is_signed=build.has("S8", "S16"))
    return build.emit(_LOADERS[size_bytes // 4, False], d, words=size_bytes // 4)


def write_places(build: Builder, a: Source, size_bytes: int) -> None:
    if size_bytes < 4:
        build.emit(_store_part, None, a, mask=(1 << 8 * size_bytes) - 1)
    else:
        words = size_bytes // 4
        build.emit(_STORERS[words, False], None, build.row(a, words), words=words)


@AccessHandler
def _shift_places(
    emulator: Emulator, warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes
) -> None:
    places = load(emulator.places, 0, WARP_LANES)
    store(emulator.places, 0, choose(places == 0, places, places + op.constant))


def shift_places(build: Builder, distance_bytes: int) -> None:
    if distance_bytes:
        build.emit(_shift_places, constant=distance_bytes)


def read_runs(build: Builder, size_bytes: int) -> Row:
    """For data that goes straight back to memory."""
    if size_bytes not in (4, 8, 16):
        raise FormError("it copies neither 4, 8 nor 16 bytes")
    return build.emit(_LOADERS[size_bytes // 4, size_bytes > 4], words=size_bytes // 4)


def write_runs(build: Builder, runs: Row) -> None:
    build.emit(_STORERS[runs.words, runs.words > 1], None, runs, words=runs.words)


@Handler
def clear_tails(warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes) -> None:
    """At the end of each run in d, zero as many bytes as the low bits of a + b + op.constant say."""
    low_bits = 4 * op.count - 1
    lanes = mask_of(words_of(a) + words_of(b) + all_lanes(op.constant) & all_lanes(low_bits) != 0)
    while lanes:
        lane = lowest_bit(lanes)
        lanes &= lanes - 1
        unread = unsigned(a, lane) + unsigned(b, lane) + op.constant & low_bits
        for word in range(op.count):
            row, column = divmod(lane * op.count + word, WARP_LANES)
            d.words[row, column] &= (1 << 8 * min(max(4 * (op.count - word) - unread, 0), 4)) - 1


@AccessHandler
def load_matrices(
    emulator: Emulator, warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes
) -> None:
    heap = view(heap_of(emulator))
    for matrix in range(op.count):
        rows = gather(heap, emulator.places, MATRIX_ROWS * matrix, MATRIX_ROWS, _MATRIX_ROW_WORDS)
        store(d.words, matrix * WARP_LANES, rows)


@AccessHandler
def store_matrices(
    emulator: Emulator, warp: Warp, op: MicroOp, d: Lanes, a: Lanes, b: Lanes, c: Lanes
) -> None:
    heap = view(heap_of(emulator))
    for row in range(MATRIX_ROWS * op.count):
        if emulator.places[row]:
            store(heap, emulator.places[row] >> 2, load(a.words, row * _MATRIX_ROW_WORDS, _MATRIX_ROW_WORDS))
    warp.effects += 1
