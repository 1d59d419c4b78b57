"""What the device attributes and clocks of an Nsight Compute profile say about a GPU."""

from collections.abc import Mapping

import numpy as np

from cyclestack.base.errors import InputError
from cyclestack.models.gpu import MAX_L1_BYTES, Gpu, Origin
from cyclestack.models.products import preset_named

_ATTRIBUTE = "device__attribute_"
_FIELD_OF_METRIC = {
    _ATTRIBUTE + "multiprocessor_count": "sm_count",
    _ATTRIBUTE + "max_warps_per_multiprocessor": "sm.max_warps",
    _ATTRIBUTE + "max_blocks_per_multiprocessor": "sm.max_blocks",
    _ATTRIBUTE + "max_registers_per_multiprocessor": "sm.registers",
    _ATTRIBUTE + "reserved_shared_memory_per_block": "l1.reserved_shared_bytes",
    _ATTRIBUTE + "l2_cache_size": "l2.size_bytes",
    _ATTRIBUTE + "global_memory_bus_width": "dram.bus_bits",
    "launch__shared_mem_config_size": "l1.min_carveout_bytes",
}
# For a profile without L2's clock: by architecture, then by the SM's clock in MHz, as other profiles show
# them. Beyond these the preset's ratio holds.
_L2_CLOCK_RATIOS = {
    75: {420: 2.04, 585: 1.46, 900: 0.95},
    89: {1540: 0.94, 2220: 0.89, 2490: 0.85},
    90: {1100: 1.0, 1480: 1.14, 1590: 1.07, 1820: 0.94},
}
_NARROWEST_HBM_BITS = 1024
_CARVEOUT_STEP_BYTES = 32 << 10


def architecture_of(numbers: Mapping[str, float], texts: Mapping[str, str], place: str) -> int:
    if (major := numbers.get(_ATTRIBUTE + "compute_capability_major")) is not None:
        return int(10 * major + numbers.get(_ATTRIBUTE + "compute_capability_minor", 0))
    if (digits := texts.get("CC", "").replace(".", "").replace(",", "")).isdecimal():
        return int(digits)
    raise InputError(f"{place}: no compute capability among its metrics; export with ncu --page raw --csv")


def product_of(texts: Mapping[str, str]) -> str | None:
    return texts.get(_ATTRIBUTE + "display_name")


def refine(preset: Gpu, numbers: Mapping[str, float], texts: Mapping[str, str], place: str) -> Gpu:
    values: dict[str, object] = {
        field: int(numbers[metric]) for metric, field in _FIELD_OF_METRIC.items() if metric in numbers
    }
    values["name"] = product_of(texts) or preset.name
    values["sm_version"] = max(architecture_of(numbers, texts, place), preset.sm_version)
    values |= _memory_shape(preset, numbers) | _shared_memory(preset, numbers) | _clocks(preset, numbers)
    values["launch.isolated"] = True
    gpu = preset.override(values, Origin.MEASURED, place)
    ratios = _L2_CLOCK_RATIOS.get(preset.sm_version)
    if ratios and "l2.clock_ratio" not in values and gpu.clock_mhz <= max(ratios):
        ratio = np.interp(gpu.clock_mhz, list(ratios), list(ratios.values()))
        gpu = gpu.override({"l2.clock_ratio": float(ratio)}, Origin.ASSUMED, "other profiles at that clock")
    if (slowdown := _fp32_slowdown(preset, texts)) in (None, gpu.pipes.tensor_fp32_slowdown):
        return gpu
    return gpu.override({"pipes.tensor_fp32_slowdown": slowdown}, Origin.ASSUMED, "the board's name")


def _fp32_slowdown(preset: Gpu, texts: Mapping[str, str]) -> int | None:
    """GeForce RTX boards accumulate in FP32 at half the rate of the same chip on most other boards."""
    name = product_of(texts)
    return None if name is None or preset_named(name) == preset.name else 2 if "GeForce RTX" in name else 1


