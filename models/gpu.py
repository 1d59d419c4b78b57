"""A GPU as validated, frozen data. Times are SM cycles unless a name says otherwise."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import StrEnum
from itertools import accumulate, cycle, takewhile
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ByteSize,
    Field,
    TypeAdapter,
    model_validator,
)

from cyclestack.base.errors import InputError, did_you_mean
from cyclestack.base.validation import validated
from cyclestack.isa.code.address_map import MAX_CLUSTER_BLOCKS
from cyclestack.isa.code.sizes import LINE_BYTES
from cyclestack.models.policy_files import (
    HASH,
    PARAMETER_PREFIX,
    POLICY_KEYS,
    PolicySource,
    bundled_policies,
    parameter_value,
    read_policy,
    split_parameter,
)

# The engine's arrays have these fixed capacities, so that no setting needs a recompilation.
MAX_SMS = 512
MAX_SCHEDULERS = 8
MAX_WARPS_PER_SCHEDULER = 32
MAX_BLOCKS_PER_SM = 64
MAX_QUEUE_ENTRIES = 32
MAX_RETURN_QUEUES = 64
MAX_PENDING_LINES = 2048
MAX_LINES_PER_CYCLE = 4
MAX_ASYNC_OPS = 128
MAX_CACHED_MAPS = 64
MAX_L1_BYTES = 4 << 20
MAX_L2_BYTES = 1 << 30
MAX_SLICES = 512
MAX_WAYS = 64
MAX_FETCH_BYTES = 512 << 10
MAX_CONSTANT_CACHE_BYTES = MAX_FETCH_BYTES // 2
# Older GPU files have these.
RETIRED_FIELDS = dict.fromkeys(
    ("dram.loaded_latency_ns", "dram.load_window_cycles"),
    "the wait in a busy channel now comes from its banks and its queue, so remove it",
)


def _parse_size(size: object) -> object:
    return int(TypeAdapter(ByteSize).validate_python(size)) if isinstance(size, str) else size


Size = Annotated[int, BeforeValidator(_parse_size), Field(ge=0)]  # 20971520 or "20MiB"
Cycles = Annotated[int, Field(ge=1, le=100_000)]
ExtraCycles = Annotated[int, Field(ge=0, le=100_000)]
Rate = Annotated[float, Field(ge=0.01, le=100_000)]
FractionalCycles = Annotated[float, Field(ge=0, le=100)]
Lanes = Annotated[int, Field(ge=1, le=1024)]  # per SM per cycle
Ways = Annotated[int, Field(ge=1, le=MAX_WAYS)]
QueueEntries = Annotated[int, Field(ge=1, le=MAX_QUEUE_ENTRIES)]
Interleave = Annotated[Size, Field(ge=LINE_BYTES, le=1 << 30, multiple_of=LINE_BYTES)]
IdealEvent = Literal["l2_miss", "bank_conflict", "uncoalesced", "barrier", "icache_miss", "const_miss"]
Policy = str  # the name of a bundled one, or a .py file
Nanoseconds = Annotated[float, Field(ge=0, le=1000)]


class Origin(StrEnum):
    MEASURED = "measured"
    PUBLISHED = "published"
    FITTED = "fitted"
    ASSUMED = "assumed"


class _Spec(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True):
    pass


class Provenance(_Spec, frozen=True):
    origin: Origin
    source: str = ""


class LaunchSpec(_Spec, frozen=True):
    overhead_cycles: ExtraCycles  # of every kernel, with no warp resident
    block_latency_cycles: Annotated[int, Field(ge=8, le=100_000)]  # from a block's end to its successor
    block_interval_cycles: Rate  # between two blocks, over the whole GPU
    setup_cycles: ExtraCycles  # that one SM spends on each new block, besides its warps
    warp_interval_cycles: Rate  # between two new warps of one SM
    # Each round of the first wave starts so many SMs on. Silicon does not repeat one order either: if it
    # did, an SM would get blocks of one column of the grid, and hit in L1 far more than is measured.
    round_rotation_sms: Annotated[int, Field(ge=0, le=MAX_SMS)]
    isolated: bool  # as under Nsight Compute: each launch runs alone, and finds the caches empty
    dispatcher: Policy


class SmSpec(_Spec, frozen=True):
    schedulers: Annotated[int, Field(ge=1, le=MAX_SCHEDULERS)]
    warp_policy: Policy
    max_warps: Annotated[int, Field(ge=1)]
    max_blocks: Annotated[int, Field(ge=1, le=MAX_BLOCKS_PER_SM)]
    barriers_per_block: Annotated[int, Field(ge=1, le=16)]  # named ones, pooled over all of max_blocks
    registers: Annotated[int, Field(ge=256, le=1 << 24)]
    register_read_window_cycles: Annotated[int, Field(ge=2, le=64)]  # to read operands before issue stalls
    register_bank_words: Annotated[int, Field(ge=1, le=4)]  # operands that each bank delivers a cycle
    queued_dispatch_cycles: FractionalCycles  # that a memory or XU instruction takes from the dispatch port
    wide_dispatch_cycles: FractionalCycles  # the same for a multiply with a 64-bit result
    branch_cycles: ExtraCycles  # to resolve a jump, after its stall count
    reconverge_cycles: ExtraCycles  # that BSYNC takes longer
    refetch_cycles: ExtraCycles  # to refill the instruction buffer after a jump
    switch_cycles: ExtraCycles  # to turn to another group of a diverged warp
    barrier_cycles: Cycles  # from the last arrival to the release
    exit_cycles: ExtraCycles
    register_granule: Annotated[int, Field(ge=32, le=1 << 16)]  # a warp's registers come in these units
    operand_read_cycles: Cycles  # after which the source registers of an instruction in a pipe are free
    yield_stall_cycles: Annotated[int, Field(ge=1, le=1000)]  # the least stall of an instruction that yields
    draining_stall_cycles: Annotated[int, Field(ge=1, le=1000)]  # of one that yields with a stall count of 0
    wide_stall_cycles: Annotated[int, Field(ge=0, le=16)]  # from this stall count on, a 64-bit multiply...
    wide_extra_cycles: Annotated[int, Field(ge=0, le=1000)]  # ...stalls so much longer
    max_sleep_ns: Annotated[int, Field(ge=0, le=10_000_000)]  # of one NANOSLEEP

    @model_validator(mode="after")
    def _warps_fit(self) -> Self:
        if self.max_warps > self.schedulers * MAX_WARPS_PER_SCHEDULER:
            raise ValueError(f"a scheduler holds at most {MAX_WARPS_PER_SCHEDULER} of sm.max_warps")
        return self


class PipeSpec(_Spec, frozen=True):
    fma_lanes: Lanes  # above imad_lanes, the rest is a second pipe that runs FP32 only
    imad_lanes: Lanes
    alu_lanes: Lanes
    fp16_lanes: Lanes
    fp64_lanes: Lanes
    private_fp64_lanes: Lanes  # with fewer than these, it is one unit that the schedulers share
    xu_lanes: Lanes
    texture_lanes: Lanes  # of one unit that the schedulers share
    tensor_macs: Annotated[int, Field(ge=0, le=1 << 20)]  # dense FP16 multiply-adds per SM per cycle
    tensor_fp32_slowdown: Annotated[int, Field(ge=1, le=8)]  # of accumulating in FP32
    xu_queue_entries: QueueEntries
    fp64_queue_entries: QueueEntries  # per scheduler, where the unit is shared
    adu_queue_entries: QueueEntries  # per scheduler, for indexed constants and control registers
    adu_interval_cycles: Cycles
    uniform_interval_cycles: Cycles
    xu_latency_cycles: Cycles
    fp64_latency_cycles: Cycles
    tensor_latency_cycles: Cycles
    control_latency_cycles: Cycles  # special registers, BMOV
    uniform_move_cycles: Cycles  # R2UR, REDUX
    constant_latency_cycles: Cycles  # LDC on a hit
    texture_latency_cycles: Annotated[int, Field(ge=8, le=100_000)]  # on a hit, in place of l1.latency_cycles


class TensorSpec(_Spec, frozen=True):
    """The ways to the tensor cores, whose peak is `pipes.tensor_macs`."""

    sync_slowdown: Annotated[float, Field(ge=1, le=64)]  # of `mma.sync` against that peak
    sparse_sync_slowdown: Annotated[float, Field(ge=1, le=64)]  # of its sparse form against twice the peak
    fp64_speedup: Annotated[float, Field(ge=0.01, le=64)]  # of DMMA over `pipes.fp64_lanes`
    # The asynchronous pipe, of `wgmma` and `tcgen05`.
    queue_entries: QueueEntries  # when full, mio_throttle
    issue_cycles: Cycles  # between two instructions of one scheduler
    shared_bytes_per_cycle: Annotated[int, Field(ge=1, le=1 << 16)]  # of operands
    latency_cycles: Cycles  # from a multiply's last column until it is seen to have finished
    pair_cycles: ExtraCycles  # what a multiply of two SMs adds to that
    fence_cycles: Cycles  # from WARPGROUP.ARRIVE to the first multiply
    memory_bytes_per_cycle: Annotated[int, Field(ge=1, le=1 << 16)]  # between tensor memory and one scheduler
    memory_latency_cycles: Cycles  # of a load
    store_fence_cycles: Cycles  # that `tcgen05.wait::st` takes once the stores are through


class FetchSpec(_Spec, frozen=True):
    """Instructions and constants: a small first level each, over one cache per SM."""

    l0_bytes: Annotated[Size, Field(ge=LINE_BYTES, le=MAX_FETCH_BYTES)]
    constant_bytes: Annotated[Size, Field(ge=LINE_BYTES, le=MAX_CONSTANT_CACHE_BYTES)]
    l1_bytes: Annotated[Size, Field(ge=LINE_BYTES, le=MAX_FETCH_BYTES)]
    l1_latency_cycles: Cycles
    launch_prefetch_bytes: Size  # of a kernel's code, which the launch brings into l1_bytes beforehand
    prefetch_lines: Annotated[int, Field(ge=0, le=32)]
    instruction_miss_cycles: Cycles
    constant_miss_cycles: Cycles
    constant_fill_bytes: Annotated[Size, Field(ge=64, le=4096, multiple_of=64)]  # that one miss brings
    constant_fill_trips: Annotated[
        int, Field(ge=1, le=16)
    ]  # of l1_latency_cycles, to fill a first-level line


class LsuSpec(_Spec, frozen=True):
    queue_entries: QueueEntries  # per scheduler, for shared memory and the like; when full, mio_throttle
    global_queue_entries: QueueEntries  # per scheduler, for global and local memory; when full, lg_throttle
    texture_queue_entries: QueueEntries  # of those, for textures; when full, tex_throttle
    queue_interval_cycles: Cycles  # between two instructions leaving one scheduler's queue
    interval_cycles: Cycles  # between two instructions of the SM
    wavefront_cycles: Rate
    shared_latency_cycles: Annotated[int, Field(ge=8, le=100_000)]
    entry_cycles: Cycles  # from issue to the head of an empty queue
    operand_release_cycles: Cycles  # from there until the source registers are free
    backlog_cycles: ExtraCycles  # how far the front may run ahead of the data banks
    tag_backlog_cycles: ExtraCycles  # the same after an access to L1, whose tags have a queue behind them
    pipeline_cycles: Annotated[int, Field(ge=0, le=7)]  # of a hit's latency, spent before the banks are done
    mbarrier_latency_cycles: Annotated[int, Field(ge=8, le=100_000)]  # of SYNCS
    try_wait_cycles: Cycles  # after which a wait for an mbarrier's phase gives up
    async_entries: Annotated[int, Field(ge=1, le=MAX_ASYNC_OPS)]  # copies and commits that have not ended


class TmaSpec(_Spec, frozen=True):
    """The copy engine of an SM, from sm_90 on."""

    interval_cycles: Cycles  # between the starts of two copies
    latency_cycles: Cycles  # from a copy's last answer from L2 to its signal
    bytes_per_cycle: Annotated[float, Field(ge=0.01, le=LINE_BYTES)]  # in at most one request a cycle
    on_chip_bytes_per_cycle: Rate  # from shared memory to shared memory
    active_copies: Annotated[int, Field(ge=1, le=MAX_ASYNC_OPS)]
    pending_lines: Annotated[int, Field(ge=1, le=MAX_PENDING_LINES)]
    cached_maps: Annotated[int, Field(ge=1, le=MAX_CACHED_MAPS)]
    fabric_bytes_per_l2_cycle: Rate  # that each slice of L2 sends to the other partition for these reads
    joining_sms: Annotated[int, Field(ge=1, le=MAX_SMS)]  # whose reads of one line can share a reply from L2


class ClusterSpec(_Spec, frozen=True):
    """Thread block clusters, and the network between the SMs of a GPC."""

    max_blocks: Annotated[int, Field(ge=1, le=MAX_CLUSTER_BLOCKS)]  # 1 on a GPU without clusters
    # The SMs of each GPC. The list is repeated or cut short to come to `sm_count`.
    gpc_sms: Annotated[tuple[Annotated[int, Field(ge=1, le=MAX_SMS)], ...], Field(min_length=1)]
    hop_cycles: Annotated[int, Field(ge=8, le=100_000)]  # from one SM to another
    bytes_per_cycle: Rate  # that an SM sends, and as many that it receives
    release_cycles: ExtraCycles  # that their barrier takes longer if a fence precedes it, besides the fence
    claim_cycles: ExtraCycles  # that a request for work takes; launch.block_latency_cycles at least


class L1Spec(_Spec, frozen=True):
    size_bytes: Annotated[Size, Field(le=MAX_L1_BYTES)]  # data cache and shared memory together
    carveouts_bytes: Annotated[tuple[Size, ...], Field(min_length=1)]  # what shared memory can take of it
    min_carveout_bytes: Size  # the launch gets the smallest one from here up that costs no occupancy
    reserved_shared_bytes: Size  # per block
    shared_granule_bytes: Annotated[Size, Field(ge=1, le=1 << 16)]  # a block's shared memory comes in these
    lines_per_cycle: Annotated[int, Field(ge=1, le=MAX_LINES_PER_CYCLE)]  # through the tag stage
    min_store_packets: Annotated[int, Field(ge=1, le=64)]  # of the port, for an atomic or a part of a sector
    ways: Ways
    replacement: Policy
    prefetcher: Policy
    latency_cycles: Annotated[int, Field(ge=8, le=100_000)]  # load to use, on a hit
    hit_bytes_per_cycle: Rate  # back to the registers
    pending_lines: Annotated[int, Field(ge=1, le=MAX_PENDING_LINES)]  # loads awaiting L2
    return_queues: Annotated[int, Field(ge=1, le=MAX_RETURN_QUEUES)]  # warps of one queue get data in order
    port_queue_cycles: Annotated[int, Field(ge=0, le=256)]  # of packets that can wait for the port to L2
    store_merge_cycles: ExtraCycles  # for which a store that is sent can still take in others
    store_drain_cycles: ExtraCycles  # from when a store has passed the port until its warp may leave
    pending_stores: Annotated[int, Field(ge=1, le=MAX_PENDING_LINES)]
    held_stores: Annotated[int, Field(ge=0, le=MAX_PENDING_LINES)]  # of those, that wait inside the SM
    request_cycles: Annotated[float, Field(ge=0.5, le=1000)]  # per packet or stored sector sent to L2
    reply_bytes_per_cycle: Rate

    @property
    def block_shared_bytes(self) -> int:
        """The most shared memory that a block can ask for."""
        return max(self.carveouts_bytes) - self.reserved_shared_bytes

    @model_validator(mode="after")
    def _leaves_a_cache(self) -> Self:
        if self.size_bytes - min(self.carveouts_bytes) < self.ways * LINE_BYTES:
            raise ValueError("l1.size_bytes leaves no whole set beside the smallest of l1.carveouts_bytes")
        return self


class L2Spec(_Spec, frozen=True):
    size_bytes: Annotated[Size, Field(le=MAX_L2_BYTES)]
    slices: Annotated[int, Field(ge=1, le=MAX_SLICES)]
    partitions: Annotated[int, Field(ge=1, le=2)]  # each SM reads through its own half
    ways: Ways
    replacement: Policy
    prefetcher: Policy
    clock_ratio: Annotated[float, Field(ge=0.1, le=10)]  # L2 and crossbar clock over the SM clock
    slice_bytes_per_l2_cycle: Rate
    latency_l2_cycles: Annotated[int, Field(ge=80, le=100_000)]  # what a hit adds to l1.latency_cycles
    gpc_share: Annotated[float, Field(ge=0, le=1)]  # of that, on the way through the GPC, at the SM's clock
    miss_l2_cycles: ExtraCycles  # what a miss adds, besides dram.latency_ns
    latency_spread: Annotated[float, Field(ge=0, le=0.5)]  # near and far slices differ by up to this share
    far_latency_l2_cycles: ExtraCycles  # what the other partition adds
    atomic_l2_cycles: Rate  # between two atomics on one line
    write_packet_l2_cycles: Annotated[int, Field(ge=1, le=64)]  # the least that a write takes of a slice
    counts_write_backs: bool  # as hits, in Nsight Compute's metrics
    home_bytes: Interleave  # consecutive bytes that belong to one partition

    @property
    def latency_cycles(self) -> float:
        """What a hit adds, in the SM's cycles."""
        return self.latency_l2_cycles * (self.gpc_share + (1 - self.gpc_share) / self.clock_ratio)

    @property
    def peak_bytes_per_cycle(self) -> float:
        return self.slices * self.slice_bytes_per_l2_cycle * self.clock_ratio

    @model_validator(mode="after")
    def _slices_hold_a_set(self) -> Self:
        if self.slices < self.partitions or self.size_bytes < self.slices * self.ways * LINE_BYTES:
            raise ValueError("each partition needs a slice, and each slice a whole set of l2.ways lines")
        return self


