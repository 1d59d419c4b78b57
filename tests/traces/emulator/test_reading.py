"""The emulator as a source of traces."""

import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import pytest
from emulated import trace_of

from cyclestack.traces.memory import heap_room
from cyclestack.traces.memory.pages import ROW_BYTES
from cyclestack.traces.trace import ARRIVED, CONSTANT_WINDOW, DIVERGED, SHARED_WINDOW

ALL = 0xFFFFFFFF
# Odd lanes take a detour; then every thread adds a mix of a shared value to its element, five times.
KERNEL = """
    S2R R0, SR_TID.X
    S2R R7, SR_CTAID.X
    IMAD R7, R7, c[0x0][0x0], R0
    MOV R5, 0x4
    IMAD.WIDE R2, R7, R5, c[0x0][0x160]
    LOP3.LUT P0, RZ, R0, 0x1, RZ, 0xc0, !PT
    .again:
    LDG.E R4, [R2.64]
    BSSY B0, `(.joined)
    @!P0 BRA `(.join)
    FFMA R4, R4, R4, 0.5
    .join:
    BSYNC B0
    .joined:
    STS [R0.X4], R4
    BAR.SYNC 0x0
    LDS R8, [0x4]
    MUFU.RSQ R8, R8
    F2FP.PACK_AB R9, R8, R4
    HFMA2 R9, R9, R9, -R9
    HADD2.F32 R8, -RZ, R9.H1_H1
    SHFL.BFLY PT, R8, R8, 0x1, 0x1f
    F2F.F64.F32 R10, R8
    DFMA.RZ R10, R10, R10, 0.125
    F2F.F32.F64 R8, R10
    STG.E [R2.64], R8
    BAR.SYNC 0x0
    IADD3 R6, P1, R6, 0x40000000, RZ
    @!P1 BRA `(.again)
    EXIT"""


def kernel_trace(grid=3):
    data = {"type": "f32*", "count": 40 * grid, "fill": "uniform"}
    return trace_of(KERNEL, data, grid=grid, block=40, static_shared_bytes=160)


def histories(trace, blocks, steps_per_warp):
    """Give each warp's steps, with the addresses of enabled lanes in place of their row."""
    found, blocks = defaultdict(list), np.array(blocks)
    with trace.open() as opened:
        while len(blocks):
            chunk, given = opened.read(blocks, steps_per_warp), defaultdict(int)
            for block, warp, first, count, *_ in chunk.segments.tolist():
                given[block, warp] += count
                for instruction, active, enabled, row, marks, _ in chunk.steps[
                    first : first + count
                ].tolist():
                    lanes = [lane for lane in range(32) if enabled >> lane & 1]
                    addresses = chunk.addresses[row, lanes].tolist() if row >= 0 else None
                    found[block, warp].append((instruction, active, enabled, marks, addresses))
            assert max(given.values()) <= steps_per_warp
            blocks = blocks[~chunk.finished]
    return dict(found)


def last_buffer(trace):
    return trace.memory.read(trace.memory.nearest(SHARED_WINDOW))


def test_divergence_and_reconvergence():
    steps = histories(kernel_trace(), [0], 100)[0, 0]
    odd, even = 0xAAAAAAAA, 0x55555555
    assert [step[:4] for step in steps[8:14]] == [
        (8, ALL, even, DIVERGED),
        (9, odd, odd, 0),
        (10, odd, odd, 0),
        (10, even, even, 0),
        (11, ALL, ALL, 0),
        (12, ALL, ALL, ARRIVED),
    ]
    assert steps[12][4] == [SHARED_WINDOW + 4 * lane for lane in range(32)]


@pytest.mark.parametrize("steps_per_warp", [1, 7, 50])
def test_the_trace_does_not_depend_on_how_it_is_read(steps_per_warp):
    trace = kernel_trace()
    assert histories(trace, [2, 0, 1], steps_per_warp) == histories(trace, [0, 1, 2], 10000)


def test_a_pass_leaves_memory_as_it_was_and_a_run_does_not():
    trace = kernel_trace()
    before = last_buffer(trace)
    histories(trace, [0, 1, 2], 50)
    np.testing.assert_array_equal(last_buffer(trace), before)
    trace.run()
    assert (last_buffer(trace) != before).all()


def test_thousands_of_blocks_may_be_open_and_dropped():
    blocks = np.arange(3000)
    with kernel_trace(3000).open() as opened:
        first = opened.read(blocks, 30).steps.copy()
        assert len(first) == 3000 * 2 * 30
        opened.drop(blocks)
        np.testing.assert_array_equal(opened.read(blocks, 30).steps, first)


