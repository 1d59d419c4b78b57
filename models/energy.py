"""Energy coefficients: picojoules for each unit of each activity, and how they follow the clock."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Annotated, Literal, Self

import numpy as np
import tomli_w
from numpy.typing import ArrayLike, NDArray
from pydantic import BaseModel, Field, PositiveFloat, model_validator

from cyclestack.base.errors import InputError, did_you_mean
from cyclestack.base.files import (
    OutputKind,
    read_toml,
    writing,
    written_toml,
)
from cyclestack.base.validation import check_format, validated
from cyclestack.models.gpu import Gpu
from cyclestack.models.loading import default_gpu, preset
from cyclestack.models.products import preset_named

ENERGY_FORMAT = 1
ENERGY_FOLDER = Path(__file__).parent / "energy_presets"
_MODEL_OF_SM = {70: "v100", 80: "a100", 86: "a40", 89: "l40", 90: "h200", 120: "l40"}
ENERGY_MODEL = OutputKind("an energy model", written_toml("format", "voltage", "coefficients"))


@dataclass(frozen=True)
class Activity:
    component: str
    unit: str
    on_core_rail: bool = True  # so its energy grows with the square of the core voltage


ACTIVITIES = {
    "board": Activity("static", "nanosecond", on_core_rail=False),
    "clock": Activity("static", "SM cycle"),
    "busy": Activity("static", "SM cycle with a resident warp"),
    "issue": Activity("issue", "warp instruction"),
    "registers": Activity("registers", "word read or written by a lane"),
    "integer": Activity("pipes", "lane instruction"),
    "fp16": Activity("pipes", "lane instruction"),
    "fp32": Activity("pipes", "lane instruction"),
    "fp64": Activity("pipes", "lane instruction"),
    "special": Activity("pipes", "lane instruction"),
    "tensor": Activity("pipes", "16-bit multiply-add"),
    "shared": Activity("shared", "wavefront"),
    "l1": Activity("l1", "sector"),
    "l2": Activity("l2", "sector"),
    "dram": Activity("dram", "sector", on_core_rail=False),
}
ON_CORE_RAIL = np.array([activity.on_core_rail for activity in ACTIVITIES.values()])
COMPONENTS = tuple(dict.fromkeys(activity.component for activity in ACTIVITIES.values()))

# "apportioned": the readings fix only its sum with others, and the split is the starting model's.
EnergyOrigin = Literal["fitted", "apportioned", "carried over", "assumed"]


class _Spec(BaseModel, frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True):
    pass


class Coefficient(_Spec, frozen=True):
    picojoules: Annotated[float, Field(ge=0)]  # at the reference clock
    origin: EnergyOrigin
    source: str


class VoltageCurve(_Spec, frozen=True):
    """The core voltage against the clock, both over their reference values. It is flat beyond its ends."""

    reference_mhz: PositiveFloat
    clocks: Annotated[tuple[PositiveFloat, ...], Field(min_length=1)]
    voltages: tuple[PositiveFloat, ...]
    origin: EnergyOrigin
    source: str

    @model_validator(mode="after")
    def _is_a_curve(self) -> Self:
        if len(self.voltages) != len(self.clocks) or (np.diff(self.clocks) <= 0).any():
            raise ValueError("needs rising clocks, and a voltage for each")
        return self

    def squared_at(self, clock_mhz: ArrayLike) -> NDArray[np.float64]:
        relative = np.asarray(clock_mhz, float) / self.reference_mhz
        return np.asarray(np.interp(relative, self.clocks, np.square(self.voltages)))


class EnergyModel(_Spec, frozen=True):
    name: str  # of the GPU whose readings it was fitted to
    voltage: VoltageCurve
    coefficients: Mapping[str, Coefficient]

    @model_validator(mode="after")
    def _covers_every_activity(self) -> Self:
        if odd := self.coefficients.keys() ^ ACTIVITIES.keys():
            raise ValueError(
                f"the coefficient {min(odd)!r} is missing or unknown; give each of {', '.join(ACTIVITIES)}"
            )
        return self

    def joules_per_unit(self, clock_mhz: ArrayLike) -> NDArray[np.float64]:
        """Give a last axis in the order of ACTIVITIES."""
        picojoules = np.array([self.coefficients[name].picojoules for name in ACTIVITIES])
        squared = self.voltage.squared_at(clock_mhz)[..., None]
        return np.asarray(1e-12 * picojoules * np.where(ON_CORE_RAIL, squared, 1.0))

    def carried_over(self, reference_mhz: float, size_ratio: float = 1.0) -> "EnergyModel":
        """Give the model for another chip, which is taken to reach the same voltage at its own top clock.

        The board's constant power, of leakage and regulators, is taken to follow the size of the chip.
        """
        voltage = self.voltage.model_copy(
            update={"reference_mhz": reference_mhz, "origin": _carried(self.voltage.origin)}
        )
        coefficients = {
            name: each.model_copy(update={"origin": _carried(each.origin)})
            for name, each in self.coefficients.items()
        }
        board = coefficients["board"]
        coefficients["board"] = board.model_copy(update={"picojoules": board.picojoules * size_ratio})
        return EnergyModel(name=self.name, voltage=voltage, coefficients=coefficients)


def _carried(origin: EnergyOrigin) -> EnergyOrigin:
    return "assumed" if origin == "assumed" else "carried over"


def energy_model_for(gpu: Gpu, chosen: EnergyModel | None = None) -> EnergyModel:
    """Give the model that was fitted on this GPU. Else carry over `chosen`, or the nearest architecture's."""
    words = _words(gpu.name)
    nearest = _MODEL_OF_SM[max(version for version in _MODEL_OF_SM if version <= gpu.sm_version)]
    model = chosen or _preset(next((name for name in _MODEL_OF_SM.values() if name in words), nearest))
    if words <= _words(model.name) or _words(model.name) <= words:
        return model
    sms = _sms_of(gpu.name) or gpu.sm_count
    return model.carried_over(default_gpu(gpu.sm_version).clock_mhz, sms / (_sms_of(model.name) or sms))


def _sms_of(name: str) -> int | None:
    return preset(board).sm_count if (board := preset_named(name)) else None


def _words(name: str) -> set[str]:
    return set(re.findall(r"[a-z0-9]+", name.lower()))


def load_energy_model(name_or_path: str | Path) -> EnergyModel:
    path, presets = Path(name_or_path), [each.stem for each in ENERGY_FOLDER.glob("*.toml")]
    if str(name_or_path) in presets:
        return _preset(str(name_or_path))
    if not path.suffix and not path.exists():
        raise InputError(f"{path}: no energy model has this name; {did_you_mean(str(path), presets)}")
    table = read_toml(path)
    check_format(table, ENERGY_FORMAT, str(path))
    return validated(EnergyModel, table, str(path), if_missing="a power fit writes such a file")


@cache
def _preset(name: str) -> EnergyModel:
    return load_energy_model(ENERGY_FOLDER / f"{name}.toml")


def write_energy_model(path: Path, model: EnergyModel) -> None:
    with writing(path, ENERGY_MODEL) as scratch:
        scratch.write_text(tomli_w.dumps({"format": ENERGY_FORMAT, **model.model_dump()}), encoding="utf-8")
