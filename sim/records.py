"""The engine's state. Numba passes a record as one pointer, so its functions stay small.

Arrays have fixed capacities and run-time counts; pages that nothing touches cost no memory.
"""

from typing import Any

import numpy as np

from cyclestack.isa.program import SCOREBOARDS
from cyclestack.models.gpu import (
    LINE_BYTES,
    MAX_BLOCKS_PER_SM,
    MAX_FETCH_BYTES,
    MAX_L1_BYTES,
    MAX_L2_BYTES,
    MAX_PENDING_LINES,
    MAX_QUEUE_ENTRIES,
    MAX_RETURN_QUEUES,
    MAX_SCHEDULERS,
    MAX_SLICES,
    MAX_SMS,
    MAX_WARPS_PER_SCHEDULER,
)
from cyclestack.sim.causes import REASONS
from cyclestack.sim.events import EVENTS, OCCURRENCE
from cyclestack.traces.coalescing import MAX_LINES
from cyclestack.traces.jit import record

NEVER = 1 << 60
NONE = -1
UNIT = 720720  # of a cycle in the stacks; it divides by every warp count up to 16
TICKS = 1024  # of a cycle, for servers whose rate is not a whole number of cycles

# Each round of blocks starts so many SMs on. Silicon does not repeat one order either: if it did, an SM
# would get blocks of one column of the grid, and hit in L1 far more than is measured.
ROUND_ROTATION = 5

MAX_INSTRUCTIONS = 1 << 17
MAX_QUANTUM_CYCLES = 256
MAX_WARPS = MAX_SCHEDULERS * MAX_WARPS_PER_SCHEDULER
MAX_WARPS_PER_BLOCK = 32
QUEUE_SLOTS = 2 * MAX_QUEUE_ENTRIES
MAX_OPS = MAX_PENDING_LINES + MAX_SCHEDULERS * QUEUE_SLOTS + 2
MAX_WAITING_BLOCKS = 4096
MAX_STREAMS = MAX_SMS * MAX_BLOCKS_PER_SM + MAX_WAITING_BLOCKS
MAX_MAIL = 12 * MAX_QUANTUM_CYCLES  # per SM and quantum
RETURN_SLOTS = 2 * MAX_PENDING_LINES  # a slow entry keeps the later ones from being reused
QUEUE_LINE_SLOTS = 2 * QUEUE_SLOTS * MAX_LINES  # also for the op that has left the queue
NAMED_BARRIERS = 16
RELEASE_HISTORY = 16
# After the six ordinary scoreboards come Hopper's gsb0, and one that stands for the block's barrier.
WARPGROUP_SCOREBOARD, BARRIER_SCOREBOARD, ALL_SCOREBOARDS = range(SCOREBOARDS, SCOREBOARDS + 3)
UNIT_SLOTS = 16
STACK_SLOTS = 1 << 20
LOG_ROWS = 1 << 23
SPAN_ROWS = 1 << 23


def _ints(names: str) -> list[tuple[str, Any]]:
    return [(name, np.int64) for name in names.split()]


def _table(name: str, *shape: int) -> tuple[str, Any, tuple[int, ...]]:
    return (name, np.int64, shape)


# The numbers of a Gpu as the engine uses them; see `hardware.py`.
HARDWARE = record(
    *_ints("""sms schedulers warp_policy blocks_per_sm warps_per_block ideal
        private_lines queue_line_mask block_latency setup_ticks block_interval_ticks warp_interval_ticks
        read_window bank_words branch_cycles refetch_cycles switch_cycles barrier_cycles exit_cycles
        l0_lines constant_lines fetch_lines fetch_latency prefetch_lines instruction_miss constant_miss
        queue_entries global_queue_entries queue_interval lsu_interval wavefront_ticks
        shared_latency l1_latency write_back_ticks pending_lines pending_stores request_ticks reply_ticks
        return_queues port_queue store_merge
        partitions slices_per_partition slice_ticks packet_ticks l2_latency l2_spread far_latency atomic_ticks
        channels dram_latency dram_read_ticks dram_write_ticks turnaround_ticks burst_sectors
        loaded_latency_ticks write_queue_ticks""")
)

