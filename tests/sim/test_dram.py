"""One channel of DRAM against the closed forms of its timings."""

import numpy as np
import pytest
from timed import count, op, small_gpu, timed

from cyclestack.base.jit import Grid, Storage, Table, connect, entry_point, zeros
from cyclestack.sim.clocking.units import NEVER, TICKS
from cyclestack.sim.engine.plugging import plugs_for
from cyclestack.sim.engine.simulation import Portion, counter_layout
from cyclestack.sim.ledger.event_log import EventLog
from cyclestack.sim.memory.channels import Dram, set_up_dram
from cyclestack.sim.memory.contents import L2Contents
from cyclestack.sim.memory.crossbar import Packet
from cyclestack.sim.memory.dram import catch_up_all, enqueue, transfer_of

# A cycle is a nanosecond, and a line takes two of the bus.
ACTIVATE, PRECHARGE, MIN_OPEN, INTERVAL, TURNAROUND, LATENCY, LINE = 14, 12, 34, 5, 20, 100, 2
BANKS, ROW_LINES, REFRESH = 16, 8, 100_000
CHANNEL = {
    "clock_mhz": 1000,
    "l2__miss_l2_cycles": 0,
    "dram__channels": 1,
    "dram__clock_mhz": 1000,
    "dram__efficiency": 1,
    "dram__write_efficiency": 1,
    "dram__latency_ns": LATENCY,
    "dram__activate_ns": ACTIVATE,
    "dram__precharge_ns": PRECHARGE,
    "dram__min_open_ns": MIN_OPEN,
    "dram__activate_interval_ns": INTERVAL,
    "dram__turnaround_ns": TURNAROUND,
    "dram__refresh_interval_ns": REFRESH,
    "dram__banks": BANKS,
    "dram__mapping": "linear",
}


@entry_point
def serve(drams: Table[Dram], packets: Table[Packet], requests: Grid[int]):
    """Each row is a cycle, a line and whether it writes. The last becomes the tick at which it is done."""
    dram, packet = drams[0], packets[0]
    for i in range(len(requests)):
        packet.cycle = requests[i, 0]
        requests[i, 2] = enqueue(dram, packet, requests[i, 1], 0b1111, requests[i, 2])[0]
    catch_up_all(dram, NEVER)
    for i in range(len(requests)):
        requests[i, 2] = transfer_of(dram, requests[i, 2]).ready_ticks


def latencies(requests, **changes):
    """A request is a cycle, a bank, a row, and perhaps 1 for a write."""
    gpu, storage, drams, log = small_gpu(**CHANNEL | changes), Storage(), zeros(Dram), zeros(EventLog)
    plugs = plugs_for(gpu, counter_layout(gpu, Portion(1)).instances, L2Contents(gpu))
    set_up_dram(drams[0], gpu, 1.0, plugs.records, storage)
    storage.allocate(drams[0].transfers, len(requests) + 1)  # no L2 gives them back
    connect(drams[0].events, log)
    rows = np.array(
        [(cycle, (row * BANKS + bank) * ROW_LINES, sum(more)) for cycle, bank, row, *more in requests]
    )
    serve(drams, zeros(Packet), rows)
    return (rows[:, 2] / TICKS - rows[:, 0]).tolist()


def test_a_lone_read_costs_what_the_state_of_its_bank_does():
    closed, hit, conflict, refreshed = latencies([(0, 0, 0), (500, 0, 0), (1000, 0, 1), (REFRESH, 0, 1)])
    assert (closed, hit, conflict, refreshed) == (LATENCY, LATENCY - ACTIVATE, LATENCY + PRECHARGE, LATENCY)


def test_a_refresh_stops_the_channel_for_what_efficiency_leaves_out():
    pause = REFRESH // 100
    arrivals = [REFRESH - 500, REFRESH + 100, 3 * REFRESH + pause]
    before, during, after = latencies([(cycle, 0, 0) for cycle in arrivals], dram__efficiency=0.99)
    assert (before, during, after) == (LATENCY, LATENCY - ACTIVATE + pause - 100, LATENCY)


@pytest.mark.parametrize(
    ("requests", "gap"),
    [
        ([(0, 0, 0)] * 40, LINE),
        ([(0, 0, row) for row in range(40)], MIN_OPEN + PRECHARGE),
        ([(0, n % BANKS, n // BANKS) for n in range(40)], INTERVAL),
    ],
    ids=["one row: the bus", "one bank: its row cycle", "all banks: the rate of activations"],
)
@pytest.mark.parametrize("scheduler", ["fr-fcfs", "fcfs"])
def test_what_bounds_a_stream(requests, gap, scheduler):
    assert latencies(requests, dram__scheduler=scheduler) == [LATENCY + n * gap for n in range(40)]


def test_fr_fcfs_gathers_the_hits_of_a_row_as_far_as_its_queue_reaches():
    in_turn, cycle = [(0, 0, n % 2) for n in range(8)], MIN_OPEN + PRECHARGE
    gathered = [LATENCY + n % 2 * cycle + n // 2 * LINE for n in range(8)]
    as_they_came = [LATENCY + n * cycle for n in range(8)]
    assert latencies(in_turn) == gathered
    assert latencies(in_turn, dram__scheduler="fcfs") == as_they_came
    assert latencies(in_turn, dram__queue_entries=1) == as_they_came


def test_a_pick_cannot_see_a_later_request_but_a_queued_one_is_overtaken():
    first, conflicting, late_hit = (0, 0, 0), (0, 0, 1), (1, 0, 0)
    assert latencies([first, conflicting, late_hit])[1] == LATENCY + MIN_OPEN + PRECHARGE
    *_, overtaken, overtaking = latencies([*[first] * 30, conflicting, late_hit])
    assert overtaking + 1 == LATENCY + 30 * LINE
    assert overtaken == LATENCY + 31 * LINE + PRECHARGE + ACTIVATE


def test_batches_spare_the_bus_its_turns():
    mixed = [(0, 0, 0, n % 2) for n in range(20)]
    assert max(latencies(mixed, dram__scheduler="fcfs")) == LATENCY + 19 * (LINE + TURNAROUND / 2)
    assert max(latencies(mixed)) == LATENCY + 19 * LINE + TURNAROUND / 2


def gathering(**changes):
    """Sixteen warps read a line from each of many rows, so the rows of each bank come in turns."""
    loads = [op(f"LDG.E R8, [R2.64+{0x4000 * n:#x}]") for n in range(16)]
    setup = [op("S2R R0, SR_TID.X", stall=2, write=0), op("MOV R4, 0x4", stall=5)]
    lines = [*setup, op("IMAD.WIDE R2, R0, R4, c[0x0][0x160]", stall=5, wait="0"), *loads]
    return timed(lines, small_gpu(**CHANNEL | {"dram__bus_bits": 32} | changes), words=1 << 17, block=512)


def test_a_kernel_gains_from_the_scheduler():
    reordered, in_order = gathering(), gathering(dram__scheduler="fcfs")
    assert count(reordered, "dram.reads") == count(in_order, "dram.reads") == 16 * 16 * 4
    assert count(reordered, "dram.activates") < count(in_order, "dram.activates")
    assert reordered.cycles < in_order.cycles
