"""The parts of a GPU, or of some of its SMs with their share of the memory system, wired together."""

from dataclasses import dataclass

import numpy as np

from cyclestack.base.jit import NONE, Array, Storage, Table, as_array, connect, follow, view, zeros
from cyclestack.base.memo import by_identity
from cyclestack.isa.code.program import Kernel
from cyclestack.models.gpu import Gpu
from cyclestack.sim.clocking.alarms import round_up
from cyclestack.sim.clocking.units import NEVER, as_ticks
from cyclestack.sim.engine.dispatcher import Dispatcher, set_up_dispatcher
from cyclestack.sim.engine.gpc import Gpc
from cyclestack.sim.engine.ledgers import Ledgers
from cyclestack.sim.engine.plugging import plugs_for
from cyclestack.sim.engine.simulation import Portion, Sharing, Simulation, counter_layout
from cyclestack.sim.feed.channels import MAX_LAUNCHES, Feed, Source
from cyclestack.sim.feed.loading import CONSTANT_LINE_BYTES
from cyclestack.sim.feed.supply import MAX_WAITING_BLOCKS
from cyclestack.sim.host.forecast import Forecast
from cyclestack.sim.ledger.account import MAX_READY_LISTS
from cyclestack.sim.ledger.causes import DISPATCH_STALL, L2_MISS, MAX_INSTRUCTIONS, MIO_THROTTLE, NOT_SELECTED
from cyclestack.sim.ledger.spans import SPAN_ROWS, SpanLog
from cyclestack.sim.memory.contents import L2Contents
from cyclestack.sim.memory.crossbar import MAX_PACKETS, Crossbar
from cyclestack.sim.memory.l2_state import L2, set_up_l2
from cyclestack.sim.policies.plug import DISPATCHER
from cyclestack.sim.sm.building import build_sms, ideal_events
from cyclestack.sim.sm.code import POLLS_FAR, ReadyList, Static
from cyclestack.sim.sm.decode import decode_for
from cyclestack.sim.sm.fetch import INSTRUCTIONS_PER_LINE
from cyclestack.sim.sm.occupancy import occupancy
from cyclestack.sim.sm.state import LaunchSetup, Sm
from cyclestack.sim.sync.cluster_network import Network, set_up_network
from cyclestack.sim.sync.ordering import Emulation
from cyclestack.traces.coalescing import describe_accesses
from cyclestack.traces.trace import Trace

_POOL_WORDS = 1 << 23
_CONSTANT_LINES = (1 << 24) // CONSTANT_LINE_BYTES  # of one launch's banks
_decoded, _accesses = by_identity(decode_for), by_identity(describe_accesses)


@by_identity
def _pcs(kernel: Kernel) -> Array:
    return np.array([each.pc for each in kernel.instructions])


@dataclass(frozen=True)
class Resident:
    """Where a launch lies in the chip's tables."""

    slot: int
    instructions: range
    ready_lists: Array  # of each instruction
    counts: Array
    blocks_per_sm: int
    awaits_other_blocks: bool