def _working_slices(preset: Gpu, numbers: Mapping[str, float]) -> int:
    """The attribute counts disabled slices too; the cache's size tells how many work. 0 if it is missing."""
    slices = int(numbers.get(_ATTRIBUTE + "l2s_count", 0))
    working = round(numbers.get(_ATTRIBUTE + "l2_cache_size", 0) * preset.l2.slices / preset.l2.size_bytes)
    return working if slices / 2 < working < slices else slices


def _memory_shape(preset: Gpu, numbers: Mapping[str, float]) -> dict[str, object]:
    values: dict[str, object] = {}
    if slices := _working_slices(preset, numbers):
        values["l2.slices"] = slices
    if bus_bits := numbers.get(_ATTRIBUTE + "global_memory_bus_width"):
        values["dram.channels"] = max(round(preset.dram.channels * bus_bits / preset.dram.bus_bits), 1)
        values["dram.inline_ecc"] = (
            bool(numbers.get(_ATTRIBUTE + "ecc_enabled")) and bus_bits < _NARROWEST_HBM_BITS
        )
    return values


def _shared_memory(preset: Gpu, numbers: Mapping[str, float]) -> dict[str, object]:
    """Where it differs from the preset's, as on sm_87, the cache beside the largest carve-out stays."""
    largest = max(preset.l1.carveouts_bytes)
    most = int(numbers.get(_ATTRIBUTE + "max_shared_memory_per_multiprocessor") or largest)
    if most == largest or most > MAX_L1_BYTES:
        return {}
    sizes = {*preset.l1.carveouts_bytes, *range(largest, most, _CARVEOUT_STEP_BYTES), most}
    return {
        "l1.carveouts_bytes": sorted(size for size in sizes if size <= most),
        "l1.size_bytes": preset.l1.size_bytes - largest + most,
    }


def _clocks(preset: Gpu, numbers: Mapping[str, float]) -> dict[str, object]:
    # A profile's clock is already the one that the board held.
    values: dict[str, object] = {"power.locked_clock": True}
    held_mhz = _measured_mhz(numbers, "gpc") or _measured_mhz(numbers, "sm")
    if sm_mhz := held_mhz or numbers.get(_ATTRIBUTE + "clock_rate", 0) / 1e3:
        values["clock_mhz"] = sm_mhz
        if l2_mhz := _measured_mhz(numbers, "lts") or _l2_mhz_from_rates(preset, numbers):
            values["l2.clock_ratio"] = l2_mhz / sm_mhz
    rated_mhz = numbers.get(_ATTRIBUTE + "memory_clock_rate", 0) / 1e3
    if dram_mhz := _measured_mhz(numbers, "dram") or rated_mhz:
        values["dram.clock_mhz"] = dram_mhz
        # DRAM timings are counted in its own cycles. This also cancels the low reading
        # that all clocks of a very short kernel share.
        values["dram.latency_ns"] = preset.dram.latency_ns * (rated_mhz or dram_mhz) / dram_mhz
    return values


def _measured_mhz(numbers: Mapping[str, float], unit: str) -> float:
    """Most sections give a unit's cycles, and only some their rate. 0 if the profile has neither."""
    name, duration_ns = f"{unit}__cycles_elapsed", numbers.get("gpu__time_duration.sum")
    if per_second := numbers.get(f"{name}.avg.per_second"):
        return per_second / 1e6
    cycles = numbers.get(f"{name}.avg") or numbers.get(f"{name}.max", 0)
    return 1e3 * cycles / duration_ns if duration_ns else 0


def _l2_mhz_from_rates(preset: Gpu, numbers: Mapping[str, float]) -> float:
    """Older profiles lack L2's cycles, but give its sectors both by the second and by the cycle."""
    per_cycle = numbers.get("lts__t_sectors.avg.per_cycle_elapsed", 0) * _working_slices(preset, numbers)
    return numbers.get("lts__t_sectors.sum.per_second", 0) / per_cycle / 1e6 if per_cycle else 0
