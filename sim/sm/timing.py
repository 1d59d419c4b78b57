"""The numbers of a `Gpu` that the SMs go by, in the units that they use. All SMs share one copy."""

from cyclestack.base.jit import Record
from cyclestack.isa.code.sizes import LINE_BYTES
from cyclestack.models.gpu import Gpu
from cyclestack.sim.clocking.units import as_ticks
from cyclestack.sim.sm.tensor_pipe import TensorTiming, set_up_tensor_timing
from cyclestack.traces.coalescing import SECTOR_BYTES


class SmTiming(Record):
    schedulers: int
    counted_scoreboards: int  # a mask of those on which some DEPBAR allows a count
    read_window_cycles: int
    bank_words: int
    operand_read_cycles: int
    branch_cycles: int
    store_drain_cycles: int
    refetch_cycles: int
    switch_cycles: int
    barrier_cycles: int
    exit_cycles: int
    cycles_per_ns: float
    max_sleep_ns: int
    # The load-store unit.
    queue_entries: int
    global_queue_entries: int
    texture_queue_entries: int
    entry_cycles: int
    queue_interval_cycles: int
    lsu_interval_cycles: int
    operand_release_cycles: int
    backlog_cycles: int
    tag_backlog_cycles: int
    pipeline_cycles: int
    wavefront_ticks: int
    write_back_ticks: int
    reply_ticks: int
    return_queues: int
    try_wait_cycles: int
    async_entries: int
    tensor: TensorTiming


def set_up_timing(timing: SmTiming, gpu: Gpu) -> None:
    sm, lsu, l1 = gpu.sm, gpu.lsu, gpu.l1
    timing.schedulers = sm.schedulers
    timing.read_window_cycles, timing.bank_words = sm.register_read_window_cycles, sm.register_bank_words
    timing.operand_read_cycles = sm.operand_read_cycles
    timing.branch_cycles, timing.refetch_cycles = sm.branch_cycles, sm.refetch_cycles
    timing.switch_cycles, timing.barrier_cycles = sm.switch_cycles, sm.barrier_cycles
    timing.store_drain_cycles = l1.store_drain_cycles
    timing.exit_cycles = sm.exit_cycles
    timing.cycles_per_ns, timing.max_sleep_ns = gpu.clock_mhz / 1000, sm.max_sleep_ns
    timing.queue_entries, timing.global_queue_entries = lsu.queue_entries, lsu.global_queue_entries
    timing.entry_cycles, timing.queue_interval_cycles = lsu.entry_cycles, lsu.queue_interval_cycles
    timing.lsu_interval_cycles = lsu.interval_cycles
    timing.operand_release_cycles = lsu.operand_release_cycles
    timing.backlog_cycles, timing.pipeline_cycles = lsu.backlog_cycles, lsu.pipeline_cycles
    timing.wavefront_ticks = as_ticks(lsu.wavefront_cycles)
    timing.write_back_ticks = as_ticks(LINE_BYTES / l1.hit_bytes_per_cycle)
    timing.reply_ticks = as_ticks(SECTOR_BYTES / l1.reply_bytes_per_cycle)
    timing.texture_queue_entries, timing.return_queues = lsu.texture_queue_entries, l1.return_queues
    timing.try_wait_cycles, timing.async_entries = lsu.try_wait_cycles, lsu.async_entries
    timing.tag_backlog_cycles = lsu.tag_backlog_cycles
    set_up_tensor_timing(timing.tensor, gpu)
