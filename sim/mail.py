"""Messages from the SMs to the memory system and the dispatcher, in an order that no quantum changes."""

from cyclestack.traces.jit import Array, Record, compiled, entry_point


@compiled
def send(sm: Record, kind: int, slot: int, line: int, sectors: int, instruction: int) -> Record:
    mail = sm.mail[sm.mail_count]
    sm.mail_count += 1
    mail.cycle = sm.now
    mail.kind = kind
    mail.sm = sm.index
    mail.slot = slot
    mail.line = line
    mail.sectors = sectors
    mail.instruction = instruction
    return mail


@entry_point
def collect_mail(machines: Array, sms: Array, start_cycle: int, end_cycle: int) -> None:
    """Gather a quantum's mail in the order of (cycle, SM, sequence), by a counting sort."""
    machine = machines[0]
    starts = machine.mail_starts
    for offset in range(end_cycle - start_cycle + 1):
        starts[offset] = 0
    for sm in sms:
        for i in range(sm.mail_count):
            starts[sm.mail[i].cycle - start_cycle + 1] += 1
    for offset in range(end_cycle - start_cycle):
        starts[offset + 1] += starts[offset]
    machine.mail_count = starts[end_cycle - start_cycle]
    machine.dispatcher.cursor = 0
    for sm in sms:
        for i in range(sm.mail_count):
            offset = sm.mail[i].cycle - start_cycle
            machine.mail[starts[offset]] = sm.mail[i]
            starts[offset] += 1
        sm.mail_count = 0
