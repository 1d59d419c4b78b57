"""Where the model records countable events: in a tally by instruction, and in a log by cycle."""

from cyclestack.base.jit import (
    HOST_LINE_BYTES,
    Grid,
    Link,
    Record,
    Table,
    entry_point,
    follow,
    inlined,
    table,
)
from cyclestack.sim.ledger.causes import TABLE_ROW
from cyclestack.sim.ledger.events import MAX_EVENTS, Occurrence

LOG_ROWS = 1 << 23
INSTRUCTION_SHIFT = 32


class EventLog(Record, align_bytes=HOST_LINE_BYTES):
    count: int
    early_count: int
    # While launches overlap, a row's counter has the instruction above it, so that the log can be divided.
    instruction_scale: int
    first_counters: Table[int] = table(MAX_EVENTS)
    tallies: Grid[int] = table(MAX_EVENTS, TABLE_ROW)
    rows: Table[Occurrence] = table(LOG_ROWS)
    early: Table[Occurrence] = table(LOG_ROWS)  # events that are known before their cycle


@inlined
def emit(port: Link[EventLog], event: int, instance: int, instruction: int, cycle: int, amount: int) -> None:
    """Count an event of the cycle that an SM is in."""
    log = follow(port)
    _write_row(log, log.rows[log.count % LOG_ROWS], event, instance, instruction, cycle, amount)
    log.count += amount != 0


@inlined
def emit_early(
    port: Link[EventLog], event: int, instance: int, instruction: int, cycle: int, amount: int
) -> None:
    """Count an event that may lie ahead. All rows of one event must come the same way, to stay in order."""
    log = follow(port)
    _write_row(log, log.early[log.early_count % LOG_ROWS], event, instance, instruction, cycle, amount)
    log.early_count += amount != 0


@inlined
def _write_row(
    log: EventLog, row: Occurrence, event: int, instance: int, instruction: int, cycle: int, amount: int
) -> None:
    log.tallies[event, instruction] += amount
    row.counter = log.first_counters[event] + instance + instruction * log.instruction_scale
    row.cycle, row.amount = cycle, amount


@entry_point
def log_early_events(logs: Table[EventLog], until_cycle: int) -> None:
    """Move those from before `until_cycle` to the log. Each row is written both ways, to spare a branch."""
    for log in logs:
        logged, kept = log.count, 0
        for i in range(log.early_count):
            row = log.early[i]
            is_due = row.cycle < until_cycle
            log.rows[logged] = row
            log.early[kept] = row
            logged += is_due
            kept += not is_due
        log.count, log.early_count = logged, kept
