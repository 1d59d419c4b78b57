"""The one hash of compiled code."""

from cyclestack.base.jit.language.marks import inlined


@inlined
def scramble(number: int) -> int:
    """Hash to 31 bits. No product leaves int64, so uncompiled code agrees."""
    mixed = ((number ^ number >> 23) & 0x7FFFFFFF) * 0x5BD1E995 & 0x7FFFFFFF
    mixed = (mixed ^ mixed >> 15) * 0x2C1B3C6D & 0x7FFFFFFF
    return mixed ^ mixed >> 13
