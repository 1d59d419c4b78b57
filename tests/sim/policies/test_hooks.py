"""What each kind of policy sees, and what its answers do."""

import os
import subprocess
import sys

import numpy as np
import pytest
from emulated import trace_of
from generated_kernels import fingerprint
from policy_files import MIXED, mixed, policy_gpu, write_policy
from shared_data import REPOSITORY
from timed import count, lane_addresses, op, pcs_of, timed

from cyclestack.sim.device import simulate
from cyclestack.sim.launcher import Settings

WARPS, LOADS, LINES = 6 * 8, 14, 8  # of `mixed`
OWN_LRU = """
    def __init__(self, unit):
        self.used = np.zeros((unit.sets, unit.ways), int)
        self.clock = 0
    def filled(self, access):
        self.touched(access)
    def touched(self, access):
        self.clock += 1
        self.used[access.set, access.way] = self.clock
    def victim(self, access, ways):
        way = min(ways, key=lambda way: self.used[access.set, way.number])
        assert way.age == len(ways) - 1
        return way
"""
EVERY_KIND = {
    "sm.warp_policy": "ccws",
    "launch.dispatcher": "limited",
    "l1.replacement": "srrip",
    "l1.prefetcher": "stride",
    "l2.replacement": "ship",
    "l2.prefetcher": "stride",
    "dram.mapping": "linear",
    "dram.scheduler": "fcfs",
}


def counts_by_pc(profile, event):
    rows = profile.events[profile.events["event"] == event]
    return dict(zip(rows["pc"], rows["count"], strict=True))


def test_lru_with_state_of_its_own_is_the_built_in_order_and_the_others_are_not(tmp_path):
    path, plain = write_policy(tmp_path, "l1.replacement", OWN_LRU), fingerprint(mixed({}, block=160))
    assert fingerprint(mixed({"l1.replacement": path}, block=160)) == plain
    others = [
        fingerprint(mixed({key: name}, block=160))
        for key in ("l1.replacement", "l2.replacement")
        for name in ("fifo", "random")
    ]
    assert len({plain, *others}) == 5


def test_fifo_evicts_a_line_however_often_it_hit():
    def hits(policy):
        """Four ways, so the line at 0 is the oldest when a fifth comes."""
        loads = [
            op(f"LDG.E R8, [R2.64+{128 * n:#x}]", stall=2, wait="1", write=1) for n in (0, 1, 2, 3, 0, 4, 0)
        ]
        gpu = policy_gpu({"l1.replacement": policy, "l1.size_bytes": 8192 + 512})
        return count(timed([*lane_addresses(0), *loads], gpu), "l1.sector_hits")

    assert (hits("lru"), hits("fifo")) == (2, 1)


