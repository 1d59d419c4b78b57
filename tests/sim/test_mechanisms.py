"""Mechanisms that the residuals against silicon called for, each where the answer is known."""

import numpy as np
import pytest
from timed import count, lane_addresses, op, small_gpu, stack, states, timed, warm_gpu

from cyclestack.base.jit import zeros
from cyclestack.isa.code.sizes import LINE_BYTES
from cyclestack.models.gpu import MAX_BLOCKS_PER_SM
from cyclestack.sim.sm.allocation import Allocator, reserve_block

LOAD = op("LDG.E R8, [R2.64]", stall=2, wait="1", write=1)


def test_a_wait_for_a_group_of_copies_is_sampled_behind_depbar():
    gpu = warm_gpu()
    copying = [op("LDGSTS.E [RZ], [R2.64]"), op("LDGDEPBAR", stall=2, write=0), op("DEPBAR.LE SB0, 0x0")]
    profile = timed([*lane_addresses(0), *copying, op("MOV R9, RZ")], gpu, shared_bytes=4)
    assert "long_scoreboard" not in states(profile, "DEPBAR")
    assert states(profile, "MOV R9")["long_scoreboard"] > gpu.l2.latency_l2_cycles


@pytest.mark.parametrize(
    ("bypass", "stride", "passes", "tolerance"),
    [(".BYPASS", 16, 4, 0.02), (".BYPASS", 64, 4, 0.04), ("", 16, 8, 0.02)],
)
def test_a_copy_that_bypasses_l1_takes_the_banks_only_for_its_bytes(bypass, stride, passes, tolerance):
    gpu = warm_gpu(lsu__wavefront_cycles=16)
    start = [*lane_addresses(stride), op("SHF.L.U32 R5, R0, 0x4, RZ", stall=5)]
    copy = op(f"LDGSTS.E{bypass}.128 [R5], [R2.64]")
    short, long = (timed([*start, *[copy] * n], gpu, shared_bytes=512).cycles for n in (32, 64))
    assert (long - short) / 32 == pytest.approx(16 * passes, rel=tolerance)


def test_a_commit_takes_no_pass_over_the_banks():
    quick, slow = (timed([op("LDGDEPBAR")] * 32, warm_gpu(lsu__wavefront_cycles=n)).cycles for n in (1, 16))
    assert slow <= quick


@pytest.mark.parametrize(("slowdown", "stall", "waits"), [(1, 8, False), (2, 8, True), (1, 2, True)])
def test_the_scoreboard_of_mma_holds_only_on_a_slowed_part_or_where_no_compiler_set_it(
    slowdown, stall, waits
):
    gpu = warm_gpu(pipes__tensor_fp32_slowdown=slowdown)
    lines = [op("HMMA.16816.F32 R8, R12, R16, R8", stall=stall, write=5), op("MOV R1, R8", wait="5")]
    profile = timed(lines, gpu, ending=op("EXIT", stall=5, yields=True))
    assert ("short_scoreboard" in states(profile, "MOV")) == waits


def test_a_launch_brings_the_start_of_its_code_along():
    def fetch_cycles(prefetched_bytes):
        gpu = small_gpu(fetch__launch_prefetch_bytes=prefetched_bytes, fetch__prefetch_lines=0)
        return states(timed([op("NOP")] * 31, gpu), "NOP")["no_instruction"]

    miss_cycles = small_gpu().fetch.instruction_miss_cycles
    assert fetch_cycles(0) - fetch_cycles(LINE_BYTES) == miss_cycles
    assert fetch_cycles(0) - fetch_cycles("1KiB") == 4 * miss_cycles


def test_bsync_takes_its_own_cycles():
    gpu = warm_gpu()
    lines = [op("BSSY B0, `(.joined)"), op("BSYNC B0", stall=5), ".joined:", op("MOV R0, RZ")]
    assert (
        states(timed(lines, gpu), "MOV")["branch_resolving"]
        == gpu.sm.branch_cycles + gpu.sm.reconverge_cycles
    )


@pytest.mark.parametrize(("words", "packets"), [(4, 2), (8, 1)])
def test_a_store_of_part_of_a_sector_takes_a_second_packet(words, packets):
    gpu = warm_gpu(l1__request_cycles=8)
    some_lanes = [*lane_addresses(4), op(f"ISETP.LT.AND P0, PT, R0, {words:#x}, PT", stall=13)]
    short, long = (
        timed([*some_lanes, *(op(f"@P0 STG.E [R2.64+{128 * i:#x}], R0") for i in range(n))], gpu).cycles
        for n in (32, 64)
    )
    assert (long - short) / 32 == 8 * packets


def test_a_warp_stays_until_its_store_has_left():
    def cycles(drain_cycles):
        return timed(
            [*lane_addresses(4), op("STG.E [R2.64], R0")], warm_gpu(l1__store_drain_cycles=drain_cycles)
        ).cycles

    assert cycles(300) - cycles(100) == 200


@pytest.mark.parametrize(("hint", "sectors"), [("", 1), (".LTC64B", 2), (".LTC128B", 4)])
def test_a_load_can_ask_l2_for_its_neighbours(hint, sectors):
    profile = timed([*lane_addresses(0), op(f"LDG.E{hint} R8, [R2.64+0x20]", write=1)], warm_gpu())
    assert (count(profile, "dram.reads"), count(profile, "l2.read_misses")) == (sectors, 1)


