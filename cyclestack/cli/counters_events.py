"""`cyclestack counters events`."""

import cyclestack
from cyclestack.cli import options
from cyclestack.cli.output import print_json, print_rows


def command(as_json: options.AsJson = False) -> None:
    """List the events that counters can count. Each has an instance for every unit of its scope."""
    rows = cyclestack.counters_events().to_dict("records")
    if as_json:
        print_json({"events": rows})
    else:
        print_rows(rows)
