"""`cyclestack divergence`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from rich.text import Text

import cyclestack
from cyclestack.analysis.divergence import DivergenceMap
from cyclestack.api.options import RunOptions
from cyclestack.cli import options
from cyclestack.cli.output import print_json, print_rows, print_view, progress_bar
from cyclestack.report.costs import records, source_place
from cyclestack.traces.trace import WARP_LANES

_TABLES = ("branches", "lines", "blocks", "instructions")


def command(
    input: Annotated[str, typer.Argument(metavar="INPUT", help="As for run, or a result saved by `run -o`.")],
    measured: Annotated[
        bool,
        typer.Option("--measured", help="INPUT is a real GPU's profile: use its counts, not a simulation."),
    ] = False,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the control-flow graph to a .png or .svg.")
    ] = None,
    *,
    run: RunOptions,
    top: options.Top = 10,
    as_json: options.AsJson = False,
) -> None:
    """Show which branches idle a warp's lanes, and what that costs."""
    options.check_writable(plot, *options.files_read(input, run))
    with progress_bar() as progress:
        maps = cyclestack.divergence(input, measured=measured, plot=plot, progress=progress, **run)
    if as_json:
        kernels = [vars(each) | {name: records(getattr(each, name)) for name in _TABLES} for each in maps]
        print_json({"kernels": kernels})
        return
    for each in maps:
        _print_map(each, top)


def _print_map(found: DivergenceMap, top: int) -> None:
    print_view(Text.assemble((f"{found.name}, {found.kind}\n", "bold"), _summary(found), "\n"))
    if branches := records(found.branches[found.branches["visits"] > 0].head(top)):
        print_rows([_branch_row(each) for each in branches])
    lines = found.lines.query("lanes_lost > 0 or lanes_idle > 0 or lanes_predicated_off > 0")
    if not lines.empty:
        print_view(Text("\nBy source line", "bold"))
        worst = lines.sort_values(["lanes_lost", "lanes_idle"], ascending=False).head(top).sort_index()
        counts = ("cycles_lost", "divergences", "lanes_idle", "lanes_predicated_off")
        print_rows(
            [
                _counts(row, *counts) | {"line": source_place(row), "source": row["source"].strip()}
                for row in records(worst)
            ]
        )
    for note in found.notes:
        print_view(Text(f"Note: {note}", "dim"))
    print()


def _summary(found: DivergenceMap) -> str:
    code = found.instructions
    slots = max(WARP_LANES * code["executed"].sum(), 1)
    lost = found.branches["lanes_lost"].sum()
    text = (
        f"Of all lanes issued, branches idle {lost / slots:.1%}, predication "
        f"{code['lanes_predicated_off'].sum() / slots:.1%}, and partial warps and other causes "
        f"{(code['lanes_idle'].sum() - lost) / slots:.1%}."
    )
    if found.cycles:
        cycles = found.branches["cycles_lost"].sum()
        text += f" The branches cost about {cycles:,.0f} of {found.cycles:,.0f} cycles."
    return text


def _counts(row: dict[str, Any], *columns: str) -> dict[str, object]:
    return {name.replace("_", " "): None if row[name] is None else round(row[name]) for name in columns}


def _branch_row(row: dict[str, Any]) -> dict[str, object]:
    return _counts(row, "cycles_lost", "lanes_lost", "visits", "divergences") | {
        "can diverge": "never" if row["uniform"] else "maybe" if not row["divergences"] else "yes",
        "pc": f"{row['pc']:04x}",
        "code": row["text"],
        "line": source_place(row),
    }