@pytest.mark.parametrize(("hint", "survives"), [("", False), (".EF", True)])
def test_a_stream_that_is_evicted_first_leaves_the_rest_in_l2(hint, survives):
    gpu = warm_gpu(l2__size_bytes="2KiB", l2__slices=1)

    def read(line, hint=""):
        return op(f"LDG.E{hint}.STRONG.GPU R8, [R2.64+{128 * line:#x}]", stall=2, wait="1", write=1)

    lines = [*map(read, range(16)), *(read(line, hint) for line in range(16, 48)), read(1)]
    assert count(timed([*lane_addresses(0), *lines], gpu), "l2.read_hits") == survives


@pytest.mark.parametrize(
    ("lines", "hits"),
    [
        ([LOAD, LOAD], 1),
        ([LOAD, op("CCTL.IVALL", wait="1"), LOAD], 0),
        ([LOAD.replace("LDG.E", "LDG.E.NA"), LOAD], 0),
    ],
    ids=["plain", "invalidated", "not allocated"],
)
def test_l1_forgets_what_it_is_told_to(lines, hits):
    assert count(timed([*lane_addresses(0), *lines], warm_gpu()), "l1.sector_hits") == hits


def test_a_load_behind_one_that_missed_l2_has_waited_for_dram_too():
    gpu = warm_gpu()
    first = op("LDG.E.STRONG.GPU R8, [R2.64]", stall=2, write=1)
    both = [
        op("LDG.E R9, [R2.64+0x80]", wait="1", write=2),
        op("LDG.E.STRONG.SYS R8, [R2.64]", stall=2, write=2),
    ]
    profile = timed([*lane_addresses(0), first, *both, op("MOV R1, R8", wait="2")], gpu)
    assert stack(profile, "LDG.E.STRONG.SYS", gpu)["stalled:l1_miss+l2_miss"] > gpu.l2.latency_l2_cycles


def test_an_a100_counts_a_write_back_as_a_hit():
    stores = [op(f"STG.E [R2.64+{128 * i:#x}], R0") for i in range(48)]
    counting, other = (
        timed(
            [*lane_addresses(4), *stores],
            warm_gpu(l2__size_bytes="2KiB", l2__slices=1, l2__counts_write_backs=each),
        )
        for each in (True, False)
    )
    assert counting.metrics["lts__t_sectors.sum"] - other.metrics["lts__t_sectors.sum"] == 4 * (48 - 16)


@pytest.mark.parametrize(("share", "trip_cycles"), [(0, 100), (0.5, 150), (1, 200)])
def test_a_quicker_l2_shortens_only_its_own_part_of_a_trip(share, trip_cycles):
    gpu = warm_gpu(l2__clock_ratio=2, l2__gpc_share=share, l2__latency_l2_cycles=200)
    load = op("LDG.E.STRONG.GPU R8, [R2.64]", stall=2, wait="1", write=1)
    short, long = (timed([*lane_addresses(0), *[load] * n], gpu).cycles for n in (8, 16))
    assert (long - short) / 8 == gpu.l1.latency_cycles + trip_cycles


def behind_stores(stores, following, held, reason):
    """Eight credits, of which `held` only let a store wait in the SM."""
    gpu = warm_gpu(l1__pending_stores=8, l1__held_stores=held, l2__latency_l2_cycles=1000)
    storing = [op(f"STG.E [R2.64+{128 * n:#x}], R0") for n in range(stores)]
    warming = [op("LDG.E.STRONG.GPU R8, [R2.64+0x1000]", stall=2, write=1), op("NOP", wait="1")]
    profile = timed([*lane_addresses(0), *warming, *storing, *following], gpu)
    return states(profile, "")[reason]


@pytest.mark.parametrize(("stores", "trips"), [(4, 0), (5, 1)])
@pytest.mark.parametrize(
    ("following", "reason"),
    [
        ([], "drain"),
        (
            [op("LDG.E.STRONG.GPU R8, [R2.64+0x1000]", stall=2, write=1), op("NOP", wait="1")],
            "long_scoreboard",
        ),
    ],
    ids=["its warp's exit", "a load"],
)
def test_a_store_that_the_crossbar_has_no_room_for_holds_up(stores, trips, following, reason):
    added = behind_stores(stores, following, 4, reason) - behind_stores(stores, following, 0, reason)
    assert added == pytest.approx(1000 * trips, abs=30)


def test_a_miss_goes_out_while_earlier_hits_wait_for_the_data_banks():
    def cycles(backlog_cycles):
        gpu = warm_gpu(lsu__tag_backlog_cycles=backlog_cycles, l2__latency_l2_cycles=1000)
        hits = [op("LDG.E R9, [R2.64]")] * 8  # each has 32 lines in one bank
        miss = [op("LDG.E R8, [R2.64+0x8000]", stall=2, wait="1", write=1), op("NOP", wait="1")]
        return timed([*lane_addresses(128), LOAD, op("NOP", wait="1"), *hits, *miss], gpu).cycles

    assert cycles(32) - cycles(96) == 64


def test_the_first_warps_of_even_blocks_go_to_the_schedulers_alike_but_in_no_order():
    allocator = zeros(Allocator)[0]
    allocator.schedulers, allocator.wanted.warps, allocator.spare_blocks = 4, 8, 1000
    allocator.spare_warps[:] = 2000
    firsts = []
    while reserve_block(allocator):
        firsts.append(allocator.first_schedulers[len(firsts) % MAX_BLOCKS_PER_SM])
    assert np.bincount(firsts) == pytest.approx([250] * 4, abs=40)
    assert np.bincount(np.diff(firsts) % 4) == pytest.approx([250] * 4, abs=40)
