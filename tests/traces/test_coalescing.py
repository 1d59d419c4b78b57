import numpy as np
import pytest
from emulated import trace_of

from cyclestack.traces.counts import count_launch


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
