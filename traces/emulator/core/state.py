"""The records that the interpreter works on."""

from enum import IntEnum, auto

from cyclestack.base.jit import (
    HOST_LINE_BYTES,
    I8,
    U32,
    Grid,
    Int8,
    Int16,
    Int32,
    Link,
    Record,
    Span,
    Table,
    follow,
    inlined,
    table,
)
from cyclestack.isa.analysis.slices import REGISTER_IDS
from cyclestack.isa.code.address_map import MAX_CLUSTER_BLOCKS
from cyclestack.isa.code.sizes import WARP_LANES
from cyclestack.traces.boxes import Box
from cyclestack.traces.emulator.core.cluster_barrier import ClusterBarrier
from cyclestack.traces.emulator.core.tensor_state import Multiply
from cyclestack.traces.memory.pages import Heap
from cyclestack.traces.trace import Segment, Step

SIGN = 0x80000000
BARRIERS = 16  # a block's named barriers, and also a warp's convergence barriers
UNKNOWN_CYCLE = 1 << 62

# The heap begins with these rows.
ZERO_ROW = 0
RESULT_ROW = 16  # a result waits here to be merged into its register, lane by lane
FIRST_STAGED_ROW, STAGED_ROWS = 32, 16  # the operands of an ordered access, as they were at its issue
FIRST_TEMPORARY_ROW = FIRST_STAGED_ROW + STAGED_ROWS

# A predicate is a mask of lanes. P0 to P6 and PT come first, then the uniform ones.
TRUE = 7
FIRST_UNIFORM_PREDICATE = 8
TEMPORARY_PREDICATE = 16  # and the two after it
DISCARDED_PREDICATE = 19
NOT = 32  # added to the number of a predicate that is read, this inverts it
FALSE = TRUE + NOT

# A micro-operation that is `traced` has located an access. A signal is ordered like one, with no addresses.
WITH_ADDRESSES, AS_SIGNAL = 1, 2

# What a loop goes by, besides registers.
READS_MEMORY, READS_CLOCK = 1, 2
SWITCH, SWITCH_AND_EXCUSE = 1, 2


class Fault(IntEnum):
    NONE = 0
    REFUSED = auto()  # the decoder left the reason
    OUTSIDE = auto()
    MISALIGNED = auto()
    WILD_JUMP = auto()
    DEADLOCK = auto()
    ENDLESS = auto()
    REPEATING = auto()
    TOO_LONG = auto()
    NO_TEXTURE = auto()
    FLAT_FETCH = auto()  # of one dimension, from a texture of two
    BAD_COPY = auto()  # `Stop.size_bytes` has the CopyFault
    BAD_TENSOR = auto()  # `Stop.size_bytes` has the TensorFault
    UNKNOWN_CONSTANT = auto()
    OUT_OF_TURN = auto()  # at the cluster's barrier
    STRAY_SIGNAL = auto()  # an mbarrier in another block than the data that it counts
    NEEDS_PAGES = auto()  # no fault: the warp comes to it again once `Stop.size_bytes` pages are free
    CALLS_DRIVER = auto()  # no fault: the call is made for the warp, which then comes to it again
    NEEDS_PRODUCTS = auto()  # no fault either: multiplies were skipped whose results may steer
    NEEDS_TIME = auto()  # no fault of the kernel: a pass without time came to something that time decides


class CopyFault(IntEnum):
    NO_MAP = 0
    OTHER_SHAPE = auto()
    INTERLEAVED = auto()
    ROW_WIDTH = auto()
    GLOBAL_ALIGNMENT = auto()
    SHARED_ALIGNMENT = auto()
    NEGATIVE_STORE = auto()
    PADDED_STORE = auto()
    OUTSIDE_CORNERS = auto()
    TALL_GATHER = auto()
    NO_REDUCTION = auto()


class BarrierMode(IntEnum):
    WAIT = 0
    ARRIVE = auto()  # and go on
    ALL = auto()  # wait, and learn whether all threads voted true
    ANY = auto()


