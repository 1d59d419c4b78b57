"""The engine's state. Numba passes a record as one pointer, so its functions stay small.

Arrays have fixed capacities and run-time counts; pages that nothing touches cost no memory. The records that
there are thousands of keep small numbers in narrow fields, since fetching them is much of the run time.
"""

from typing import Any

import numpy as np

from cyclestack.isa.opcode_classes import Pipe
from cyclestack.isa.program import SCOREBOARDS
from cyclestack.isa.sizes import LINE_BYTES
from cyclestack.models.gpu import (
    MAX_BLOCKS_PER_SM,
    MAX_FETCH_BYTES,
    MAX_L1_BYTES,
    MAX_PENDING_LINES,
    MAX_QUEUE_ENTRIES,
    MAX_RETURN_QUEUES,
    MAX_SCHEDULERS,
    MAX_SLICES,
    MAX_SMS,
    MAX_WARPS_PER_SCHEDULER,
)
from cyclestack.sim.causes import REASONS, STATES
from cyclestack.sim.events import EVENTS, OCCURRENCE
from cyclestack.traces.coalescing import MAX_LINES
from cyclestack.traces.intrinsics import HOST_LINE_BYTES, HOST_PAGE_BYTES
from cyclestack.traces.jit import INT8, INT16, INT32, UINT32, record

NEVER = 1 << 60
NONE = -1
UNIT = 720720  # of a cycle in the stacks; it divides by every warp count up to 16
TICKS = 1024  # of a cycle, for servers whose rate is not a whole number of cycles

# Each round of blocks starts so many SMs on. Silicon does not repeat one order either: if it did, an SM
# would get blocks of one column of the grid, and hit in L1 far more than is measured.
ROUND_ROTATION = 5

MAX_INSTRUCTIONS = 1 << 17
MAX_QUANTUM_CYCLES = 256
AGENDA_SLOTS = 64
MAX_WARPS = MAX_SCHEDULERS * MAX_WARPS_PER_SCHEDULER
MAX_WARPS_PER_BLOCK = 32
QUEUE_SLOTS = 2 * MAX_QUEUE_ENTRIES
MAX_OPS = MAX_PENDING_LINES + MAX_SCHEDULERS * QUEUE_SLOTS + 2
MAX_WAITING_BLOCKS = 4096
MAX_STREAMS = MAX_SMS * MAX_BLOCKS_PER_SM + MAX_WAITING_BLOCKS
MAX_MAIL = 12 * MAX_QUANTUM_CYCLES * MAX_SMS  # in a quantum
QUEUE_LINE_SLOTS = 2 * QUEUE_SLOTS * MAX_LINES  # also for the op that has left the queue
NAMED_BARRIERS = 16
RELEASE_HISTORY = 16
# After the six ordinary scoreboards come Hopper's gsb0, and one that stands for the block's barrier.
WARPGROUP_SCOREBOARD, BARRIER_SCOREBOARD, ALL_SCOREBOARDS = range(SCOREBOARDS, SCOREBOARDS + 3)
UNIT_SLOTS = 16
# After the pipes come the queues, which accept NEVER while they are full, and else from cycle 0.
NO_QUEUE_SLOT, GLOBAL_QUEUE_SLOT, MIO_QUEUE_SLOT = range(len(Pipe), UNIT_SLOTS)
GROUP_WAYS = 16
MAX_GATES = UNIT_SLOTS  # a GPU has one for each pipe or queue
FRONTIER_SLOTS = 1 << 16
STACK_SLOTS = 1 << 20
LOG_ROWS = 1 << 23
SPAN_ROWS = 1 << 23
TABLE_ROW = MAX_INSTRUCTIONS + 40  # rows that were a power of two apart would meet in the host's cache


def _ints(names: str, dtype: type = np.int64) -> list[tuple[str, Any]]:
    return [(name, dtype) for name in names.split()]


def _aligned(*fields: tuple[Any, ...] | int) -> np.dtype[Any]:
    """Declare a record in which a number stands for padding up to a multiple of so many bytes."""
    padded: list[tuple[Any, ...]] = []
    for field in fields:
        if not isinstance(field, int):
            padded.append(field)
        elif padding := -record(*padded).itemsize % field:
            padded.append((f"padding_{len(padded)}", np.uint8, (padding,)))
    return record(*padded)


