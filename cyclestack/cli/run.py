"""`cyclestack run`."""

from pathlib import Path
from typing import Annotated

import typer

import cyclestack
from cyclestack.api.options import RunOptions
from cyclestack.cli import options
from cyclestack.cli.output import print_json, print_view, progress_bar, save_page
from cyclestack.cli.show import print_profile
from cyclestack.report.findings import explanation_document, findings_view


def command(
    input: options.Input,
    *,
    run: RunOptions,
    warm: options.Warm = False,
    ideal: Annotated[
        list[str] | None,
        typer.Option(
            "--ideal",
            metavar="EVENT",
            help="Remove a cause: l2_miss, bank_conflict, uncoalesced, barrier, icache_miss or const_miss.",
        ),
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Rerun without each large cause, and rank them by the speed-up.")
    ] = False,
    counters: Annotated[
        str, typer.Option(metavar="NAME|FILE", help="The counter design that the metrics are read from.")
    ] = "gpu",
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", metavar="RESULT", help="Save the result for other commands."),
    ] = None,
    by: options.By = None,
    top: options.Top = 10,
    launches: options.Launches = 3,
    html: options.Html = None,
    as_json: options.AsJson = False,
) -> None:
    """Simulate a kernel and show what each instruction costs, and why."""
    options.check_writable(output, *options.files_read(input, run), counters)
    options.check_writable(html, *options.files_read(input, run), counters, output)
    with progress_bar() as progress:
        result = (cyclestack.explain if explain else cyclestack.run)(
            input, warm=warm, ideal=ideal or (), counters=counters, progress=progress, **run
        )
    profile = result.profile if explain else result
    if output is not None:
        cyclestack.save(profile, output)
    save_page(result, html)
    if explain and as_json:
        print_json(explanation_document(result))
    else:
        print_profile(profile, by=by, top=top, launches=launches, as_json=as_json)
    if explain and not as_json:
        print_view(findings_view(result))
