"""The engine's state. Numba passes a record as one pointer, so its functions stay small.

Arrays have fixed capacities and run-time counts; pages that nothing touches cost no memory. The records that
there are thousands of keep small numbers in narrow fields, since fetching them is much of the run time.
"""

from typing import Any

import numpy as np

from cyclestack.isa.program import SCOREBOARDS
from cyclestack.isa.sizes import LINE_BYTES
from cyclestack.models.gpu import (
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
from cyclestack.traces.intrinsics import HOST_LINE_BYTES
from cyclestack.traces.jit import INT8, INT16, INT32, record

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
QUEUE_LINE_SLOTS = 2 * QUEUE_SLOTS * MAX_LINES  # also for the op that has left the queue
NAMED_BARRIERS = 16
RELEASE_HISTORY = 16
# After the six ordinary scoreboards come Hopper's gsb0, and one that stands for the block's barrier.
WARPGROUP_SCOREBOARD, BARRIER_SCOREBOARD, ALL_SCOREBOARDS = range(SCOREBOARDS, SCOREBOARDS + 3)
UNIT_SLOTS = 16
MAX_GATES = 2 * UNIT_SLOTS
FRONTIER_SLOTS = 1 << 16
STACK_SLOTS = 1 << 20
LOG_ROWS = 1 << 23
SPAN_ROWS = 1 << 23


def _ints(names: str, dtype: type = np.int64) -> list[tuple[str, Any]]:
    return [(name, dtype) for name in names.split()]


def _in_whole_lines(*fields: tuple[Any, ...]) -> np.dtype[Any]:
    """Pad a record, so that in an array each one starts a line of the host's cache."""
    padding = -record(*fields).itemsize % HOST_LINE_BYTES
    return record(*fields, ("padding", np.uint8, (padding,))) if padding else record(*fields)


def _table(name: str, *shape: int, dtype: type = np.int64) -> tuple[str, Any, tuple[int, ...]]:
    return (name, dtype, shape)


# The numbers of a Gpu as the engine uses them; see `machine.py`.
HARDWARE = record(
    *_ints("""sms schedulers warp_policy blocks_per_sm warps_per_block ideal
        gates counted_scoreboards timed_ticks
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
STATIC = _in_whole_lines(
    *_ints("throttle"),
    *_ints("unit_cycles unit_slack latency dispatch_ticks constant_line count", INT32),
    *_ints("wait_mask most_lines stall_cycles loaded_words", INT16),
    *_ints(
        "action pipe yields write_barrier read_barrier counted_barrier scoreboard_reason barrier_id", INT8
    ),
    *_ints("gate unit other_unit unit_shared queue bypasses_l1", INT8),
    _table("bank_reads", 2, 2, dtype=INT16),  # [whether the reuse cache is warm][bank]
)

# The same instruction in a sampled launch; see `sharing.py`.
SHARED = record(
    *_ints("fetched_ticks pack_warps sharers_ticks"), _table("in_step_ticks", 2), _table("pack_blocks", 2)
)

# A dynamic instruction that a wait may be charged to. While its memory operation `op` is under
# way, its signature is not final.
BLAME = record(*_ints("instruction", INT32), *_ints("signature op", INT16))

# A wait that is worth `amount` UNITs and has not been posted to the stacks yet.
DEBT = record(*_ints("amount start"), *_ints("cycles state", INT32))

SCOREBOARD = record(
    *_ints("release raised"),
    *_ints("unresolved reason", INT32),
    ("blame", BLAME),  # the producer that releases it last
)

# What can keep the ready warps at a gate from issuing; see `gates.py`.
OPEN, DISPATCH_BUSY, OWN_THROTTLE, MIO_FULL = OBSTACLES = range(4)

# A warp has a `slot` in its SM and a `position` in its scheduler, whose masks have a bit for each position.
WARP = _in_whole_lines(
    *_ints("""head step bit since idle_mark share_since share_mark
        hold_end switch_end branch_end fetch_end constant_end drain_end salt"""),
    *_ints("instruction shown_instruction fetch_line stream instance", INT32),
    *_ints(
        """slot scheduler position block rank phase signature raised_mask awaited_mask
        hold_reason ops_under_way barrier_id reason owes_fetch""",
        INT16,
    ),
    ("previous", BLAME),
    ("last_op", BLAME),
    *_ints("born"),
    *_ints("block_serial accesses", INT32),
    _table("gate_marks", len(OBSTACLES), 2),
    ("scoreboards", SCOREBOARD, (ALL_SCOREBOARDS,)),
)

# An instruction on its way through the load-store unit. It has the fields of a BLAME too.
OP = _in_whole_lines(
    *_ints("due"),
    *_ints("instruction first_line access", INT32),
    *_ints(
        "signature op warp action wavefronts shared_wavefronts lines lines_awaited debt_count expected",
        INT16,
    ),
    ("debts", DEBT, (8,)),
)

FETCH_LINE = record(*_ints("tag ready"))
QUEUED_LINE = record(*_ints("word l1_set"))

# `cycles` has, for each obstacle, all the cycles in which it stood and those of them with no issue.
GATE = record(*_ints("warps obstacle since idle_mark"), _table("cycles", len(OBSTACLES), 2))

SCHEDULER = _in_whole_lines(
    *_ints("""number instance next_wake positions resident warp_count spare_warps oldest_warp
        accounted idle_cycles share share_step share_remainder
        last_warp running expected used_gates met_busy_pipe met_full_queue awaits_queue
        dispatch_free dispatch_debt queue_head queue_tail global_queued lines_head lines_tail"""),
    _table("wake", MAX_WARPS_PER_SCHEDULER),  # when each warp next looks at what it waits for
    _table("stall_end", MAX_WARPS_PER_SCHEDULER),
    _table("order", MAX_WARPS_PER_SCHEDULER),  # of the warps that can issue, the lowest does
    _table("bank_free", 2),
    _table("unit_free", UNIT_SLOTS),
    _table("unit_accepts", UNIT_SLOTS),
    _table("queue", QUEUE_SLOTS, dtype=INT16),
    ("gates", GATE, (MAX_GATES,)),
    ("l0", FETCH_LINE, (MAX_FETCH_BYTES // LINE_BYTES,)),
    ("queue_lines", QUEUED_LINE, (QUEUE_LINE_SLOTS,)),
)

BLOCK = record(
    *_ints("stream live_warps running_warps waiting_warps"),
    _table("warps", MAX_WARPS_PER_BLOCK, dtype=INT16),  # their slots
    _table("arrived", NAMED_BARRIERS, dtype=INT16),
)

# Where a cache lies in the array of all WAYs.
CACHE = record(*_ints("first_way sets ways replacement evictions"))
# `pending` sectors are on their way. In L2 they come by the tick `ready`, and `written` counts each sector's
# words while it is only partly written. In L1, `ready` is the ticket of the RETURN that brings the last of
# them, and `dirty` sectors wait until the cycle `written` to be sent. `updaters` is a mask of blocks.
WAY = record(*_ints("ready written updaters"), *_ints("valid dirty", INT16), *_ints("pending", INT32))

# A line that a load awaits; see `returns.py`.
RETURN = record(
    *_ints("ticket reply_at earliest due behind following"),
    *_ints("op queue sectors missed_l2", INT16),
)

LSU = _in_whole_lines(
    ("returns", RETURN, (MAX_PENDING_LINES,)),
    *_ints("""next_cycle op line packets front_free turn
        data_free_ticks request_free_ticks reply_free_ticks
        tickets returns_pending untimed_count stores_sent last_ack free_op_count"""),
    ("l1", CACHE),
    _table("head_due", MAX_SCHEDULERS),  # when each scheduler's queue can next give an op
    _table("queue_free", MAX_SCHEDULERS),
    _table("tournament", 2 * MAX_RETURN_QUEUES),
    _table("queue_heads", MAX_RETURN_QUEUES),
    _table("queue_tails", MAX_RETURN_QUEUES),
    _table("queue_due", MAX_RETURN_QUEUES),  # when the last timed entry of each is
    _table("queue_untimed", MAX_RETURN_QUEUES, dtype=INT16),
    _table("free_ops", MAX_OPS, dtype=INT16),
    _table("store_acks", MAX_PENDING_LINES),
    _table("free_returns", MAX_PENDING_LINES, dtype=INT16),
    _table("untimed", MAX_PENDING_LINES),
)

# From an SM to the memory system or the dispatcher.
MAIL = record(*_ints("cycle slot line sectors access block"), *_ints("kind sm instruction l2_set", INT32))
READ, WRITE, MERGED_WRITE, UPDATE, FETCH_AND_UPDATE, FLUSH, BLOCK_DONE, ROOM, REFILL = range(9)

ARRIVAL = record(*_ints("cycle stream"))

SM = _in_whole_lines(
    ("warps", WARP, (MAX_WARPS,)),
    ("schedulers", SCHEDULER, (MAX_SCHEDULERS,)),
    ("ops", OP, (MAX_OPS,)),
    ("mail", MAIL, (MAX_MAIL,)),
    ("lsu", LSU),
    *_ints("""index now next_arrival recent_issues spare_blocks next_scheduler seats_reserved
        arrivals_head arrivals_tail launch_free_ticks mail_count"""),
    _table("next_steps", MAX_SCHEDULERS),  # the next cycle in which each scheduler has anything to do
    _table("unit_free", UNIT_SLOTS),
    _table("seats", MAX_BLOCKS_PER_SM),  # for each block to come, the scheduler of its first warp
    ("arrivals", ARRIVAL, (MAX_BLOCKS_PER_SM,)),
    ("blocks", BLOCK, (MAX_BLOCKS_PER_SM,)),
    ("constants", FETCH_LINE, (MAX_FETCH_BYTES // LINE_BYTES,)),
    ("fetched", FETCH_LINE, (MAX_FETCH_BYTES // LINE_BYTES,)),
    ("fetch_debts", DEBT, (MAX_WARPS,)),  # charged to the instruction awaited, once that has issued
    # When each of a scoreboard's latest resolutions released it, for DEPBAR.
    _table("releases", MAX_WARPS, ALL_SCOREBOARDS, RELEASE_HISTORY),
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
    ("frontier", record(*_ints("key cycle")), (FRONTIER_SLOTS,)),  # see `other_sms.py`
)

STACK_ENTRY = record(*_ints("key amount"))

# One interval of one warp. A SHOWN span has the waiting instruction and its stall reason in `cause`.
# A CHARGED span has the instruction that the stacks charge, its state in `cause`, and its final signature.
SPAN = record(*_ints("kind scheduler warp start end instruction cause signature"))
SHOWN, CHARGED = range(2)

# Where the blocks of a sampled launch are kept from sharing lines; see `sharing.py`.
NOWHERE, IN_L2, IN_L1_AND_L2 = range(3)

_ROW = MAX_INSTRUCTIONS + 40  # rows that were a power of two apart would meet in the host's cache
MACHINE = record(
    ("code", STATIC, (MAX_INSTRUCTIONS,)),
    ("gates", STATIC, (MAX_GATES,)),  # an instruction that passes through each
    _table("tags", (MAX_L2_BYTES + MAX_SMS * MAX_L1_BYTES) // LINE_BYTES + (MAX_SMS + 2) * 64),
    ("hardware", HARDWARE),
    *_ints("instructions issued mail_count log_count early_count span_count records_spans stack_count"),
    ("debt", DEBT),  # the one being charged
    _table("first_counters", len(EVENTS)),
    _table("mail_starts", MAX_QUANTUM_CYCLES + 1),
    ("dispatcher", DISPATCHER),
    ("memory", MEMORY),
    ("feed", FEED),
    ("shared", SHARED, (MAX_INSTRUCTIONS,)),
    _table("tallies", len(EVENTS), _ROW),
    _table("warp_states", len(REASONS), _ROW, 2),  # all cycles, and those with no issue
    _table("stack_slots", STACK_SLOTS, dtype=INT32),  # a hash table of 1 + index into `stacks`
    ("stacks", STACK_ENTRY, (STACK_SLOTS,)),
    ("mail", MAIL, (MAX_SMS * MAX_MAIL,)),
    ("log", OCCURRENCE, (LOG_ROWS,)),
    ("early", OCCURRENCE, (LOG_ROWS,)),  # events that are known before their cycle
    ("spans", SPAN, (SPAN_ROWS,)),
)