class Chip:
    """Each part is an array of records, most of them of one, since that is how compiled code takes it."""

    def __init__(
        self, gpu: Gpu, portion: Portion, contents: L2Contents, most_lines: int, gpcs: int = 1
    ) -> None:
        self.gpu, self.storage, self.spans = gpu, Storage(), zeros(SpanLog)
        self.layout = layout = counter_layout(gpu, portion)
        self.gpcs, self.ledgers = self._build_gpcs(portion.sms, gpcs), Ledgers(gpcs, layout)
        self.events = self.ledgers.events[:1]  # the first has those of the memory system too
        self.plugs = plugs_for(gpu, layout.instances, contents)
        self.plugs.count_in(self.events, layout.instances)
        as_array(self.storage.allocate(self.plugs.records[DISPATCHER].sms, portion.sms))["number"] = range(
            portion.sms
        )
        self.code, self.setups = zeros(Static, MAX_INSTRUCTIONS), zeros(LaunchSetup, MAX_LAUNCHES)
        self.ready_lists, self.emulations = zeros(ReadyList, MAX_READY_LISTS), zeros(Emulation, MAX_LAUNCHES)
        self.dispatchers, self.forecasts = zeros(Dispatcher), zeros(Forecast, portion.sms)
        set_up_dispatcher(self.dispatchers[0], gpu, portion.bandwidth)
        self.crossbars, self.feeds = self._build_crossbar(portion.sms), self._build_feed(portion.sms)
        self.l2s = self._build_l2(portion, contents)
        self.networks = zeros(Network)
        set_up_network(self.networks[0], gpu)
        self.storage.allocate(self.networks[0].messages)
        self.sms = self._build_sms(portion.sms, most_lines)
        connect(as_array(self.gpcs)["sms"], self.sms)
        connect(as_array(self.gpcs)["forecasts"], self.forecasts)
        self._list_numbers: dict[tuple[int, ...], int] = {}
        self._free_slots = list(reversed(range(MAX_LAUNCHES)))
        self._code_end = self._launches = 0

    def has_room(self, trace: Trace) -> bool:
        """The code of launches that have ended is given up only with the chip."""
        return bool(self._free_slots) and self._code_end + len(trace.kernel.instructions) < MAX_INSTRUCTIONS

    def load(self, simulation: Simulation) -> Resident:
        trace, slot = simulation.trace, self._free_slots.pop()
        first_constant_line = self._launches % 4096 * _CONSTANT_LINES
        code = self._load_code(trace.kernel, first_constant_line)
        instructions = range(self._code_end, self._code_end + len(code))
        self._code_end, self._launches = (
            round_up(instructions.stop, INSTRUCTIONS_PER_LINE),
            self._launches + 1,
        )
        fit, setup = occupancy(trace.shape, self.gpu, trace.kernel.origin), self.setups[slot]
        setup.first_instruction, setup.last_instruction = instructions[0], instructions[-1]
        setup.needs.warps, setup.needs.warp_registers = trace.shape.warps_per_block, fit.warp_registers
        setup.needs.shared_bytes, setup.needs.carveout_bytes = fit.block_shared_bytes, fit.carveout_bytes
        progress, source = self.dispatchers[0].launches[slot], self.feeds[0].sources[slot]
        progress.blocks, progress.completed = len(simulation.blocks), 0
        setup.cluster_blocks = progress.cluster_blocks = source.cluster_blocks = trace.shape.cluster_blocks
        source.first_instruction, source.first_constant_line = instructions.start, first_constant_line
        source.warps_per_block, source.ideal = trace.shape.warps_per_block, ideal_events(self.gpu)
        as_array(self.storage.allocate(source.accesses, len(code)))[:] = _accesses(trace.kernel)
        counts = as_array(self.storage.allocate(source.counts, len(code)))
        if simulation.sharing:
            self._add_other_sms(simulation.sharing, source, simulation.portion, fit.blocks_per_sm)
        if simulation.span_listeners:
            self._keep_spans()
        awaits_others = trace.shape.cluster_blocks > 1 or bool((code["polls"] == POLLS_FAR).any())
        return Resident(
            slot, instructions, code["ready_list"].copy(), counts, fit.blocks_per_sm, awaits_others
        )

    def unload(self, resident: Resident) -> None:
        self.emulations[resident.slot].is_timed = 0
        self._free_slots.append(resident.slot)

    def _build_crossbar(self, sms: int) -> Table[Crossbar]:
        crossbars = zeros(Crossbar)
        crossbar = crossbars[0]
        outboxes = as_array(self.storage.allocate(crossbar.outboxes, len(self.gpcs)))
        outboxes["first"] = outboxes["stop"] = MAX_PACKETS * as_array(self.gpcs)["first_sm"] // sms
        outboxes["next_cycle"] = as_array(crossbar.due_cycles)[:] = NEVER
        ports = as_array(self.storage.allocate(crossbar.ports, sms))
        ports["question_cycle"] = -1
        l1, tma = self.gpu.l1, self.gpu.tma
        self.storage.allocate_each(
            ports["replies"], l1.pending_lines + l1.pending_stores + tma.pending_lines + 1
        )
        return crossbars

    def _build_feed(self, sms: int) -> Table[Feed]:
        feeds, channels = zeros(Feed), sms * self.gpu.sm.max_blocks + 2 * MAX_WAITING_BLOCKS
        words = self.storage.allocate(feeds[0].pool.words, _POOL_WORDS)
        connect(as_array(self.storage.allocate(feeds[0].readers_pools, len(self.gpcs)))["words"], words)
        self.storage.allocate(feeds[0].channels, channels)
        self.storage.allocate(feeds[0].free_channels, channels)
        return feeds

    def _build_l2(self, portion: Portion, contents: L2Contents) -> Table[L2]:
        l2s = zeros(L2)
        l2 = l2s[0]
        set_up_l2(l2, self.gpu, portion.bandwidth, self.plugs.records, self.storage)
        connect(l2.crossbar, self.crossbars)
        contents.lend_to(l2)
        connect(l2.events, self.events)
        connect(l2.backing.dram.events, self.events)
        l2.backing.is_free = ideal_events(self.gpu) & L2_MISS
        return l2s

    def _build_sms(self, count: int, most_lines: int) -> Table[Sm]:
        sms = build_sms(self.gpu, count, most_lines, self.plugs.records, self.storage)
        columns, accounts = as_array(sms), self._accounts(sms)
        for pointers, target in (
            (columns["l1"]["endpoint"]["crossbar"], self.crossbars),
            (columns["feed"], self.feeds),
            (columns["network"], self.networks),
            (columns["code"], self.code),
            (columns["launches"], self.setups),
            (columns["emulations"], self.emulations),
            (accounts["spans"], self.spans),
        ):
            connect(pointers, as_array(target))
        for number, gpc in enumerate(self.gpcs):
            own = slice(gpc.first_sm, gpc.stop_sm)
            self._connect_gpc(number, columns[own], accounts[own])
        return sms

    def _connect_gpc(self, number: int, sms: Array, accounts: Array) -> None:
        for pointers, targets in (
            (sms["events"], self.ledgers.events),
            (sms["fetch"]["events"], self.ledgers.events),
            (sms["l1"]["events"], self.ledgers.events),
            (sms["l1"]["endpoint"]["outbox"], view(self.crossbars[0].outboxes)),
            (sms["pool"], view(self.feeds[0].readers_pools)),
            (accounts["stacks"], self.ledgers.stacks),
            (accounts["states"], self.ledgers.states),
        ):
            connect(pointers, as_array(targets)[number : number + 1])
        if number:  # a plug holds what its hook is being shown
            plugs = self.storage.allocate(sms[0].plugs, len(self.plugs.records))
            as_array(plugs)[:] = self.plugs.records
            connect(sms["plugs"], plugs)

    def _accounts(self, sms: Table[Sm]) -> Array:
        return np.asarray(as_array(sms)["schedulers"]["account"][:, : self.gpu.sm.schedulers])

    @staticmethod
    def _build_gpcs(sms: int, count: int) -> Table[Gpc]:
        gpcs = zeros(Gpc, count)
        for number, gpc in enumerate(gpcs):
            gpc.first_sm = gpc.sm = sms * number // count
            gpc.stop_sm = sms * (number + 1) // count
        return gpcs

    def _load_code(self, kernel: Kernel, first_constant_line: int) -> Array:
        decoded, needs = _decoded(kernel, self.gpu)
        code = as_array(self.code)[self._code_end :][: len(decoded)]
        code[:] = decoded
        self.plugs.pcs[self._code_end :][: len(decoded)] = _pcs(kernel)
        code["constant_line"][decoded["constant_line"] != NONE] += first_constant_line
        numbers = [self._list_numbers.setdefault(each, len(self._list_numbers)) for each in needs]
        for number, (*needed, throttle) in zip(numbers, needs, strict=True):
            as_array(self.ready_lists)[number] = tuple(needed)
            as_array(self.ledgers.states)["obstacle_reasons"][:, number] = (
                NOT_SELECTED,
                DISPATCH_STALL,
                throttle,
                MIO_THROTTLE,
            )
        code["ready_list"] = np.array(numbers)[decoded["ready_list"]]
        connect(as_array(self.sms)["ready_lists"], self.ready_lists[: len(self._list_numbers)])
        counted = np.bitwise_or.reduce(code["awaited_mask"] & ~code["wait_mask"])
        follow(self.sms[0].timing).counted_scoreboards |= int(counted)
        return np.asarray(code)

    def _add_other_sms(self, sharing: Sharing, source: Source, portion: Portion, blocks_per_sm: int) -> None:
        l2 = self.l2s[0]
        others = l2.backing.others
        others.are_there, others.timed_ticks = 1, as_ticks(portion.bandwidth)
        others.joining_groups = max(round(self.gpu.sm_count / self.gpu.tma.joining_sms), 1)
        others.wave_blocks = portion.sms * blocks_per_sm
        source.private_wave_blocks = sharing.is_private_in_l1 * self.gpu.sm_count * blocks_per_sm
        others.hides_lines, others.row_length = sharing.is_private_in_l2, sharing.instructions.shape[1]
        connect(others.instructions, sharing.instructions.reshape(-1))
        connect(others.wave_rows, sharing.wave_rows)
        self.storage.allocate(others.updaters, 2 * l2.partitions[0].ways.length)

    def _keep_spans(self) -> None:
        if not self.spans[0].rows.length:
            self.storage.allocate(self.spans[0].rows, SPAN_ROWS)
            self._accounts(self.sms)["keeps_spans"] = 1
