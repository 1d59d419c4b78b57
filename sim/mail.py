"""Messages from the SMs to the memory system and the dispatcher, in an order that no quantum changes."""

from cyclestack.sim.constants import BLOCK_DONE
from cyclestack.traces.intrinsics import HOST_LINE_BYTES, pick, prefetch
from cyclestack.traces.jit import Array, Record, entry_point, inlined

_AHEAD_BYTES = 8 * HOST_LINE_BYTES


@inlined
def send(machine: Record, sm: Record, kind: int, slot: int) -> Record:
    """`slot` is where the answer goes, or the stream that the message is about."""
    mail = machine.mail[machine.mail_count]
    prefetch(mail, _AHEAD_BYTES)
    machine.mail_count += 1
    mail.cycle, mail.kind, mail.sm, mail.slot = sm.now, kind, sm.index, slot
    return mail


@entry_point
def collect_mail(machines: Array, sms: Array, start_cycle: int, end_cycle: int) -> None:
    """Put a quantum's requests, and then the dispatcher's mail, in the order of (cycle, SM, sequence).

    It is a counting sort. The mail stays where it is until the SMs next run.
    """
    machine, cycles = machines[0], end_cycle - start_cycle
    starts = machine.mail_starts
    for key in range(2 * cycles + 1):
        starts[key] = 0
    for i in range(machine.mail_count):
        starts[_sort_key(machine.mail[i], start_cycle, cycles) + 1] += 1
    for key in range(2 * cycles):
        starts[key + 1] += starts[key]
    machine.request_count = machine.dispatcher.cursor = starts[cycles]
    machine.sorted_count, machine.mail_count = machine.mail_count, 0
    for sm in sms:
        for i in range(sm.first_mail, sm.last_mail):
            key = _sort_key(machine.mail[i], start_cycle, cycles)
            machine.mail_order[starts[key]] = i
            starts[key] += 1


@inlined
def _sort_key(mail: Record, start_cycle: int, cycles: int) -> int:
    return int(mail.cycle - start_cycle + pick(mail.kind >= BLOCK_DONE, cycles, 0))
