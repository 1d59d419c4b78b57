"""How cache lines are numbered, and how a request says which of their words it touches."""

from cyclestack.base.jit import compiled, inlined
from cyclestack.base.jit.language.hashing import scramble
from cyclestack.base.jit.language.intrinsics import count_bits
from cyclestack.isa.code.address_map import LOCAL_WINDOW, WINDOW_BYTES
from cyclestack.isa.code.sizes import LINE_BYTES
from cyclestack.traces.coalescing import SECTOR_BYTES, SECTORS_PER_LINE, WORD_BYTES, Line

# A line word has a bit for each sector, then for each 3 bits that count its touched words less one,
# then the line's number.
SECTOR_MASK = (1 << SECTORS_PER_LINE) - 1
LINE_SHIFT = 16
LINE_MASK = (1 << 44) - 1

FIRST_FRAME_LINE = 1 << 46  # beyond every global line, private or not
_FIRST_LOCAL_LINE = LOCAL_WINDOW // LINE_BYTES
_WINDOW_LINES = WINDOW_BYTES // LINE_BYTES
_FRAME_LINES = (1 << 17) + 37  # 512 KiB a thread
_PRIVATE_SHIFT = 22  # above the lines of 512 MiB, so that a block's own lines keep their distances


@compiled
def words_touched(line_word: int, sector: int) -> int:
    return (line_word >> SECTORS_PER_LINE + 3 * sector & 7) + 1


@inlined
def are_whole(line_word: int) -> bool:
    """Say whether every sector that is touched has all its words touched."""
    whole = True
    for sector in range(SECTORS_PER_LINE):
        whole &= not line_word >> sector & 1 or words_touched(line_word, sector) * WORD_BYTES == SECTOR_BYTES
    return whole


@inlined
def touched_by(first_byte: int, size_bytes: int) -> int:
    """Give the part of a line word below the number, for consecutive bytes of the line."""
    touched = 0
    for sector in range(SECTORS_PER_LINE):
        start = sector * SECTOR_BYTES
        count = min(first_byte + size_bytes, start + SECTOR_BYTES) - max(first_byte, start)
        if count > 0:
            touched |= 1 << sector | (count - 1) // WORD_BYTES << SECTORS_PER_LINE + 3 * sector
    return touched


@inlined
def written_words(line: Line) -> int:
    """Give the part of a line word that counts the words of a store."""
    counts = 0
    for sector in range(SECTORS_PER_LINE):
        words_less_one = max(count_bits(line.written[sector]) - 1, 0) // WORD_BYTES
        counts |= words_less_one << SECTORS_PER_LINE + 3 * sector
    return counts


@inlined
def is_local(line: int) -> bool:
    return 0 <= line - _FIRST_LOCAL_LINE < _WINDOW_LINES


@inlined
def in_frame(line_word: int, frame: int) -> int:
    """Each warp slot of the GPU has a frame of local memory, which the next warp there takes over."""
    if is_local(line_word >> LINE_SHIFT):
        return line_word + (FIRST_FRAME_LINE + frame * _FRAME_LINES - _FIRST_LOCAL_LINE << LINE_SHIFT)
    return line_word


@inlined
def private_line(line: int, owner: int) -> int:
    """Give a line a number that only this owner, a block or a wave, uses."""
    return line ^ (scramble(owner + 1) & 0xFFFFFF) << _PRIVATE_SHIFT
