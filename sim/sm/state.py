"""The records of an SM whose parts call on each other: warps, schedulers and the load-store unit.

There are thousands of most of them, and fetching them is much of the run time. So small numbers are in
narrow fields, and what one turn of an SM uses lies close together.
"""

from cyclestack.base.jit import (
    HOST_LINE_BYTES,
    HOST_PAGE_BYTES,
    Int8,
    Int16,
    Int32,
    Link,
    Record,
    Span,
    Table,
    UInt32,
    aligned,
    follow,
    inlined,
    table,
    view,
)
from cyclestack.base.jit.language.intrinsics import remainder
from cyclestack.models.gpu import (
    MAX_ASYNC_OPS,
    MAX_BLOCKS_PER_SM,
    MAX_PENDING_LINES,
    MAX_QUEUE_ENTRIES,
    MAX_SCHEDULERS,
    MAX_WARPS_PER_SCHEDULER,
)
from cyclestack.sim.feed.channels import Feed
from cyclestack.sim.feed.pool import Pool
from cyclestack.sim.ledger.account import MAX_READY_LISTS, Account
from cyclestack.sim.ledger.event_log import EventLog
from cyclestack.sim.ledger.holders import Holders
from cyclestack.sim.ledger.loans import Loan
from cyclestack.sim.policies.issue_order import IssueOrder
from cyclestack.sim.policies.plug import Plug
from cyclestack.sim.sm.allocation import Allocator, BlockNeeds
from cyclestack.sim.sm.code import ALL_SCOREBOARDS, RELEASE_HISTORY, UNIT_SLOTS, ReadyList, Static
from cyclestack.sim.sm.copies import CopyEngine
from cyclestack.sim.sm.fetch import FetchCaches
from cyclestack.sim.sm.l1 import L1
from cyclestack.sim.sm.ops import Op, QueuedLine
from cyclestack.sim.sm.tensor_pipe import TensorPipe
from cyclestack.sim.sm.timing import SmTiming
from cyclestack.sim.sync.barriers import Barriers
from cyclestack.sim.sync.cluster_network import Network
from cyclestack.sim.sync.ordering import Emulation
from cyclestack.traces.emulator.core.cluster_barrier import ClusterBarrier
from cyclestack.traces.trace import MAX_WARPS_PER_BLOCK

AGENDA_SLOTS = 64
MAX_WARPS = MAX_SCHEDULERS * MAX_WARPS_PER_SCHEDULER
QUEUE_SLOTS = 2 * MAX_QUEUE_ENTRIES
# Ops wait in the queues, for lines, for a signal, or for an mbarrier: of those a warp has one a predicate.
MAX_OPS = MAX_SCHEDULERS * QUEUE_SLOTS + MAX_PENDING_LINES + MAX_ASYNC_OPS + 8 * MAX_WARPS + 2
MOST_HELD_SPANS = 32  # few ops are charged more often before they end

# For each step, a warp is FETCHING, WAITING for operands, perhaps PROBING for a constant, and then READY.
FETCHING, WAITING, PROBING, READY, EXITING = range(5)


class Scoreboard(Record):
    release: int
    blame: Int32  # the producer that releases it last
    unresolved: Int16
    reason: Int16


class Releases(Record):
    """When each of a scoreboard's latest resolutions released it, for DEPBAR."""

    resolved: int
    cycles: Table[int] = table(RELEASE_HISTORY)


class Warp(Record, align_bytes=HOST_LINE_BYTES):
    """It has a `slot` in its SM, a `rank` in its block and a `position` in its scheduler.

    A *blame* names the dynamic instruction that a wait is charged to: its index above its signature. While
    its op is under way the signature is not final, and the blame is `~op`.
    """

    head: int  # of its queue of words
    step: int  # the next one, or its announcement
    hold_end: int
    switch_end: int
    branch_end: int
    fetch_end: int
    constant_end: int
    drain_end: int
    instruction: Int32  # of that step
    previous: Int32  # the one that issued last
    behind: Int32  # where the program counter points until a jump is resolved
    last_instruction: Int32  # of the kernel
    blame: Int32  # of the previous instruction
    drain_blame: Int32
    fetch_line: Int32
    accesses: Int32
    passed_barrier: Int32  # the last BAR at which only some of its lanes arrived
    passed_operand: Int32
    slot: Int16
    signature: Int16
    raised_mask: Int16
    awaited_mask: Int16
    ops_under_way: Int16
    position: Int8
    phase: Int8
    ready_list: Int8
    hold_reason: Int8
    is_starved: Int8  # the emulator could not give its step yet
    block: Int8
    rank: Int8
    return_queue: Int8
    scoreboards: Table[Scoreboard] = table(ALL_SCOREBOARDS, align_bytes=HOST_LINE_BYTES)
    # For the stacks.
    wait_start: int
    inheritance_mark: int
    places: Table[UInt32] = table(ALL_SCOREBOARDS)  # where each scoreboard's producer queued
    drain_place: UInt32
    late_mask: Int16  # the scoreboards whose producers await other warps
    is_lending: Int8
    has_lent: Int8  # in its current wait
    polls: Int8


class OpQueue(Record):
    """One scheduler's ops for the load-store unit."""

    head: int
    tail: int
    global_ops: int
    texture_ops: int  # of those
    lines_head: int
    lines_tail: int
    lines: Span[QueuedLine]  # a ring, whose length is a power of two
    ops: Table[Int16] = table(QUEUE_SLOTS)