class DramSpec(_Spec, frozen=True):
    size_bytes: Annotated[Size, Field(ge=1 << 20, le=1 << 40)]  # what a whole program can allocate
    bus_bits: Annotated[int, Field(ge=16, le=1 << 16)]
    clock_mhz: Annotated[float, Field(ge=10, le=100_000)]  # as NVML reports it: two transfers a cycle
    channels: Annotated[int, Field(ge=1, le=MAX_SLICES)]
    latency_ns: Annotated[float, Field(ge=0, le=100_000)]  # to a closed bank and back: activation and CAS
    write_queue_ns: Annotated[float, Field(ge=0, le=100_000)]  # of backlog before write-backs hold up L2
    efficiency: Annotated[float, Field(ge=0.01, le=1)]  # on streaming reads; refreshes pause for the rest
    write_efficiency: Annotated[float, Field(ge=0.01, le=1)]
    turnaround_ns: Nanoseconds  # that the bus loses in turning from reads to writes and back
    # The least that an access takes of the bus.
    burst_bytes: Annotated[int, Field(ge=32, le=LINE_BYTES, multiple_of=32)]
    inline_ecc: bool  # check bits share the data pins, as on GDDR
    inline_ecc_efficiency: Annotated[float, Field(ge=0.01, le=1)]  # the share of the bursts that they leave
    stripe_bytes: Interleave  # consecutive bytes in one channel
    banks: Annotated[int, Field(ge=1, le=256)]  # of one channel
    row_bytes: Interleave
    activate_ns: Nanoseconds  # tRCD: from opening a row to its first column
    precharge_ns: Nanoseconds  # tRP: to close a row
    min_open_ns: Nanoseconds  # tRAS: from opening a row to closing it
    activate_interval_ns: Nanoseconds  # tRRD: between opening two rows of one channel
    refresh_interval_ns: Annotated[float, Field(ge=1, le=1_000_000)]  # tREFI: each refresh closes all rows
    queue_entries: Annotated[int, Field(ge=1, le=1024)]  # among which a channel's scheduler picks
    mapping: Policy
    scheduler: Policy

    @property
    def peak_bytes_per_ns(self) -> float:
        return self.bus_bits / 8 * 2 * self.clock_mhz / 1000


