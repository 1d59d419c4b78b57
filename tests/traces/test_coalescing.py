import numpy as np
import pytest
from emulated import trace_of

from cyclestack.base.jit import zeros
from cyclestack.isa.code.opcode_classes import Role
from cyclestack.traces.coalescing import Access
from cyclestack.traces.counts import Counts, count_chunk, count_launch
from cyclestack.traces.patterns import Patterns
from cyclestack.traces.trace import SHARED_WINDOW, Step


def counts_of(instruction, stride_bytes, lane_mask=31, offset=0):
    """Lane i names byte offset + (i & lane_mask) * stride_bytes, in R5 or as the address R2:R3."""
    text = f"""
        S2R R0, SR_TID.X
        LOP3.LUT R0, R0, {lane_mask:#x}, RZ, 0xc0, !PT
        MOV R4, {offset:#x}
        IMAD R5, R0, {stride_bytes:#x}, R4
        MOV R4, 0x1
        IMAD.WIDE R2, R5, R4, c[0x0][0x160]
        {instruction}
        EXIT"""
    trace = trace_of(text, np.zeros(4096, np.uint32), static_shared_bytes=8192)
    return count_launch(trace, np.arange(1))[6]


@pytest.mark.parametrize(
    ("width", "stride_bytes", "offset", "sectors"),
    [
        ("", 4, 0, 4),
        ("", 4, 4, 5),
        ("", 0, 0, 1),
        ("", 128, 0, 32),
        (".64", 8, 0, 8),
        (".128", 16, 0, 16),
        (".U8", 1, 0, 1),
    ],
)
def test_global_sectors(width, stride_bytes, offset, sectors):
    assert counts_of(f"LDG.E{width} R8, [R2.64]", stride_bytes, offset=offset)["global_sectors"] == sectors


@pytest.mark.parametrize(
    ("width", "stride_bytes", "lane_mask", "wavefronts"),
    [
        ("", 4, 31, 1),
        ("", 0, 31, 1),  # a broadcast
        ("", 8, 31, 2),
        ("", 128, 31, 32),
        ("", 124, 1, 1),  # two words, in the first and the last bank
        ("", 128, 1, 2),  # and both in the first
        ("", 132, 31, 1),  # padded
        (".64", 8, 31, 2),
        (".64", 4, 30, 1),  # neighbouring lanes agree, so the halves go together
        (".128", 16, 31, 4),
        (".128", 0, 31, 2),
    ],
)
def test_shared_wavefronts(width, stride_bytes, lane_mask, wavefronts):
    assert counts_of(f"LDS{width} R8, [R5]", stride_bytes, lane_mask)["shared_wavefronts"] == wavefronts


@pytest.mark.parametrize("width_bytes", [1, 2, 4, 8, 16])
def test_any_mix_of_lanes_and_spaces_counts_as_the_definition_says(width_bytes):
    rng, words_wide = np.random.default_rng(width_bytes), max(width_bytes // 4, 1)
    accesses, footprint = (
        np.array([(width_bytes, Role.STORE, 0, True, False, False, 0)], Access.dtype),
        zeros(Patterns),
    )
    for trial in range(300):
        scattered = rng.integers(rng.choice([4, 64, 4096]), size=32)
        elements = [scattered, np.sort(scattered), np.arange(32) + rng.choice([0, 1, 32])][trial % 3]
        enabled = rng.random(32) < rng.choice([0.5, 1, 1])
        is_shared = rng.random(32) < rng.choice([0, 0.5, 1])
        addresses = np.where(is_shared, SHARED_WINDOW, 1 << 40) + elements * width_bytes
        mask, counts = int(enabled @ (1 << np.arange(32))), np.zeros(1, Counts.dtype)
        count_chunk(
            counts, accesses, footprint, np.array([(0, mask, mask, 0, 0, 0)], Step.dtype), addresses[None]
        )

        assert counts[0].global_sectors == len(set(addresses[enabled & ~is_shared] // 32))
        wavefronts = 0
        for lanes in np.arange(32).reshape(words_wide, -1):
            words = np.unique(addresses[lanes[(enabled & is_shared)[lanes]]] // 4)
            wavefronts += np.bincount(words % 32, minlength=1).max()
        assert counts[0].shared_wavefronts == wavefronts


LANES = np.arange(32)


@pytest.mark.parametrize(
    ("width_bytes", "bypass", "sources", "destinations", "wavefronts"),
    [
        (16, True, 16 * LANES, 16 * LANES, 4),
        (16, True, 16 * LANES, 16 * (LANES ^ LANES // 8), 4),
        (16, True, 16 * (LANES % 4) + 384 * (LANES // 4), 16 * LANES, 8),
        (16, True, 16 * (LANES % 2) + 256 * (LANES // 2), 16 * LANES, 16),
        (16, True, 16 * LANES, 16 * (LANES + LANES // 8), 1 + 3 + 2 + 4),
        (16, True, np.where(LANES % 2, 16 * LANES, -1), 16 * LANES, 4),
        (16, False, 16 * LANES, 16 * (LANES + LANES // 8), 4),
        (4, False, 4 * LANES, 4 * LANES, 1),
        (4, False, 4 * (LANES % 8) + 4096 * (LANES // 8), 512 * (LANES % 8) + 4 * (LANES // 8), 8 + 3),
    ],
    ids=[
        "dense",
        "swizzled",
        "half lines",
        "single sectors",
        "padded",
        "zeros",
        "cached",
        "words",
        "transposed",
    ],
)
def test_an_asynchronous_copy_arrives_a_line_at_a_time(
    width_bytes, bypass, sources, destinations, wavefronts
):
    accesses, counts = (
        np.array([(width_bytes, Role.ASYNC_COPY, 0, True, False, bypass, 0)], Access.dtype),
        np.zeros(1, Counts.dtype),
    )
    addresses = np.array([np.where(sources < 0, -1, (1 << 40) + sources), SHARED_WINDOW + destinations])
    steps = np.array([(0, 0xFFFFFFFF, 0xFFFFFFFF, 0, 0, 0)], Step.dtype)
    count_chunk(counts, accesses, zeros(Patterns), steps, addresses)
    assert counts[0].shared_wavefronts == wavefronts