class Scheduler(Record, align_bytes=HOST_PAGE_BYTES):
    """Masks have a bit for each position. Warps are `waiting` unless they are in a ready list."""

    number: int
    positions: int
    resident: int
    waiting: int
    throttled: int  # their pipe or queue has held them up
    used_lists: int
    parked_lists: int
    dispatch_free: int
    dispatch_debt: int
    bank_free: Table[int] = table(2)
    queue: OpQueue
    wakes: Table[UInt32] = table(AGENDA_SLOTS, align_bytes=HOST_LINE_BYTES)  # see `agenda.py`
    unit_free: Table[int] = table(UNIT_SLOTS)
    unit_accepts: Table[int] = table(UNIT_SLOTS)
    list_warps: Table[int] = table(MAX_READY_LISTS)
    stall_end: Table[int] = table(MAX_WARPS_PER_SCHEDULER)
    order: IssueOrder
    account: Account = aligned(HOST_LINE_BYTES)
    warps: Table[Warp] = table(MAX_WARPS_PER_SCHEDULER)


class Block(Record, align_bytes=HOST_LINE_BYTES):
    channel: Int32
    serial: Int32  # on the whole GPU, about in the order of dispatch
    index: Int32  # in its grid
    dozing: UInt32  # a mask of the ranks whose wait for an mbarrier gave up, since when none has changed
    launch: Int16
    live_warps: Int8
    first_scheduler: Int8
    positions: Table[Int8] = table(MAX_WARPS_PER_BLOCK)  # of its warps, which go to the schedulers in turn
    barriers: Barriers
    cluster_open_cycle: int  # of the last phase of its cluster's barrier that has ended
    cluster_waiters: UInt32
    release_cycles: Int32  # of its last arrival there
    cluster_barrier: ClusterBarrier
    loan: Loan = aligned(HOST_LINE_BYTES)


class Arrival(Record):
    cycle: int
    channel: int


class LaunchSetup(Record):
    """What an SM is told of a launch."""

    first_instruction: int
    last_instruction: int
    cluster_blocks: int
    needs: BlockNeeds


class Lsu(Record):
    next_cycle: int
    op: int  # at the front
    front_free: int
    turn: int
    used_queues: int
    free_op: int
    fresh_op: int
    first_parked: int
    parked_due: int
    async_due: int  # of the signals, the copy engine and the messages from other SMs
    data_free_ticks: int
    reply_free_ticks: int
    op_due: Table[int] = table(MAX_SCHEDULERS)  # when each scheduler's queue can next give an op
    queue_free: Table[int] = table(MAX_SCHEDULERS)


class Signals(Record):
    """See `signals.py`."""

    held: int
    first: int  # of the ops whose cycle is known, in its order
    causes: Table[Int32] = table(MAX_OPS)


class HeldSpan(Record):
    """A wait that is charged to an op under way, for those who listen to spans."""

    start: int
    end: int
    state: int
    events: int
    amount: int


class Sm(Record, align_bytes=HOST_PAGE_BYTES):
    index: int
    now: int
    upcoming: int
    issued: int
    next_arrival: int
    starving_slot: int  # the warp whose step the SM has stopped for, in the middle of a cycle
    was_fed: int
    # Its ports, and the tables that all SMs share.
    timing: Link[SmTiming]
    events: Link[EventLog]
    feed: Link[Feed]
    pool: Link[Pool]
    plugs: Span[Plug]
    code: Span[Static]
    ready_lists: Span[ReadyList]
    launches: Span[LaunchSetup]
    emulations: Span[Emulation]
    releases: Span[Releases]  # for each warp slot and scoreboard
    held_spans: Span[HeldSpan]
    holders: Span[Holders]  # of each unit
    debts: Span[int]  # for each op and kind
    agenda: Table[Int16] = table(AGENDA_SLOTS)  # see `agenda.py`
    unit_free: Table[int] = table(UNIT_SLOTS)
    fetch: FetchCaches
    lsu: Lsu
    l1: L1
    ops: Table[Op] = table(MAX_OPS, align_bytes=HOST_PAGE_BYTES)
    operands: Table[Int32] = table(MAX_OPS)  # of each op that is a barrier, or its ordered request
    sm_count: int = aligned(HOST_PAGE_BYTES)
    l1_bytes: int  # with shared memory
    max_pending_lines: int
    l1_launch: int  # the first instruction of the launch that L1 was last emptied for
    held_until: int  # when it is a mistake that its policy lets no warp issue, or 0
    live_blocks: int
    arrivals_head: int
    arrivals_tail: int
    launch_free_ticks: int
    allocator: Allocator
    arrivals: Table[Arrival] = table(MAX_BLOCKS_PER_SM)
    network: Link[Network]
    signals: Signals
    copies: CopyEngine
    blocks: Table[Block] = table(MAX_BLOCKS_PER_SM, align_bytes=HOST_LINE_BYTES)
    schedulers: Table[Scheduler] = table(MAX_SCHEDULERS, align_bytes=HOST_PAGE_BYTES)
    tensor: TensorPipe
    commit_cycles: Table[int] = table(MAX_OPS)  # of each UTCBAR: when the work before it is over
    routes: Table[Int32] = table(MAX_OPS)  # of each op that goes to other SMs


@inlined
def static_of(sm: Sm, instruction: int) -> Static:
    return view(sm.code)[instruction]


@inlined
def pool_of(sm: Sm) -> Pool:
    return follow(sm.pool)


@inlined
def scheduler_of(sm: Sm, block: Block, rank: int) -> Scheduler:
    return sm.schedulers[remainder(block.first_scheduler + rank, follow(sm.timing).schedulers)]