class BusSpec(_Spec, frozen=True):
    """The link to the host, and the copy engines that drive it."""

    bytes_per_ns: Rate  # of the lanes, in each direction
    efficiency: Annotated[float, Field(ge=0.01, le=1)]  # the share of that which packets leave to data
    pageable_bytes_per_ns: Rate  # at which the host stages memory that is not pinned
    latency_ns: Annotated[float, Field(ge=0, le=1_000_000)]  # of every copy and memset


class PowerSpec(_Spec, frozen=True):
    """The board's power limit, which it holds by lowering the SM clock from `clock_mhz`."""

    limit_watts: Annotated[float, Field(ge=1, le=100_000)]
    window_ms: Annotated[float, Field(ge=0, le=100_000)]  # over which the power is averaged
    min_clock_mhz: Annotated[float, Field(ge=10, le=100_000)]
    starts_idle: bool  # else the device has been at its limit before its first launch
    locked_clock: bool  # it stays at clock_mhz whatever the power


@dataclass(frozen=True)
class Setting:
    key: str
    value: Any
    origin: Origin
    source: str


class Gpu(_Spec, frozen=True):
    name: str
    sm_version: Annotated[int, Field(ge=70, le=999)]
    sm_count: Annotated[int, Field(ge=1, le=MAX_SMS)]
    clock_mhz: Annotated[float, Field(ge=10, le=100_000)]
    launch: LaunchSpec
    sm: SmSpec
    pipes: PipeSpec
    tensor: TensorSpec
    fetch: FetchSpec
    lsu: LsuSpec
    tma: TmaSpec
    cluster: ClusterSpec
    l1: L1Spec
    l2: L2Spec
    dram: DramSpec
    bus: BusSpec
    power: PowerSpec
    ideal: tuple[IdealEvent, ...] = ()  # causes that are switched off, to see what they cost
    # The parameters that are set, as in "l2.replacement.bits", and the hash of each policy's file.
    policy: Mapping[str, Any] = {}
    policy_sources: Annotated[Mapping[str, PolicySource], Field(exclude=True, repr=False)] = {}
    provenance: Mapping[str, Provenance] = {}

    @property
    def joins_reads(self) -> bool:
        """Whether L2 has a request coalescer."""
        return self.sm_version >= 90

    @property
    def gpc_bounds(self) -> list[int]:
        """The first SM of each GPC, then the number of SMs."""
        firsts = accumulate(cycle(self.cluster.gpc_sms), initial=0)
        return [*takewhile(lambda first: first < self.sm_count, firsts), self.sm_count]

    def fields(self) -> list[Setting]:
        """List every field under its dotted key, with where its value came from."""
        unknown = Provenance(origin=Origin.ASSUMED)
        return [
            Setting(key, value, **dict(self.provenance.get(key, unknown)))
            for key, value in _flatten(self.model_dump(exclude={"provenance"}))
        ]

    def override(
        self,
        values: Mapping[str, object],
        origin: Origin = Origin.ASSUMED,
        source: str = "--set",
        folder: Path = Path(),
    ) -> "Gpu":
        """Give a copy with some dotted keys changed. A value is applied or refused, never adjusted.

        A policy's file is read anew, from `folder`, whenever it is named. Another policy starts afresh.
        """
        own = {each.key: each for each in self.fields()}

        def is_stale(key: str) -> bool:
            policy, name = split_parameter(key) or ("", "")
            return policy in values and (name == HASH or values[policy] != own[policy].value)

        kept = [each for key, each in own.items() if not is_stale(key)]
        changed = [Setting(key, value, origin, source) for key, value in values.items()]
        sources = {key: each for key, each in self.policy_sources.items() if key not in values}
        return build_gpu([*kept, *changed], source, folder, sources)


