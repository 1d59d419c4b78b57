"""Stretches: instructions in a row that the same lanes run, with nothing to look at between them."""

from collections.abc import Container, Mapping

from cyclestack.base.jit import Array
from cyclestack.traces.emulator.core.state import NOT, TRUE
from cyclestack.traces.memory.pages import ACCESSES_OF_HEADROOM

SHARED_OPS = 2  # the first ones, which stop a warp. Their slots are stretches of their own


def find_stretches(
    slots: Array, ops: Array, steering: Container[int], global_accesses: Mapping[int, int]
) -> None:
    """Give each slot the stretch that begins there. One that is `steering` can only be the last."""
    first_ops, end_ops, guards, has_rule = (
        slots[name].tolist() for name in ("first_op", "end_op", "guard", "has_rule")
    )
    written = [*zip(ops["pd"].tolist(), ops["qd"].tolist(), strict=True)]
    lengths, ends, accesses = [1] * len(slots), end_ops.copy(), 0
    for slot in reversed(range(len(slots) - 1)):
        guard, own = guards[slot], global_accesses.get(slot, 0)
        keeps_guard = guard == TRUE or all(
            guard % NOT not in each for each in written[first_ops[slot] : end_ops[slot]]
        )
        if (
            not (slot in steering or has_rule[slot] or has_rule[slot + 1])
            and first_ops[slot] >= SHARED_OPS
            and (end_ops[slot], guard) == (first_ops[slot + 1], guards[slot + 1])
            and keeps_guard
            and accesses + own < ACCESSES_OF_HEADROOM
        ):
            lengths[slot], ends[slot], accesses = lengths[slot + 1] + 1, ends[slot + 1], accesses + own
        else:
            accesses = own
    for slot, (first_op, end_op) in enumerate(zip(first_ops, end_ops, strict=True)):
        ops["slot"][max(first_op, SHARED_OPS) : end_op] = slot
    slots["stretch_steps"], slots["stretch_end_op"] = lengths, ends
