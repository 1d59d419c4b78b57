"""A launch's time and energy at each clock below the one at which it was simulated."""

from dataclasses import replace

import numpy as np

from cyclestack.base.jit import Array
from cyclestack.models.energy import ACTIVITIES, EnergyModel
from cyclestack.models.gpu import Gpu
from cyclestack.sim.results.energy import joules_per_amount, priced
from cyclestack.sim.results.peaks import dram_cycles, pipe_cycles
from cyclestack.sim.results.profile import KernelProfile, Throttle
from cyclestack.traces.coalescing import SECTOR_BYTES

_CLOCK_STEP_MHZ = 15  # as NVIDIA's GPUs list their clocks
# Of the norm that blends DRAM's time with the core's. 1 would add them, and infinity take the longer.
_OVERLAP = 4
_DURATION, _DRAM_SHARE = "gpu__time_duration.sum", "dram__throughput.avg.pct_of_peak_sustained_elapsed"


class LowerClocks:
    """The arrays have an entry for each clock, from the top one down."""

    def __init__(self, kernel: KernelProfile, gpu: Gpu, model: EnergyModel) -> None:
        assert kernel.energy is not None
        self._kernel, self._gpu, self._model = kernel, gpu, model
        self._profiles: dict[int, KernelProfile] = {}
        steps = max((gpu.clock_mhz - gpu.power.min_clock_mhz) // _CLOCK_STEP_MHZ, 0)
        self.clocks_mhz = gpu.clock_mhz - _CLOCK_STEP_MHZ * np.arange(steps + 1)
        stretch = _stretch(kernel, gpu, gpu.clock_mhz / self.clocks_mhz)
        self.added_cycles = np.round(kernel.cycles * (stretch - 1)).astype(np.int64)
        amounts = kernel.energy.groupby("activity")["amount"].sum().reindex(list(ACTIVITIES), fill_value=0)
        prices = joules_per_amount(model, gpu, self.clocks_mhz, 1 + self.added_cycles / kernel.cycles)
        self.joules = prices @ amounts.to_numpy()

    def step_within(self, spare_joules: float = 0.0) -> int:
        """Give the highest clock at which the limit and `spare_joules` cover it, else the lowest."""
        seconds = (self._kernel.cycles + self.added_cycles) / self._gpu.clock_mhz / 1e6
        fits = self.joules <= self._gpu.power.limit_watts * seconds + spare_joules
        return int(fits.argmax()) if fits.any() else len(fits) - 1

    def applied(self, launch: KernelProfile, step: int) -> KernelProfile:
        """Give this launch, or a repeat of it, at one of the clocks. Repeats share their tables."""
        if step not in self._profiles:
            throttle = Throttle(float(self.clocks_mhz[step]), int(self.added_cycles[step])) if step else None
            kernel = replace(self._kernel, throttle=throttle)
            metrics, stretch = dict(kernel.metrics), kernel.device_cycles / self._kernel.device_cycles
            metrics[_DURATION] = kernel.device_cycles * 1000 / self._gpu.clock_mhz
            if _DRAM_SHARE in metrics:
                metrics[_DRAM_SHARE] /= stretch
            assert kernel.energy is not None
            self._profiles[step] = priced(
                replace(kernel, metrics=metrics), kernel.energy, self._gpu, self._model
            )
        found = self._profiles[step]
        return replace(
            launch,
            throttle=found.throttle,
            metrics=found.metrics,
            energy=found.energy,
            timeline=found.timeline,
        )


def _stretch(kernel: KernelProfile, gpu: Gpu, slowdowns: Array) -> Array:
    """DRAM keeps its own clock, so the more a launch is bound by DRAM, the less it loses."""
    counts = {str(name): count for name, count in kernel.events.groupby("event")["count"].sum().items()}
    efficiency = gpu.dram.efficiency * (gpu.dram.inline_ecc_efficiency if gpu.dram.inline_ecc else 1)
    dram = min(dram_cycles(counts, gpu) / efficiency / kernel.cycles, 1.0)
    blended = (dram**_OVERLAP + (1 - dram**_OVERLAP) * slowdowns**_OVERLAP) ** (1 / _OVERLAP)
    l2_bytes = SECTOR_BYTES * sum(
        counts.get(f"l2.{each}", 0) for each in ("read_hits", "read_misses", "writes")
    )
    busiest_cycles = max(
        kernel.warp_instructions / (gpu.sm_count * gpu.sm.schedulers),
        l2_bytes / gpu.l2.peak_bytes_per_cycle,
        *pipe_cycles(counts, gpu).values(),
    )
    return np.asarray(np.maximum(blended, min(busiest_cycles / kernel.cycles, 1.0) * slowdowns))
