"""A performance-monitoring unit as validated, frozen data: the hybrid array and its rivals."""

import os
from collections.abc import Mapping
from importlib.resources import as_file, files
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import BaseModel, Field, model_validator

from cyclestack.base.errors import InputError, did_you_mean
from cyclestack.base.files import read_toml
from cyclestack.base.validation import check_format, validated

FORMAT = 1
MAX_LOW_BITS = 62  # a low part and a cycle's increment must add up inside an int64
MAX_COUNTERS = 1 << 20

Positive = Annotated[int, Field(strict=True, ge=1, le=1 << 32)]
Index = Annotated[int, Field(strict=True, ge=0)]
Threshold = Annotated[int, Field(strict=True, ge=0, lt=1 << 62)]  # 0 is off
Coefficient = Annotated[float, Field(strict=True, ge=0, le=1e9)]
Signal = Literal["amount", "level_high", "edge_rise", "edge_fall", "level_low"]


class CostModel(BaseModel, frozen=True, extra="forbid", defer_build=True):
    """Assumed round figures, to rank designs. A gate is the area of a two-input NAND."""

    gate_um2: Coefficient = 0.1
    flip_flop_gates: Coefficient = 6.0
    sram_bit_gates: Coefficient = 0.75  # two ports, with its share of the periphery
    incrementer_bit_gates: Coefficient = 3.0
    adder_bit_gates: Coefficient = 7.0
    comparator_bit_gates: Coefficient = 3.0
    multiplexer_bit_gates: Coefficient = 2.0
    gate_leakage_nw: Coefficient = 1.0
    flip_flop_clock_fj: Coefficient = 0.5  # every cycle: no clock gating
    increment_fj: Coefficient = 10.0
    sram_bit_access_fj: Coefficient = 10.0
    clock_mhz: Annotated[Coefficient, Field(gt=0)] = 1500.0
    sample_byte_pj: Coefficient = 40.0  # to write a byte of a sample to DRAM


class Count(BaseModel, frozen=True, extra="forbid", defer_build=True):
    """One event to count. A name without an instance, such as `issued`, stands for all its instances."""

    event: str
    signal: Signal = "amount"
    threshold: Threshold = 0
    slot: Index | None = None  # by default the event's number modulo the number of counters


class Design(BaseModel, frozen=True, extra="forbid", defer_build=True):
    format: Literal[1] = 1
    name: str
    kind: str
    counters: Annotated[Positive, Field(le=MAX_COUNTERS)]  # in one unit
    counter_bits: Annotated[Positive, Field(le=64)] = 64
    max_increment: Positive = 1  # what one counter's input can carry in a cycle
    count: tuple[Count, ...] = ()  # by default, every event that can be counted
    cost: CostModel = CostModel()

    @model_validator(mode="after")
    def _thresholds_fit(self) -> Self:
        for count in self.count:
            if count.threshold >> self.counter_bits:
                raise ValueError(
                    f"the threshold of {count.event} does not fit {self.counter_bits} bits; lower it"
                )
        return self