# A static instruction; see `decode.py`.
STATIC = record(
    *_ints("""action pipe stall_cycles yields wait_mask write_barrier read_barrier scoreboard_reason
        unit other_unit unit_cycles unit_slack unit_shared throttle latency dispatch_ticks
        queue most_lines loaded_words constant_line bypasses_l1 counted_barrier count barrier_id
        fetched_by_others contention_ticks"""),
    _table("bank_reads", 2, 2),  # [whether the reuse cache is warm][bank]
)

# A dynamic instruction that a wait may be charged to. While its memory operation `op` is under
# way, its signature is not final.
BLAME = record(*_ints("instruction signature op"))

# A wait over [start, end) that is worth `amount` UNITs and has not been posted to the stacks yet.
DEBT = record(*_ints("state start end amount"))

SCOREBOARD = record(
    *_ints("raised resolved release reason"),
    ("blame", BLAME),  # the producer that releases it last
)

WARP = record(
    *_ints("""slot scheduler instance block rank phase born last_issue running salt
        stream step instruction signature raised_mask awaited_mask
        stall_end hold_end hold_reason switch_end branch_end fetch_end constant_end
        fetch_line ops_under_way drain_end barrier_id
        shown_instruction reason since idle_mark share_since share_mark debt_count"""),
    ("previous", BLAME),
    ("last_op", BLAME),
    ("debts", DEBT, (3,)),
    ("scoreboards", SCOREBOARD, (ALL_SCOREBOARDS,)),
    _table("releases", ALL_SCOREBOARDS, RELEASE_HISTORY),  # after each of the latest resolutions, for DEPBAR
)

# An instruction on its way through the load-store unit. It has the fields of a BLAME too.
OP = record(
    *_ints("""warp instruction signature op due wavefronts shared_wavefronts lines first_line
        lines_awaited arrives debt_count"""),
    ("debts", DEBT, (8,)),
)

FETCH_LINE = record(*_ints("tag ready"))

