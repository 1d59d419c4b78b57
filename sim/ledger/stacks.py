"""The ledger of cycle stacks: a hash table of amounts, by instruction, state and signature."""

from cyclestack.base.jit import HOST_LINE_BYTES, Int32, Record, Table, compiled, inlined, table
from cyclestack.sim.ledger.causes import CAUSE_BITS, SIGNATURE_BITS

UNIT = 720720  # of a cycle; it divides by every warp count up to 16
STACK_SLOTS = 1 << 20
_CAUSE_STRIDE = 40503  # one cause has its instructions side by side
_PROBE_STRIDE = 324_031


class StackEntry(Record):
    key: int
    amount: int


class Stacks(Record, align_bytes=HOST_LINE_BYTES):
    entries: Table[StackEntry] = table(STACK_SLOTS)
    count: int
    used_slots: Table[Int32] = table(STACK_SLOTS)


@inlined
def post(stacks: Stacks, blame: int, state: int, amount: int) -> None:
    """A *blame* is an instruction above its signature, as in a key."""
    key = blame | state << SIGNATURE_BITS
    slot = ((key >> CAUSE_BITS) + key % (1 << CAUSE_BITS) * _CAUSE_STRIDE) % STACK_SLOTS
    if stacks.entries[slot].key != key:
        slot = _probe(stacks, key, slot)
    stacks.entries[slot].amount += amount


@compiled
def _probe(stacks: Stacks, key: int, slot: int) -> int:
    """Find or make the entry of a key. None is zero, since waits are not `compute`."""
    while stacks.entries[slot].key and stacks.entries[slot].key != key:
        slot = (slot + _PROBE_STRIDE) % STACK_SLOTS
    if not stacks.entries[slot].key:
        stacks.entries[slot].key = key
        stacks.used_slots[stacks.count] = slot
        stacks.count += 1
    return slot
