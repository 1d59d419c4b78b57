"""Queues of words, one for each warp, in a pool of linked pages."""

from typing import Protocol

from cyclestack.base.jit import HOST_LINE_BYTES, Record, Span, compiled, inlined, view
from cyclestack.base.jit.language.intrinsics import prefetch
from cyclestack.traces.coalescing import MAX_LINES

POOL_PAGE_WORDS = 64
_LINK = POOL_PAGE_WORDS - 1  # the word that links to the next page


class Pool(Record, align_bytes=2 * HOST_LINE_BYTES):
    words: Span[int]
    free_list: int
    free_pages: int
    fresh_page: int


class Reader(Protocol):
    head: int


@inlined
def take_word(pool: Pool, reader: Reader) -> int:
    """Give the word at `reader.head`, and move that on."""
    words = view(pool.words)
    word = words[reader.head]
    reader.head += 1
    if reader.head & _LINK == _LINK:
        page, reader.head = reader.head // POOL_PAGE_WORDS, words[reader.head]
        release_page(pool, page)
        prefetch(words, reader.head * words.itemsize)
    prefetch(words, reader.head * words.itemsize + HOST_LINE_BYTES)
    return word


@inlined
def put_word(pool: Pool, position: int, word: int) -> int:
    words = view(pool.words)
    words[position] = word
    position += 1
    if position & _LINK == _LINK:
        words[position] = new_page(pool) * POOL_PAGE_WORDS
        return words[position]
    return position


def needed_words(steps: int, address_rows: int, segments: int) -> int:
    """Give the most fresh words that so many more steps may take."""
    return 2 * (2 * steps + MAX_LINES * address_rows + POOL_PAGE_WORDS * segments)


@inlined
def has_fresh_words(pool: Pool, count: int) -> bool:
    return pool.fresh_page * POOL_PAGE_WORDS + count <= pool.words.length


@compiled
def new_page(pool: Pool) -> int:
    if not pool.free_pages:
        pool.fresh_page += 1
        return pool.fresh_page - 1
    pool.free_pages -= 1
    page, entry = pool.free_list, pool.free_pages % POOL_PAGE_WORDS
    listed = view(pool.words)[page * POOL_PAGE_WORDS + entry]
    if entry:
        return listed
    pool.free_list = listed
    return page


@inlined
def take_back_pages(pool: Pool, other: Pool) -> None:
    """The `other` has the same words, and lists the pages that its readers have released."""
    while other.free_pages:
        release_page(pool, new_page(other))


@inlined
def release_page(pool: Pool, page: int) -> None:
    """Some of the free pages list the others, after a link to the list before."""
    words, entry = view(pool.words), pool.free_pages % POOL_PAGE_WORDS
    pool.free_pages += 1
    if entry:
        words[pool.free_list * POOL_PAGE_WORDS + entry] = page
    else:
        words[page * POOL_PAGE_WORDS], pool.free_list = pool.free_list, page