def test_a_warp_arrives_when_its_last_lanes_exit_instead():
    code = "S2R R0, SR_LANEID\nISETP.EQ.AND P0, PT, R0, RZ, PT\n@P0 BRA `(.out)\nBAR.SYNC 0x0\n.out:\nEXIT"
    steps = histories(trace_of(code), [0], 100)[0, 0]
    assert [step[:4] for step in steps[3:]] == [
        (3, ALL - 1, ALL - 1, 0),
        (4, 1, 1, ARRIVED),
        (4, ALL - 1, ALL - 1, 0),
    ]


def test_only_accesses_with_an_enabled_lane_have_addresses():
    code = "LDC R0, c[0x0][0x4]\nULDC UR4, c[0x0][0x4]\nMOV R0, c[0x0][0x4]\n@P0 LDS R0, [RZ]\nEXIT"
    assert [step[4] for step in histories(trace_of(code, block=1), [0], 9)[0, 0]] == [
        [CONSTANT_WINDOW + 4],
        *[None] * 4,
    ]


@pytest.mark.parametrize(
    ("prologue", "base"),
    [
        ("MOV R1, c[0x0][0x28]", 0x160),
        ("LDC R1, c[0x0][0x28]", 0x210),
        ("LDC R1, c[0x0][0x37c]", 0x380),
        ("NOP", 0x210),
    ],
)
def test_the_code_tells_where_its_parameters_are(prologue, base):
    code = f"{prologue}\nLDC.64 R2, c[0x0][{base:#x}]\nMOV R4, 0x7\nSTG.E [R2.64], R4\nEXIT"
    trace = trace_of(code, np.zeros(1, "i4"))
    trace.run()
    assert last_buffer(trace) == 7


SPARSE_COPY = """
    S2R R0, SR_TID.X
    S2R R7, SR_CTAID.X
    LEA R0, R7, R0, 0x5
    MOV R5, 0x20000
    IMAD.WIDE R2, R0, R5, c[0x0][0x160]
    LDG.E R4, [R2.64]
    MOV R5, 0x4
    IMAD.WIDE R2, R0, R5, c[0x0][0x168]
    STG.E [R2.64], R4
    EXIT"""


def copy_sparsely(trace, passes=1):
    """Read 64 MiB of pages in each pass, and give the most bytes that the heap has held."""
    with trace.start_untimed() as opened:
        for block in np.tile(np.arange(2048).reshape(-1, 16), (passes, 1)):
            opened.read(block, 10)
    np.testing.assert_array_equal(last_buffer(trace), np.arange(1 << 16) << 15)
    return trace.memory.heaps[0].used_rows * ROW_BYTES


@pytest.fixture
def huge_buffer(monkeypatch):
    monkeypatch.setattr(heap_room, "_RECYCLING_PAGES", 1 << 12)
    monkeypatch.setattr(heap_room, "_SCANNED_PER_FILLED_PAGE", 1 << 20)
    source, target = {"type": "u32*", "count": 1 << 31, "fill": "iota"}, {"type": "u32*", "count": 1 << 16}
    return trace_of(SPARSE_COPY, source, target, grid=2048)


def test_huge_buffers_fill_lazily_and_give_up_pages_that_were_only_read(huge_buffer):
    assert copy_sparsely(huge_buffer) < 8 << 20


def test_pages_that_are_read_again_and_again_are_kept(huge_buffer):
    assert copy_sparsely(huge_buffer, passes=3) > 64 << 20


def test_the_heap_grows_past_what_was_reserved(huge_buffer, monkeypatch):
    monkeypatch.setattr(heap_room, "_FIRST_HEAP_ROWS", 1 << 10)
    monkeypatch.setattr(heap_room, "_RESERVED_PAGES", 1 << 12)
    with huge_buffer.open():
        reserved_bytes = huge_buffer.memory.heaps[0].rows.length * ROW_BYTES
    assert copy_sparsely(huge_buffer, passes=3) > reserved_bytes


def fingerprint():
    trace = kernel_trace(1)
    steps = histories(trace, [0], 50)
    trace.run()
    return repr((steps, last_buffer(trace).tolist()))


def test_the_same_numbers_without_the_compiler():
    folders = [Path(__file__).parent, Path(__file__).parents[2] / "support"]
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1", "PYTHONPATH": os.pathsep.join(map(str, folders))}
    command = [sys.executable, "-P", "-W", "error", "-c", "import test_reading as t; print(t.fingerprint())"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=False)
    assert (result.stderr, result.stdout.strip()) == ("", fingerprint())