def _in_whole_lines(*fields: tuple[Any, ...] | int) -> np.dtype[Any]:
    """In an array, each such record starts a line of the host's cache."""
    return _aligned(*fields, HOST_LINE_BYTES)


def _table(name: str, *shape: int, dtype: type = np.int64) -> tuple[str, Any, tuple[int, ...]]:
    return (name, dtype, shape)


# The numbers of a Gpu as the engine uses them; see `machine.py`.
HARDWARE = record(
    *_ints("""sms schedulers warp_policy blocks_per_sm warps_per_block ideal
        gates counted_scoreboards timed_ticks quantum_cycles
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

# What can keep the ready warps at a gate from issuing; see `gates.py`.
OPEN, DISPATCH_BUSY, OWN_THROTTLE, MIO_FULL = OBSTACLES = range(4)

# A static instruction; see `decode.py`.
STATIC = _in_whole_lines(
    *_ints("unit_cycles unit_slack latency dispatch_ticks constant_line count", INT32),
    *_ints("wait_mask awaited_mask most_lines stall_cycles signature", INT16),
    _table("bank_reads", 2, 2, dtype=INT16),  # [whether the reuse cache is warm][bank]
    *_ints("action pipe loaded_words keeps_turn write_barrier read_barrier scoreboard_reason", INT8),
    *_ints("barrier_id throttle_event", INT8),
    *_ints("gate unit other_unit unit_shared queue queue_slot bypasses_l1 reads_constant wait_state", INT8),
    _table("obstacle_reasons", len(OBSTACLES), dtype=INT8),
)

# The same instruction in a sampled launch; see `sharing.py`.
SHARED = record(
    *_ints("fetched_ticks pack_warps sharers_ticks"), _table("in_step_ticks", 2), _table("pack_blocks", 2)
)

# A *blame* names the dynamic instruction that a wait is charged to: its index and signature, as in the key of
# a stack. While its memory operation is under way the signature is not final, and the blame is `~op`.
SCOREBOARD = record(
    *_ints("release"),
    *_ints("blame", INT32),  # the producer that releases it last
    *_ints("unresolved reason", INT16),
)

# When each of a scoreboard's latest resolutions released it, for DEPBAR.
RELEASES = record(*_ints("resolved"), _table("cycles", RELEASE_HISTORY))

# For each obstacle, all the cycles in which it stood and those of them with no issue.
OBSTACLE_CYCLES = record(_table("cycles", len(OBSTACLES), 2))

# The phases of a warp, in the order in which it goes through them.
GONE, FETCHING, WAITING, PROBING, READY, EXITING = range(6)

# A warp has a `slot` in its SM and a `position` in its scheduler, whose masks have a bit for each position.
WARP = _in_whole_lines(
    *_ints("head step share_mark hold_end switch_end branch_end fetch_end constant_end drain_end"),
    *_ints("instruction previous blame drain_blame shown fetch_line stream accesses block_serial", INT32),
    *_ints("slot signature raised_mask awaited_mask ops_under_way", INT16),
    *_ints("scheduler position phase gate hold_reason owes_fetch block rank barrier_id return_queue", INT8),
    ("scoreboards", SCOREBOARD, (ALL_SCOREBOARDS,)),
    # From here on, seldom used.
    *_ints("born salt fetch_debt instance shown_since wait_start fetch_wait_start fetch_wait_end"),
)

# An instruction on its way through the load-store unit. `debts` await its final signature, by state.
OP = _in_whole_lines(
    *_ints("due"),
    _table("debts", len(STATES) - 1),
    *_ints("instruction blame access", INT32),
    *_ints("number next_free first_line lines lines_awaited", INT16),
    *_ints("scheduler position return_queue action wavefronts shared_wavefronts expected held_spans", INT8),
)

# In L0, `checked` is the number of fills at which the lines behind this one were last seen to be there too.
FETCH_LINE = record(*_ints("tag ready checked"))
QUEUED_LINE = record(*_ints("word l1_place"))

# With up to 16 warps, what is used of it fits two pages of the host.
SCHEDULER = _aligned(
    *_ints("""number instance positions resident waiting
        accounted idle_cycles share share_step share_remainder oldest_warp spare_warps
        last_warp running used_gates parked_gates throttled dispatch_free dispatch_debt l0_fills
        queue_head queue_tail last_quantum_head global_queued lines_base lines_head lines_tail"""),
    _table("bank_free", 2),
    _table("obstacles", MAX_GATES, dtype=INT8),
    HOST_LINE_BYTES,
    _table("wakes", AGENDA_SLOTS, dtype=UINT32),  # see `agenda.py`
    _table("queue", QUEUE_SLOTS, dtype=INT16),
    _table("unit_free", UNIT_SLOTS),
    _table("unit_accepts", UNIT_SLOTS),
    _table("gate_warps", MAX_GATES),
    _table("stall_end", MAX_WARPS_PER_SCHEDULER),
    _table("order", MAX_WARPS_PER_SCHEDULER),  # of the warps that can issue, the lowest does
    ("gates", OBSTACLE_CYCLES, (MAX_GATES,)),
    ("warps", WARP, (MAX_WARPS_PER_SCHEDULER,)),
    HOST_PAGE_BYTES,
)

BLOCK = record(
    *_ints("stream", INT32),
    *_ints("live_warps running_warps waiting_warps first_scheduler", INT8),
    _table("positions", MAX_WARPS_PER_BLOCK, dtype=INT8),  # of its warps, which go to the schedulers in turn
    _table("arrived", NAMED_BARRIERS, dtype=INT16),
)

# The shape of a cache, and some of the ways of one of its sets; see `cache.py`.
CACHE = record(*_ints("sets ways groups replacement evictions"))
TAG_GROUP = record(_table("digests", GROUP_WAYS, dtype=np.int16), _table("ranks", GROUP_WAYS, dtype=np.int16))
# `pending` sectors are on their way, and `ticket` names the RETURN that brings the last of them.
# `unsent` sectors wait for more stores until the cycle `sent_at`.
L1_WAY = record(*_ints("line ticket sent_at"), *_ints("valid unsent", INT16), *_ints("pending", INT32))
# `pending` sectors come by the tick `ready`. `written` counts each sector's words while it is only partly
# written, and `updaters` is a mask of blocks.
L2_WAY = record(
    *_ints("line ready updaters"),
    *_ints("written", INT32),
    *_ints("valid dirty", INT8),
    *_ints("pending", INT16),
)

# A line that a load awaits; see `returns.py`.
RETURN = record(
    *_ints("ticket due"),
    *_ints("behind following op queue sectors missed_l2", INT16),
    *_ints("is_timed", INT32),
)

LSU = _in_whole_lines(
    *_ints("""next_cycle op line packets front_free turn queues_used free_op
        data_free_ticks request_free_ticks reply_free_ticks
        tickets returns_pending free_return untimed_count store_credit last_ack"""),
    HOST_LINE_BYTES,
    _table("head_due", MAX_SCHEDULERS),  # when each scheduler's queue can next give an op
    _table("queue_free", MAX_SCHEDULERS),
    _table("tournament", 2 * MAX_RETURN_QUEUES),
    _table("queue_due", MAX_RETURN_QUEUES),  # when the last timed entry of each is
    _table("queue_heads", MAX_RETURN_QUEUES, dtype=INT16),
    _table("queue_tails", MAX_RETURN_QUEUES, dtype=INT16),
    _table("store_acks", MAX_PENDING_LINES),  # when each credit comes back
    _table("untimed", MAX_PENDING_LINES, dtype=INT16),
    ("returns", RETURN, (MAX_PENDING_LINES,)),
)

# From an SM to the memory system or the dispatcher. L2 fills in where the line lives.
MAIL = _in_whole_lines(
    *_ints("cycle slot line access block l2_place"),
    *_ints("sectors instruction", INT32),
    *_ints("kind sm home slice", INT16),
)
READ, WRITE, MERGED_WRITE, UPDATE, FETCH_AND_UPDATE, FLUSH, BLOCK_DONE, ROOM, REFILL = range(9)

# The waits that are charged to an op under way, for those who listen to spans.
HELD_SPAN = record(*_ints("start end state"))

ARRIVAL = record(*_ints("cycle stream"))

# What a quantum uses lies close together, since the host takes long to find each page again.
SM = _aligned(
    *_ints("index now upcoming next_arrival first_mail last_mail expected_count always_expected"),
    *_ints("arrivals_head arrivals_tail launch_free_ticks spare_blocks next_scheduler seats_reserved"),
    ("l1", CACHE),
    HOST_LINE_BYTES,
    _table("agenda", AGENDA_SLOTS, dtype=INT16),  # see `agenda.py`
    _table("unit_free", UNIT_SLOTS),
    ("lsu", LSU),
    HOST_PAGE_BYTES,
    ("ops", OP, (MAX_OPS,)),
    HOST_PAGE_BYTES,
    _table("seats", MAX_BLOCKS_PER_SM, dtype=INT8),  # for each block to come, the scheduler of its first warp
    ("arrivals", ARRIVAL, (MAX_BLOCKS_PER_SM,)),
    ("blocks", BLOCK, (MAX_BLOCKS_PER_SM,)),
    HOST_PAGE_BYTES,
    _table("expected", 512),  # addresses in the host; see `prefetching.py`
    ("schedulers", SCHEDULER, (MAX_SCHEDULERS,)),
    ("constants", FETCH_LINE, (MAX_FETCH_BYTES // LINE_BYTES,)),
    ("l0", FETCH_LINE, (MAX_FETCH_BYTES // LINE_BYTES, MAX_SCHEDULERS)),
    ("l1_ways", L1_WAY, (MAX_L1_BYTES // LINE_BYTES + GROUP_WAYS * 4,)),
    HOST_PAGE_BYTES,
    ("l1_tags", TAG_GROUP, (MAX_L1_BYTES // LINE_BYTES,)),
    ("queue_lines", QUEUED_LINE, (MAX_SCHEDULERS * QUEUE_LINE_SLOTS,)),  # a ring for each scheduler
    ("fetched", FETCH_LINE, (MAX_FETCH_BYTES // LINE_BYTES,)),
    ("releases", RELEASES, (MAX_WARPS, ALL_SCOREBOARDS)),
    ("held_spans", HELD_SPAN, (MAX_OPS, 8)),
    HOST_PAGE_BYTES,
)

# The steps of one warp and of one block in the pool; see `pool.py`. The last three are masks of lanes.
WARP_STREAM = _in_whole_lines(*_ints("head tail slice_start last_step seen exited group"))
STREAM = _in_whole_lines(
    *_ints("block refill_asked"),
    HOST_LINE_BYTES,
    ("warps", WARP_STREAM, (MAX_WARPS_PER_BLOCK,)),
)

FEED = _in_whole_lines(
    ("streams", STREAM, (MAX_STREAMS,)),
    _table("free_streams", MAX_STREAMS),
    *_ints("free_list fresh_page free_pages free_stream_count fresh_stream"),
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

# The tables whose rows fill lines of the host's cache come first, so that they start on one.
MACHINE = record(
    ("code", STATIC, (MAX_INSTRUCTIONS,)),
    ("gates", STATIC, (MAX_GATES,)),  # an instruction that passes through each
    ("ready_states", OBSTACLE_CYCLES, (MAX_INSTRUCTIONS,)),
    ("mail", MAIL, (MAX_MAIL,)),
    ("feed", FEED),
    _table("warp_states", len(REASONS) * TABLE_ROW, 2),  # all cycles, and those with no issue
    ("stacks", STACK_ENTRY, (STACK_SLOTS,)),  # a hash table
    ("hardware", HARDWARE),
    *_ints("""instructions issued mail_count request_count sorted_count
        log_count early_count span_count records_spans stack_count"""),
    _table("first_counters", len(EVENTS)),
    _table("mail_starts", 2 * MAX_QUANTUM_CYCLES + 1),
    ("dispatcher", DISPATCHER),
    ("memory", MEMORY),
    ("shared", SHARED, (MAX_INSTRUCTIONS,)),
    _table("tallies", len(EVENTS), TABLE_ROW),
    _table("stack_order", STACK_SLOTS, dtype=INT32),  # the slots in use, the oldest first
    _table("mail_order", MAX_MAIL, dtype=INT32),
    ("log", OCCURRENCE, (LOG_ROWS,)),
    ("early", OCCURRENCE, (LOG_ROWS,)),  # events that are known before their cycle
    ("spans", SPAN, (SPAN_ROWS,)),
)
