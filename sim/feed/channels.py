"""Each block that has been opened has a channel, which holds the queues of its warps."""

from cyclestack.base.jit import (
    HOST_LINE_BYTES,
    Int16,
    Record,
    Span,
    Table,
    aligned,
    compiled,
    entry_point,
    inlined,
    table,
    view,
)
from cyclestack.isa.code.address_map import MAX_CLUSTER_BLOCKS
from cyclestack.sim.feed.pool import POOL_PAGE_WORDS, Pool, new_page, release_page, take_back_pages, take_word
from cyclestack.sim.feed.words import ANNOUNCED
from cyclestack.traces.coalescing import Access
from cyclestack.traces.counts import Counts
from cyclestack.traces.patterns import Patterns
from cyclestack.traces.trace import MAX_WARPS_PER_BLOCK

MAX_LAUNCHES = 128  # that can be on the GPU at once


class WarpQueue(Record, align_bytes=HOST_LINE_BYTES):
    head: int
    tail: int
    seen: int  # masks of lanes
    exited: int
    group: int


class BlockChannel(Record, align_bytes=HOST_LINE_BYTES):
    launch: int  # its slot
    block: int
    # Only where the launch has clusters:
    rank: int
    cluster: int  # a serial number, from 1
    cluster_sms: Table[Int16] = table(MAX_CLUSTER_BLOCKS)
    warps: Table[WarpQueue] = table(MAX_WARPS_PER_BLOCK, align_bytes=HOST_LINE_BYTES)


class Source(Record):
    """How the steps of one launch become words."""

    first_instruction: int  # of its code in the engine's tables
    first_constant_line: int
    warps_per_block: int
    cluster_blocks: int
    ideal: int  # events of a signature that never happen
    private_wave_blocks: int  # if waves must not share lines: how many blocks each has
    accesses: Span[Access]
    counts: Span[Counts]


class Feed(Record):
    pool: Pool
    readers_pools: Span[Pool]  # one for each GPC
    channels: Span[BlockChannel]
    free_channels: Span[int]
    free_count: int
    fresh_channel: int
    patterns: Patterns = aligned(HOST_LINE_BYTES)
    sources: Table[Source] = table(MAX_LAUNCHES)


@inlined
def gather_pages(feed: Feed) -> None:
    for pool in view(feed.readers_pools):
        take_back_pages(feed.pool, pool)


@entry_point
def open_channels(feeds: Table[Feed], launch: int, blocks: Table[int], numbers: Table[int]) -> None:
    """Give each block an empty channel, and write its number to `numbers`."""
    feed = feeds[0]
    source = feed.sources[launch]
    gather_pages(feed)
    for i in range(len(blocks)):
        if feed.free_count:
            feed.free_count -= 1
            numbers[i] = view(feed.free_channels)[feed.free_count]
        else:
            numbers[i] = feed.fresh_channel
            feed.fresh_channel += 1
        channel = view(feed.channels)[numbers[i]]
        channel.launch, channel.block, channel.cluster = launch, blocks[i], 0
        for rank in range(source.warps_per_block):
            warp = channel.warps[rank]
            warp.head = warp.tail = new_page(feed.pool) * POOL_PAGE_WORDS
            view(feed.pool.words)[warp.tail] = ANNOUNCED | source.first_instruction
            warp.seen = warp.exited = warp.group = 0


@compiled
def close_channel(feed: Feed, number: int) -> None:
    channel = view(feed.channels)[number]
    for rank in range(feed.sources[channel.launch].warps_per_block):
        while channel.warps[rank].head != channel.warps[rank].tail:
            take_word(feed.pool, channel.warps[rank])
        release_page(feed.pool, channel.warps[rank].tail // POOL_PAGE_WORDS)
    view(feed.free_channels)[feed.free_count] = number
    feed.free_count += 1
