"""The compiled tags against a cache kept as plain lists."""

import numpy as np
import pytest

from cyclestack.base.jit import NONE, Record, Storage, Table, entry_point, zeros
from cyclestack.sim.memory.tags import Cache, look_up, place_of, shape_cache, spread, take_victim

SETS = 3


class Way(Record):
    line: int


@entry_point
def replay(
    caches: Table[Cache],
    ways: Table[Way],
    lines: Table[int],
    digest_mask: int,
    sets: Table[int],
    hits: Table[int],
):
    cache = caches[0]
    for i in range(len(lines)):
        place = place_of(cache, lines[i]) & digest_mask
        number = look_up(cache, ways, place, lines[i])
        sets[i], hits[i] = spread(lines[i], cache.sets), number != NONE
        if number == NONE:
            ways[take_victim(cache, place)].line = lines[i]


def outcome(lines, ways, digest_mask):
    caches, storage = zeros(Cache), Storage()
    shape_cache(caches[0], SETS * ways * 128, ways)
    storage.allocate(caches[0].tags, SETS * caches[0].groups)
    sets, hits = np.zeros((2, len(lines)), np.int64)
    replay(caches, zeros(Way, SETS * ways), lines, digest_mask, sets, hits)
    return sets, hits


@pytest.mark.parametrize("digest_mask", [-1, ~0x7FFE], ids=["digests", "one digest for all"])
@pytest.mark.parametrize("ways", [1, 5, 16, 17, 64])
def test_hits_are_those_of_an_ordered_list(ways, digest_mask):
    lines = np.random.default_rng(ways).integers(2 * SETS * ways, size=3000) * 12345
    sets, hits = outcome(lines, ways, digest_mask)
    held, expected = [[] for _ in range(SETS)], []
    for line, number in zip(lines, sets, strict=True):
        expected.append(line in held[number])
        held[number] = [line, *(other for other in held[number] if other != line)][:ways]
    assert 0 < sum(expected) < len(lines)
    assert hits.tolist() == expected