class MicroOp(Record, align_bytes=HOST_LINE_BYTES):
    """An instruction is decoded into a few of these: d = handler(a, b, c)."""

    handler: int
    # Of d, a, b and c. Where a mask is all ones, the row is counted from the warp's first.
    rows: Table[int] = table(4)
    own_masks: Table[int] = table(4)
    # The result goes straight to d if these and the enabled lanes make up ALL_LANES, and is merged otherwise.
    spared_lanes: int
    words: Int16  # registers written
    uniform: Int8  # all lanes take the result
    traced: Int8
    p: Int8  # predicates read
    q: Int8
    r: Int8
    pd: Int8  # predicates written
    qd: Int8
    uses_memory: Int8
    slot: Int32  # of its instruction, or 0 if several share it
    # As decoded: rows of the warp's own, or ~row for a row that all warps share.
    d: Int32
    a: Int32
    b: Int32
    c: Int32
    # What these mean is up to the handler.
    is_signed: Int8
    is_wide: Int8
    flush: Int32
    flip_a: int
    flip_b: int
    flip_c: int
    constant: int
    mode: int
    count: int
    exponent_bits: int
    fraction_bits: int
    shift: int
    mask: int
    window: int
    start: int
    limit: int
    stride: int
    region: int  # that its last global access was in
    met_caveat: int  # set by the handler when the instruction's caveat came true
    stray_address: int  # of its first read past the end of a buffer


class Slot(Record, align_bytes=8):
    """One for each 16 bytes of code."""

    instruction: Int32
    first_op: Int32
    end_op: Int32  # of those that run as it issues
    guard: Int16
    has_rule: Int8  # something must be looked at before it runs
    # See `stretches.py`.
    stretch_steps: Int32
    stretch_end_op: Int32


class Rule(Record):
    """When the instruction in a slot may run. Its lists are ranges of `Emulator.lists`."""

    order: int
    passes_barrier: int
    is_fence: int
    writes: int  # memory
    writes_data: int  # and not just an mbarrier
    is_bulk: int
    awaited_group: int  # of WARPGROUP.DEPBAR, counted back from 1 for the last
    end_deferred_op: int  # an ordered access has more micro-operations, behind the slot's
    first_staged: int  # the rows that those read
    end_staged: int
    first_register: int  # the ids of the registers that it writes, then of those that it reads
    end_written: int
    end_register: int
    # For a branch: what decides the warp's path from here on, and what kind of loop it closes.
    first_deciding: int
    end_deciding: int
    deciding_predicates: int
    loop_reads: int
    polls: int


class LoopWatch(Record):
    """Samples of a looping warp's state, to find out that it repeats."""

    loops: int
    slot: int  # of the last such branch
    samples: int
    loop_reads: int  # of the loops since the saved sample
    saved_state: int
    saved_effects: int
    saved_sample: int
    repeats: int
    endless_repeats: int
    repeats_until: int
    yielded: int
    due_switch: int  # to another group of lanes, at the next YIELD


class Warp(Record, align_bytes=HOST_LINE_BYTES):
    lanes: int  # always 32; see each_lane
    first_row: int
    slot: int  # where the running group goes on
    active: int  # the running group
    enabled: int  # its lanes whose guard is true
    marks: int
    operand: int  # of the step
    fault: int
    has_called: int  # the driver's function, at the CALL where it stands
    live: int
    ready: int  # parked lanes that can run
    yielded: int  # those of them that gave way while they polled
    at_warpsync: int
    exclusive: int  # lanes that leave their WARPSYNC with those of their own mask alone
    collective: int  # of those, the ones that join in wherever the first of them waits
    at_barrier: int
    arrived: int  # it has been counted at the block's barrier, which has not opened yet
    is_behind_barrier: int  # nor has the timing model been seen to pass it
    barrier: int
    barrier_threads: int
    barrier_mode: int
    barrier_votes: int
    barrier_voters: int
    barrier_slot: int
    barrier_count: int  # of the last BAR.RED
    barrier_result: int
    owes_cluster_wait: int
    cluster_rank: int  # of its block
    index: int
    block: int  # the number of its record
    closed_groups: int  # of `wgmma`
    awaits_warpgroup: int
    extra_registers: int  # beyond those of the launch, or below
    local_start: int
    shared_start: int
    budget: int
    steps: int
    slept_cycles: int
    effects: int  # grows whenever the warp changes memory
    last_switched: int
    first_request: int  # of its ordered accesses under way
    pending_count: int  # of the registers that they will write
    watch: LoopWatch
    block_index: Table[int] = table(3)
    predicates: Table[int] = table(DISCARDED_PREDICATE + 1)
    at_bsync: Table[int] = table(BARRIERS)
    lane_slot: Table[int] = table(WARP_LANES, align_bytes=HOST_LINE_BYTES)  # where each parked lane goes on
    lane_awaits: Table[int] = table(WARP_LANES)  # its WARPSYNC mask
    lane_rejoins: Table[int] = table(WARP_LANES)  # where it goes on after a collective
    # The lanes that BSSY recorded. Each lane has its own copy, which a function that it calls may save.
    convergence: Grid[U32] = table(BARRIERS, WARP_LANES)
    is_pending: Table[I8] = table(REGISTER_IDS)