class WiredDesign(Design, frozen=True):
    """Each counter picks one of a few events that are wired to it."""

    units: Annotated[Positive, Field(le=MAX_COUNTERS)] | Literal["auto"] = 1  # auto: a counter for each event
    inputs_per_counter: Annotated[Positive, Field(le=256)] = 1
    mode: Index = 0  # the input that every counter picks when `count` is empty
    threshold: Threshold = 0  # of every counter then

    @model_validator(mode="after")
    def _wiring_exists(self) -> Self:
        if self.mode >= self.inputs_per_counter:
            raise ValueError(
                f"mode = {self.mode} needs more than inputs_per_counter = {self.inputs_per_counter}; "
                "modes count from 0"
            )
        if self.units != "auto" and self.units * self.counters > MAX_COUNTERS:
            raise ValueError(f"units times counters is over {MAX_COUNTERS:,}; use fewer")
        if self.threshold and self.count:
            raise ValueError("threshold is for a design with no count; give each event of count its own")
        if self.threshold >> self.counter_bits:
            raise ValueError(f"the threshold does not fit {self.counter_bits} bits; lower it")
        return self

    def units_for(self, events: int) -> int:
        return max(1, -(-events // self.counters)) if self.units == "auto" else self.units


class FlatDesign(WiredDesign, frozen=True):
    kind: Literal["flat"] = "flat"


class SplitDesign(WiredDesign, frozen=True):
    """Low bits in registers, and a word of SRAM for each counter that is updated one at a time."""

    low_bits: Annotated[Positive, Field(le=MAX_LOW_BITS)]
    visit_cycles: Annotated[Positive, Field(le=1 << 20)] = 1

    @model_validator(mode="after")
    def _has_high_bits(self) -> Self:
        if self.low_bits >= self.counter_bits:
            raise ValueError(
                f"low_bits = {self.low_bits} leaves none of counter_bits = {self.counter_bits} for the SRAM; "
                'lower it, or use kind = "flat"'
            )
        return self


class HybridDesign(SplitDesign, frozen=True):
    kind: Literal["hybrid"] = "hybrid"
    interrupt: Literal["arm_and_trigger", "compare_in_sweep"] = "arm_and_trigger"

    @property
    def high_bits(self) -> int:
        return self.counter_bits - self.low_bits


class LargestFirstDesign(SplitDesign, frozen=True):
    kind: Literal["largest_first"] = "largest_first"


class LargestRecentDesign(SplitDesign, frozen=True):
    kind: Literal["largest_recent"] = "largest_recent"
    flush_threshold: Positive  # the T of LR(T)

    @model_validator(mode="after")
    def _threshold_is_reachable(self) -> Self:
        if self.flush_threshold >> self.low_bits:
            raise ValueError(
                f"flush_threshold = {self.flush_threshold} does not fit low_bits = {self.low_bits}; lower it"
            )
        return self


class SharedDesign(Design, frozen=True):
    """Any event can reach a counter, and groups of `counters` events take turns."""

    @model_validator(mode="after")
    def _has_no_fixed_counter(self) -> Self:
        for count in self.count:
            if count.slot is not None or count.threshold:
                raise ValueError(
                    f"{count.event} shares its counter, so it has no slot and no threshold; remove them"
                )
        return self


class MultiplexedDesign(SharedDesign, frozen=True):
    kind: Literal["multiplexed"] = "multiplexed"
    slice_cycles: Positive


class MultiPassDesign(SharedDesign, frozen=True):
    kind: Literal["multi_pass"] = "multi_pass"


KINDS: Mapping[str, type[Design]] = {
    kind.model_fields["kind"].default: kind
    for kind in (
        HybridDesign,
        FlatDesign,
        LargestFirstDesign,
        LargestRecentDesign,
        MultiplexedDesign,
        MultiPassDesign,
    )
}
DesignChoice: TypeAlias = str | os.PathLike[str] | Mapping[str, Any] | Design
_PRESETS = files("cyclestack.models") / "counter_presets"


def preset_names() -> list[str]:
    return sorted(
        file.name.removesuffix(".toml") for file in _PRESETS.iterdir() if file.name.endswith(".toml")
    )


def load_design(choice: DesignChoice) -> Design:
    """Give the design for a preset's name, a TOML file, or a mapping with the keys of such a file."""
    if isinstance(choice, Design):
        return choice
    if isinstance(choice, Mapping):
        return _from_table({"name": "design", **choice}, "design")
    if choice in preset_names():
        with as_file(_PRESETS / f"{choice}.toml") as path:
            return _from_table({"name": choice, **read_toml(path)}, str(choice))
    path = Path(choice)
    if not path.suffix and not path.exists():
        raise InputError(
            f"{choice}: neither a counter preset nor a file; {did_you_mean(str(choice), preset_names())}"
        )
    return _from_table({"name": path.stem, **read_toml(path)}, str(path))


def _from_table(table: dict[str, Any], origin: str) -> Design:
    check_format(table, FORMAT, origin)
    if (base := table.pop("base", None)) is not None:
        if base not in preset_names():
            raise InputError(f"{origin}: no preset {base!r}; {did_you_mean(str(base), preset_names())}")
        preset = load_design(base).model_dump(exclude_unset=True)
        if isinstance(table.get("cost"), Mapping):
            table["cost"] = preset.get("cost", {}) | dict(table["cost"])
        table = preset | table
    kind = str(table.get("kind", "hybrid"))
    if kind not in KINDS:
        raise InputError(f"{origin}: no kind {kind!r}; {did_you_mean(kind, KINDS)}")
    return validated(KINDS[kind], table, origin)
