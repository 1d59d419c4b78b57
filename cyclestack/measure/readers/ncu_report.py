"""`.ncu-rep` files, through NVIDIA's optional ncu-report package."""

from collections.abc import Mapping
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from cyclestack.errors import MissingToolError
from cyclestack.isa.names import function_name
from cyclestack.isa.ncu_csv import SourcePage
from cyclestack.isa.program import Kernel, SourceLine
from cyclestack.isa.tables import NumberStyle, Row, base_unit
from cyclestack.measure.measurement import Measurement
from cyclestack.measure.nvidia_libraries import INSTALL_HINT, read_in_child
from cyclestack.measure.readers.ncu_pages import from_source_page


def is_report(path: Path, head: bytes) -> bool:
    return head.startswith(b"NVR\0") or path.suffix == ".ncu-repz"


def read_report(path: Path) -> list[Measurement]:
    if find_spec("ncu_report") is None:
        raise MissingToolError(
            f"{path}: reading a report needs NVIDIA's ncu-report package; {INSTALL_HINT}, "
            "or export the source and raw pages with ncu --import REPORT --csv --page source|raw"
        )
    launches = read_in_child("cyclestack.measure.readers.ncu_report_child", path, "report")
    return [_measurement(launch, str(path)) for launch in launches]


def _measurement(launch: Mapping[str, Any], origin: str) -> Measurement:
    bases = {name: base_unit(unit) for name, unit in launch["units"].items()}
    whole = Measurement(
        function_name(launch["symbol"]),
        launch["signature"],
        (origin,),
        metrics={name: float(value) * bases[name][1] for name, value in launch["numbers"].items()},
        units={name: unit for name, (unit, _) in bases.items()},
        texts=launch["texts"],
    )
    if not launch["listing"]:
        return whole
    source = from_source_page(_source_page(launch, origin))
    assert source.kernel is not None
    kernel = replace(_with_source_lines(source.kernel, launch), symbol=launch["symbol"], sm=whole.sm_version)
    return replace(whole, kernel=kernel, counts=source.counts, samples=source.samples)


def _source_page(launch: Mapping[str, Any], origin: str) -> SourcePage:
    columns = {name: dict(instances) for name, instances in launch["per_address"].items()}
    rows = tuple(
        Row(number, (hex(address), text, *(str(column.get(address, 0)) for column in columns.values())))
        for number, (address, text, *_) in enumerate(launch["listing"], 1)
    )
    return SourcePage(
        origin, launch["signature"], "", ("Address", "Source", *columns), rows, NumberStyle(".")
    )


def _with_source_lines(kernel: Kernel, launch: Mapping[str, Any]) -> Kernel:
    files = {name: content.splitlines() for name, content in launch["sources"].items()}
    instructions = tuple(
        replace(
            instruction, source=SourceLine(file, line, "".join(files.get(file, [])[line - 1 : line]).strip())
        )
        if file and line
        else instruction
        for instruction, (_, _, file, line) in zip(kernel.instructions, launch["listing"], strict=True)
    )
    return replace(kernel, instructions=instructions)
