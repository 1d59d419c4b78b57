"""How near each of the GPU's throughput limits a launch came."""

from cyclestack.analysis.roofline import nominal_ceilings
from cyclestack.models.gpu import Gpu
from cyclestack.sim.profile import KernelProfile
from cyclestack.traces.coalescing import SECTOR_BYTES
from cyclestack.traces.trace import WARP_LANES


def utilisation(launch: KernelProfile, gpu: Gpu) -> dict[str, float]:
    """Give the share of its peak that each unit in use reached over the launch, the busiest first."""
    counts = launch.events.groupby("event")["count"].sum()

    def total(*events: str) -> float:
        return float(sum(counts.get(event, 0) for event in events))

    pipes, lanes_per_sm = gpu.pipes, WARP_LANES / gpu.sm_count
    gb_per_s, ghz = nominal_ceilings(gpu).gb_per_s, gpu.clock_mhz / 1000
    dram_bytes = SECTOR_BYTES * total("dram.reads", "dram.writes")
    l2_bytes = SECTOR_BYTES * total("l2.read_hits", "l2.read_misses", "l2.writes")
    busy_cycles = {
        "instruction issue": launch.warp_instructions / gpu.sm_count / gpu.sm.schedulers,
        "DRAM bandwidth": dram_bytes / gb_per_s["dram"] * ghz,
        "L2 bandwidth": l2_bytes / gb_per_s["l2"] * ghz,
        "shared-memory bandwidth": total("shared.wavefronts") * gpu.lsu.wavefront_cycles / gpu.sm_count,
        "load/store issue": total("issue.lsu") * gpu.lsu.interval_cycles / gpu.sm_count,
        "FMA pipe": total("issue.fma", "issue.fma_heavy") * lanes_per_sm / pipes.fma_lanes,
        "ALU pipe": total("issue.alu") * lanes_per_sm / pipes.alu_lanes,
        "FP16 pipe": total("issue.fp16") * lanes_per_sm / pipes.fp16_lanes,
        "FP64 pipe": total("issue.fp64") * lanes_per_sm / pipes.fp64_lanes,
        "special-function pipe": total("issue.xu") * lanes_per_sm / pipes.xu_lanes,
    }
    ranked = sorted(busy_cycles.items(), key=lambda each: -each[1])
    return {unit: cycles / max(launch.cycles, 1) for unit, cycles in ranked if cycles}
