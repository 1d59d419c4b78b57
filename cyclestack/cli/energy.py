"""`cyclestack energy`."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import pandas as pd
import typer
from rich.text import Text

import cyclestack
from cyclestack.api.options import RunOptions, refuse_options
from cyclestack.cli import options
from cyclestack.cli.output import print_json, print_rows, print_view, progress_bar
from cyclestack.errors import InputError
from cyclestack.measure.recognising import is_smi_log
from cyclestack.report.costs import records, source_place
from cyclestack.report.energy import energy_document, energy_sentence, format_joules, joules_by

if TYPE_CHECKING:
    from cyclestack.api.energy import KernelEnergy


def command(
    input: options.InputOrResult = None,
    log: Annotated[Path | None, typer.Option(metavar="FILE", help="Integrate an nvidia-smi log.")] = None,
    model: Annotated[
        Path | None, typer.Option(metavar="NAME|FILE", help="Other coefficients, as from calibrate --power.")
    ] = None,
    microbenchmarks: Annotated[
        bool, typer.Option("--microbenchmarks", help="Energy per PTX instruction, by Arafa et al.'s method.")
    ] = False,
    whole_gpu: Annotated[
        bool, typer.Option("--whole-gpu", help="Run them on all SMs, not one thread.")
    ] = False,
    only: Annotated[str | None, typer.Option(metavar="REGEX", help="Only these PTX instructions.")] = None,
    device: options.RealDevice = None,
    *,
    run: RunOptions,
    top: options.Top = 10,
    as_json: options.AsJson = False,
) -> None:
    """Show joules per instruction, and what a power sensor would read of them."""
    if (input is not None) + (log is not None) + microbenchmarks != 1:
        raise InputError("energy: does one thing at a time; give INPUT, --log FILE or --microbenchmarks")
    if not microbenchmarks and (whole_gpu or only is not None or device is not None):
        raise InputError(
            "--whole-gpu, --only and --device: belong to --microbenchmarks; add it, or drop them"
        )
    if input is not None and is_smi_log(Path(input)):
        log, input = Path(input), None
    if input is None and model is not None:
        raise InputError("--model: prices a kernel; give one as INPUT, or drop it")
    if log is not None:
        refuse_options(run, "a log")
        _print_table("logs", cyclestack.energy_log(log), as_json)
    elif input is None:
        refuse_options(run, "--microbenchmarks", "gpu", "overrides")
        with progress_bar() as progress:
            table = cyclestack.energy_microbenchmarks(
                device=device, whole_gpu=whole_gpu, only=only, progress=progress, **run
            )
        _print_table("instructions", table, as_json)
    else:
        with progress_bar() as progress:
            found = cyclestack.energy(input, model=model, progress=progress, **run)
        if as_json:
            print_json({"kernels": list(map(_document, found))})
        for each in () if as_json else found:
            _print_kernel(each, top)


def _print_table(name: str, table: pd.DataFrame, as_json: bool) -> None:
    if as_json:
        print_json({name: records(table)})
    else:
        print_rows(records(table.round(1)))


def _document(found: "KernelEnergy") -> dict[str, Any]:
    timeline = found.kernel.timeline
    return {
        "name": found.kernel.name,
        **(energy_document(found.kernel) or {}),
        "instructions": records(found.instructions),
        "power": [] if timeline is None else records(timeline[["start_cycle", "cycles", "watts"]]),
        "sensor": asdict(found.sensor),
        "estimates": records(found.estimates),
    } | {name: getattr(found, name) for name in ("idle_watts", "repeat_launches", "repeat_seconds")}


def _print_kernel(found: "KernelEnergy", top: int) -> None:
    joules, parts = found.kernel.metrics["energy.joules"], joules_by(found.kernel, "component")
    shares = ", ".join(f"{name} {part / joules:.0%}" for name, part in parts.items())
    print_view(Text.assemble((found.kernel.name, "bold"), f"\n{energy_sentence(found.kernel)}\n{shares}\n"))
    print_rows(
        [
            {
                "share": f"{row['joules'] / joules:.1%}",
                "energy": format_joules(row["joules"]),
                "mostly": max(parts, key=row.__getitem__),
                "pc": f"{row['pc']:04x}",
                "code": row["text"],
                "line": source_place(row),
            }
            for row in records(found.instructions.nlargest(top, "joules"))
            if row["joules"]
        ]
    )
    sensor = (
        f"every {1e3 * found.sensor.period_s:.0f} ms with the mean of {1e3 * found.sensor.window_s:.0f} ms"
    )
    repeat = f"{found.repeat_launches:,} launches in a row ({found.repeat_seconds:.2f} s)"
    print_view(
        Text(f"\nNVML updates {sensor}. Measuring to 5% takes {repeat}. Each estimator would be off by:")
    )
    errors = found.estimates.set_index(["estimator", "launches"]) / joules - 1
    print_rows(records(errors.map("{:+.1%}".format).reset_index()))
    print()