SCHEDULER = record(
    *_ints("""instance next_cycle warp_count spare_warps last_warp accounted idle_cycles share
        share_step share_remainder has_throttled
        dispatch_free dispatch_debt queue_head queue_tail global_queued queue_free lines_tail"""),
    _table("warps", MAX_WARPS_PER_SCHEDULER),  # slots, oldest first
    _table("unit_free", UNIT_SLOTS),
    _table("unit_accepts", UNIT_SLOTS),
    _table("bank_free", 2),
    _table("queue", QUEUE_SLOTS),
    ("l0", FETCH_LINE, (MAX_FETCH_BYTES // LINE_BYTES,)),
    _table("queue_lines", QUEUE_LINE_SLOTS),
)

BLOCK = record(
    *_ints("stream live_warps running_warps waiting_warps"),
    _table("warps", MAX_WARPS_PER_BLOCK),  # their slots
    _table("arrived", NAMED_BARRIERS),
)

# Where a cache lies in the array of all WAYs.
CACHE = record(*_ints("first_way sets ways replacement looked_at evictions"))
# In L2, `ready` is a tick, and `written` counts each sector's words while it is only partly written.
# In L1, `ready` is 1 + the RETURN that fills the line; `dirty` sectors wait to be sent until `written`.
WAY = record(*_ints("valid dirty ready written"))

# A line that a load awaits; see `returns.py`.
RETURN = record(*_ints("op reply_at due sectors missed_l2 behind previous returned"))

LSU = record(
    *_ints("""next_cycle op line packets front_free turn data_free_ticks request_free_ticks reply_free_ticks
        returns_head returns_timed returns_tail returns_pending heap_size
        stores_sent last_ack free_op_count"""),
    ("l1", CACHE),
    _table("free_ops", MAX_OPS),
    _table("store_acks", MAX_PENDING_LINES),
    _table("queue_tails", MAX_RETURN_QUEUES),
    _table("heap", MAX_PENDING_LINES + 1),
    ("returns", RETURN, (RETURN_SLOTS,)),
)

# From an SM to the memory system or the dispatcher.
MAIL = record(*_ints("cycle kind sm slot line sectors instruction"))
READ, WRITE, MERGED_WRITE, UPDATE, FETCH_AND_UPDATE, FLUSH, BLOCK_DONE, ROOM, REFILL = range(9)

ARRIVAL = record(*_ints("cycle stream"))

SM = record(
    *_ints("""index now counted_mask spare_blocks next_scheduler seats_reserved
        arrivals_head arrivals_tail launch_free_ticks mail_count"""),
    _table("unit_free", UNIT_SLOTS),
    _table("seats", MAX_BLOCKS_PER_SM),  # for each block to come, the scheduler of its first warp
    _table("wake", MAX_WARPS),
    ("arrivals", ARRIVAL, (MAX_BLOCKS_PER_SM,)),
    ("blocks", BLOCK, (MAX_BLOCKS_PER_SM,)),
    ("lsu", LSU),
    ("warps", WARP, (MAX_WARPS,)),
    ("schedulers", SCHEDULER, (MAX_SCHEDULERS,)),
    ("constants", FETCH_LINE, (MAX_FETCH_BYTES // LINE_BYTES,)),
    ("fetched", FETCH_LINE, (MAX_FETCH_BYTES // LINE_BYTES,)),
    ("mail", MAIL, (MAX_MAIL,)),
    ("ops", OP, (MAX_OPS,)),
)

# The steps of one warp and of one block in the pool; see `pool.py`. The last three are masks of lanes.
WARP_STREAM = record(*_ints("head tail last_step ended seen exited group"))
STREAM = record(
    *_ints("block slice finished refill_asked"),
    ("warps", WARP_STREAM, (MAX_WARPS_PER_BLOCK,)),
)

FEED = record(
    *_ints("free_page fresh_page free_pages free_stream_count fresh_stream"),
    _table("free_streams", MAX_STREAMS),
    ("streams", STREAM, (MAX_STREAMS,)),
)

DISPATCHER = record(
    *_ints("cursor blocks dispatched completed free_ticks waiting_tail last_exit refill_stream"),
    _table("waiting", MAX_WAITING_BLOCKS),  # streams of the blocks that come next
)

MEMORY = record(
    ("l2", CACHE, (2,)),
    _table("slice_free_ticks", MAX_SLICES),
    _table("channel_free_ticks", MAX_SLICES),
    _table("channel_writing", MAX_SLICES),
    _table("channel_load", MAX_SLICES),  # the share of recent time that it was busy
)

STACK_ENTRY = record(*_ints("key amount"))

# One interval of one warp. A SHOWN span has the waiting instruction and its stall reason in `cause`.
# A CHARGED span has the instruction that the stacks charge, its state in `cause`, and its final signature.
SPAN = record(*_ints("kind scheduler warp start end instruction cause signature"))
SHOWN, CHARGED = range(2)

# Where the blocks of a sampled launch are kept from sharing lines; see `sharing.py`.
NOWHERE, IN_L2, IN_L1_AND_L2 = range(3)

MACHINE = record(
    ("hardware", HARDWARE),
    *_ints("instructions issued mail_count log_count span_count records_spans stack_count"),
    _table("first_counters", len(EVENTS)),
    _table("mail_starts", MAX_QUANTUM_CYCLES + 1),
    ("dispatcher", DISPATCHER),
    ("memory", MEMORY),
    ("feed", FEED),
    _table("tags", (MAX_L2_BYTES + MAX_SMS * MAX_L1_BYTES) // LINE_BYTES + (MAX_SMS + 2) * 64),
    ("code", STATIC, (MAX_INSTRUCTIONS,)),
    _table("tallies", MAX_INSTRUCTIONS, len(EVENTS)),
    _table("warp_states", MAX_INSTRUCTIONS, len(REASONS), 2),  # all cycles, and those with no issue
    _table("stack_slots", STACK_SLOTS),  # a hash table of 1 + index into `stacks`
    ("stacks", STACK_ENTRY, (STACK_SLOTS,)),
    ("mail", MAIL, (MAX_SMS * MAX_MAIL,)),
    ("log", OCCURRENCE, (LOG_ROWS,)),
    ("spans", SPAN, (SPAN_ROWS,)),
)