def test_a_scheduler_sees_every_warp_issue_and_access(tmp_path):
    body = """
        births, deaths, loads, lines, blocks, pcs = (Event("") for _ in range(6))
        def started(self, warp):
            self.births.count()
            self.blocks.count(warp.block * (warp.rank == 3))
        def finished(self, warp):
            self.deaths.count()
        def issued(self, warp):
            self.loads.count(warp.is_load)
        def accessed(self, access):
            self.lines.count(access.warp % 4 < 4 and not access.is_write)
            self.pcs.count(access.pc // 16 * access.is_write)
    """
    profile = mixed({"sm.warp_policy": write_policy(tmp_path, "sm.warp_policy", body)})
    totals = {
        name: count(profile, f"sm.warp_policy.{name}") for name in ("births", "deaths", "blocks", "lines")
    }
    assert totals == {
        "births": WARPS,
        "deaths": WARPS,
        "blocks": sum(range(6)),
        "lines": WARPS * LOADS * LINES,
    }
    assert counts_by_pc(profile, "sm.warp_policy.loads") == dict.fromkeys(pcs_of(profile, "LDG"), WARPS)
    (store,) = pcs_of(profile, "STG")
    assert counts_by_pc(profile, "sm.warp_policy.pcs") == {store: store // 16 * WARPS * LINES}
    assert profile.cycles == mixed({}).cycles  # it left the choices to the default


@pytest.mark.parametrize(("level", "misses"), [("l1", "l1.sector_misses"), ("l2", "dram.reads")])
def test_a_bypassed_line_is_not_kept(tmp_path, level, misses):
    path = write_policy(
        tmp_path, "l1.replacement", "pc = 0\ndef bypass(self, access):\n    return access.pc == self.pc"
    )
    strong = ".STRONG.GPU" * (level == "l2")
    lines = [*lane_addresses(0), *[op(f"LDG.E{strong} R8, [R2.64]", stall=2, wait="1", write=1)] * 3]
    first, second, _ = pcs_of(timed(lines, policy_gpu({})), "LDG").tolist()
    for pc, expected in ((first, 2), (second, 1)):
        gpu = policy_gpu({f"{level}.replacement": path, f"policy.{level}.replacement.pc": pc})
        assert count(timed(lines, gpu), misses) == expected


@pytest.mark.parametrize("level", ["l1", "l2"])
def test_a_prefetch_costs_its_traffic_and_spares_the_wait(tmp_path, level):
    body = "def accessed(self, access):\n    self.prefetch(access.address + 128, 0 if access.hit else 0b11)"
    loads = [op(f"LDG.E R8, [R2.64+{offset:#x}]", stall=2, wait="1", write=1) for offset in (0, 128)]
    key, lines = f"{level}.prefetcher", [*lane_addresses(0), *loads]
    plain, ahead = (
        timed(lines, gpu) for gpu in (policy_gpu({}), policy_gpu({key: write_policy(tmp_path, key, body)}))
    )
    assert (count(plain, "dram.reads"), count(ahead, "dram.reads")) == (2, 3)
    assert (count(ahead, f"{key}.prefetched"), count(ahead, f"{key}.useful")) == (2, 1)
    gpu = policy_gpu({})
    assert plain.cycles - ahead.cycles > gpu.dram.latency_ns * gpu.clock_mhz / 1000


def test_a_dispatcher_chooses_the_order_the_sm_and_the_moment(tmp_path):
    body = """
        ended = Event("")
        def __init__(self):
            self.ended_last = 6
        def order(self, launch, number):
            return launch.blocks - 1 - number
        def pick(self, launch, block, sms):
            return None if sms[1].resident or not sms[1].room else sms[1]
        def finished(self, block, sm):
            assert sm.number == 1 and block.index == self.ended_last - 1
            self.ended_last = block.index
            self.ended.count()
    """
    profile = mixed({"launch.dispatcher": write_policy(tmp_path, "launch.dispatcher", body)})
    assert count(profile, "launch.dispatcher.ended") == 6
    assert profile.timeline["occupancy_pct"].max() == pytest.approx(100 * 8 / (2 * 64))


def test_a_stride_camps_on_one_channel_unless_the_mapping_hashes():
    lines = [*lane_addresses(4096), *(op(f"LDG.E R8, [R2.64+{n << 17:#x}]") for n in range(16))]
    narrow = {"dram.channels": 4, "dram.bus_bits": 32, "launch.overhead_cycles": 0}
    linear, hashed = (
        timed(lines, policy_gpu(narrow | {"dram.mapping": each}), words=1 << 19)
        for each in ("linear", "hashed")
    )
    gpu = policy_gpu(narrow)
    one_channel_ns = 16 * 32 * gpu.dram.burst_bytes / (gpu.dram.peak_bytes_per_ns / 4)
    assert hashed.cycles < 0.7 * one_channel_ns * gpu.clock_mhz / 1000 < 0.7 * linear.cycles


def test_all_kinds_together_do_not_depend_on_the_quantum():
    assert fingerprint(mixed(EVERY_KIND)) == fingerprint(mixed(EVERY_KIND, quantum_cycles=7))


def test_uncompiled_policies_give_the_same_numbers():
    code = "import generated_kernels as g, policy_files as p; "
    code += f"print(g.fingerprint(p.mixed({EVERY_KIND}, grid=3, block=64)))"
    environment = os.environ | {"NUMBA_DISABLE_JIT": "1", "PYTHONPATH": str(REPOSITORY / "tests/support")}
    done = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, text=True)
    assert done.stdout == fingerprint(mixed(EVERY_KIND, grid=3, block=64)) + "\n", done.stderr


def test_only_the_state_of_l2_lasts_from_one_launch_to_the_next(tmp_path):
    body = """
        firsts = Event("")
        def __init__(self):
            self.is_first = True
        def touched(self, access):
            self.firsts.count(self.is_first)
            self.is_first = False
    """
    path = write_policy(tmp_path, "l1.replacement", body)
    trace = trace_of("\n".join([*MIXED, op("EXIT")]), np.zeros(1 << 16, np.uint32), grid=4, block=32)
    launches = simulate([trace] * 4, policy_gpu({"l1.replacement": path, "l2.replacement": path}), Settings())
    assert [count(each, "l1.replacement.firsts") for each in launches] == [2] * 4  # one for each SM
    assert [count(each, "l2.replacement.firsts") for each in launches] == [2, 0, 0, 0]
    assert not any(each.reused_from for each in launches)


def test_a_launch_that_would_be_sampled_runs_whole_with_a_plug_in():
    plain, steered = (
        timed([op("NOP")] * 50, policy_gpu({"sm_count": 16} | policy), grid=2000, budget_steps=5000)
        for policy in ({}, {"l2.replacement": "fifo"})
    )
    assert plain.coverage.extrapolated and not steered.coverage.extrapolated