def _flatten(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def field_keys() -> list[str]:
    keys = []
    for name, field in Gpu.model_fields.items():
        parts = getattr(field.annotation, "model_fields", None)
        keys += [f"{name}.{part}" for part in parts] if parts else [name]
    return [key for key in keys if key not in ("policy", "policy_sources", "provenance")]


def build_gpu(
    settings: list[Setting],
    place: str,
    folder: Path | None = None,
    sources: Mapping[str, PolicySource] | None = None,
) -> Gpu:
    """Validate settings, of which later ones win. With a `folder`, read the policies that `sources` lacks."""
    known, by_key = field_keys(), {setting.key: setting for setting in settings}
    tree: dict[str, Any] = {"provenance": {}, "policy": {}, "policy_sources": dict(sources or {})}
    for key in POLICY_KEYS:
        choice = by_key[key].value if key in by_key else None
        if folder and isinstance(choice, str) and choice not in bundled_policies(key):
            _read_source(by_key, tree["policy_sources"], key, folder, place)
    for key, setting in sorted(by_key.items()):
        if parameter := split_parameter(key):
            value = (
                setting.value if parameter[1] == HASH else parameter_value(setting.value, f"{place}: {key}")
            )
            tree["policy"][key.removeprefix(PARAMETER_PREFIX)] = value
        elif key in known:
            group, _, name = key.rpartition(".")
            (tree.setdefault(group, {}) if group else tree)[name] = setting.value
        else:
            raise InputError(f"{place}: a GPU has no field {key!r}; {instead_of_field(key, known)}")
        tree["provenance"][key] = Provenance(origin=setting.origin, source=setting.source)
    return validated(Gpu, tree, place, if_missing='add it, or start from a preset with base = "a100"')


def instead_of_field(key: str, known: list[str]) -> str:
    """Give the next step for a key that is not known."""
    policy, _, name = key.removeprefix(PARAMETER_PREFIX).rpartition(".")
    if policy in POLICY_KEYS or key.startswith(PARAMETER_PREFIX):
        example = f"{PARAMETER_PREFIX}{policy if policy in POLICY_KEYS else 'sm.warp_policy'}.{name}"
        return f"a policy's parameter is set as in {example}"
    return RETIRED_FIELDS[key] if key in RETIRED_FIELDS else did_you_mean(key, known)


def _read_source(
    settings: dict[str, Setting], sources: dict[str, PolicySource], key: str, folder: Path, place: str
) -> None:
    if key not in sources:
        sources[key] = read_policy(key, settings[key].value, folder, place)
    hash_key, source = f"{PARAMETER_PREFIX}{key}.{HASH}", sources[key]
    found = Setting(hash_key, source.sha256, settings[key].origin, settings[key].value)
    if settings.setdefault(hash_key, found).value != source.sha256:
        raise InputError(f"{source.path}: has changed since {hash_key} was noted; set {key} to it again")