class Block(Record):
    number: int  # among the emulator's records
    index: int  # in the grid
    warps: Span[Warp]
    first_row: int
    started: int
    live_warps: int
    turn: int
    steps: int
    last_served_cycle: int  # of its ordered accesses that have left the SM
    promised_cycle: int  # the same, without those that are on their way to other blocks...
    travelling: int  # ...which this counts
    cluster: int  # the index of its cluster's first block
    cluster_rank: int
    partners: Table[int] = table(MAX_CLUSTER_BLOCKS)  # by rank, the records that its cluster started in
    cluster_barrier: ClusterBarrier
    tensor_units: int  # a mask of the runs of 32 columns of tensor memory that it holds
    sm: int  # NONE until a timed pass has run it
    is_tainted: int  # see `taint.py`
    arrived_warps: Table[int] = table(BARRIERS)


class Request(Record):
    """An ordered access between its issue and its end."""

    following: int  # in its warp's list, or among the free ones
    block: int
    rank: int
    slot: int
    enabled: int
    lanes: int  # those to perform. Each block of a cluster performs its own
    claimed: int  # the first block of the cluster that the dispatcher gave it, or NONE
    size_bytes: int
    lowest: int  # of its places
    highest: int
    served_cycle: int  # by which it has been performed
    done_cycle: int  # from which its results may be used
    holds_registers: int
    is_blocked: int  # it waits for a phase that has not ended, and is to be performed again
    places: Table[int] = table(WARP_LANES)
    operands: Grid[U32] = table(STAGED_ROWS, WARP_LANES)
    box: Table[Box] = table(1)  # of a bulk copy


class Output(Record):
    """The steps that were executed since it was last emptied."""

    segment_count: int
    step_count: int
    address_count: int  # rows
    segments: Span[Segment]
    steps: Span[Step]
    addresses: Span[int]


class Moment(Record):
    """When and where the instruction that the timing model asks for issues."""

    cycle: int  # of the device
    sm: int
    warp_slot: int


class Stop(Record):
    """What ended a run, and where."""

    fault: int
    block: int
    warp: int
    slot: int
    lane: int
    address: int
    size_bytes: int


class Emulator(Record):
    """One pass over one launch."""

    # The access under way: each lane's generic address, and where in the heap that is.
    addresses: Table[int] = table(WARP_LANES)
    places: Table[int] = table(WARP_LANES)
    is_blocked: int
    heap: Link[Heap]
    multiply: Link[Multiply]
    tainted_words: Span[I8]
    slots: Span[Slot]
    rules: Span[Rule]
    ops: Span[MicroOp]
    lists: Span[int]
    literal_start: int  # the byte of the heap from which the code's literals lie
    blocks: Span[Block]
    warps: Span[Warp]
    requests: Span[Request]
    free_request: int
    fresh_request: int
    grid: Table[int] = table(3)
    cluster: Table[int] = table(3)
    cluster_blocks: int
    unstarted_blocks: int  # the last in the order of clusters, which a pass without time may give away
    claimed: int  # of the request that is being performed
    block_threads: int
    warps_per_block: int
    register_rows: int
    shared_rows: int
    local_rows: int
    tensor_rows: int
    has_pairs: int
    shared_bytes: int
    shared_declared_bytes: int
    local_bytes: int
    is_timed: int
    keeps_steps: int
    run_warp: int  # the address of that routine
    status: int  # which it leaves
    ns_per_cycle: float
    moment: Moment
    output: Output
    total_steps: int
    progress_step: int
    patience_steps: int
    warp_step_limit: int
    block_step_limit: int
    stop: Stop
    box: Table[Box] = table(1)  # of the bulk copy under way


@inlined
def heap_of(emulator: Emulator) -> Span[int]:
    return follow(emulator.heap).words
