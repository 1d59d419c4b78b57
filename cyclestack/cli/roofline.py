"""`cyclestack roofline`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer
from rich.text import Text

import cyclestack
from cyclestack.analysis.roofline import Ceilings, RooflinePoint, roof_label, roof_shares
from cyclestack.api.options import RunOptions
from cyclestack.cli import options
from cyclestack.cli.output import print_json, print_rows, print_view, progress_bar
from cyclestack.report.costs import records
from cyclestack.report.verdict import nearest_roof


def command(
    input: options.InputOrResult = None,
    measured: Annotated[
        list[Path] | None,
        typer.Option(metavar="PROFILE", help="Place a measured launch too. May be repeated."),
    ] = None,
    host: Annotated[bool, typer.Option("--host", help="Sweep each type of core of this computer.")] = False,
    device: options.RealDevice = None,
    nominal: Annotated[bool, typer.Option("--nominal", help="Take the GPU's peaks; sweep nothing.")] = False,
    plot: Annotated[Path | None, typer.Option(metavar="FILE", help="Draw to a .png, .svg or .html.")] = None,
    *,
    run: RunOptions,
    as_json: options.AsJson = False,
) -> None:
    """Sweep for the ceilings of compute and bandwidth, and say which one binds a kernel."""
    options.check_writable(plot, *options.files_read(input, run), *(measured or ()))
    with progress_bar() as progress:
        result = cyclestack.roofline(
            input,
            measurements=measured or (),
            host=host,
            device=device,
            nominal=nominal,
            plot=plot,
            progress=progress,
            **run,
        )
    placed = list(zip(result.points, result.limits, strict=True))
    if as_json:
        ceilings = [vars(each) | {"sweep": records(each.sweep)} for each in result.ceilings]
        points = [_point_document(point, limit, result.ceilings[0]) for point, limit in placed]
        print_json({"ceilings": ceilings, "points": points})
        return
    for point, limit in placed:
        _print_point(point, limit, result.ceilings[0])
    for each in result.ceilings:
        _print_ceilings(each)


def _point_document(point: RooflinePoint, limit: str, ceilings: Ceilings) -> dict[str, Any]:
    derived = ("gflop_per_s", "flop_per_byte", "warp_gips", "lane_gips", "instructions_per_transaction")
    words = f"{limit} {nearest_roof(point, ceilings)}"
    figures = asdict(point) | {name: getattr(point, name) for name in derived}
    return figures | {"roof_shares": roof_shares(point, ceilings), "limit": words}


def _print_point(point: RooflinePoint, limit: str, ceilings: Ceilings) -> None:
    lines = [limit, nearest_roof(point, ceilings)]
    if point.flops:
        intensities = ", ".join(f"{x:.3g} at {roof_label(level)}" for level, x in point.flop_per_byte.items())
        lines.append(
            f"{point.gflop_per_s:,.1f} GFLOP/s; FLOP per byte: {intensities or 'no bytes were counted'}."
        )
    lines.append(
        f"{point.warp_gips:,.1f} billion warp instructions/s, worth {point.lane_gips:,.1f} in full warps."
    )
    print_view(Text.assemble((f"{point.name}, {point.kind}\n", "bold"), "\n".join(lines), "\n"))


def _print_ceilings(ceilings: Ceilings) -> None:
    print_view(Text(f"{ceilings.name}: {ceilings.kind} ceilings", "bold"))
    print_rows(
        [
            {"roof": roof_label(name), "ceiling": round(rate, 1), "unit": unit}
            for unit, rates in (("GFLOP/s", ceilings.gflop_per_s), ("GB/s", ceilings.gb_per_s))
            for name, rate in rates.items()
        ]
    )
    for note in ceilings.notes:
        print_view(Text(f"Note: {note}", "dim"))
