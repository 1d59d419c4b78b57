"""Reads a launch's trace into the channels of its blocks."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from cyclestack.base.jit import Array, Storage, Table, as_array, as_table, connect, field, view
from cyclestack.base.threads import Errand
from cyclestack.sim.feed.channels import Feed, open_channels
from cyclestack.sim.feed.loading import load_chunk
from cyclestack.sim.feed.pool import POOL_PAGE_WORDS, needed_words
from cyclestack.sim.feed.words import ENDED
from cyclestack.traces.clusters import blocks_in_cluster_order
from cyclestack.traces.counts import CHUNK_STEPS
from cyclestack.traces.trace import Chunk, LaunchShape, TraceReader

MAX_WAITING_BLOCKS = 4096
_TIMED_BATCH_BLOCKS = 64
_READ_STEPS = 1024  # of each warp at once. No result depends on it


@dataclass
class _Batch:
    blocks: Array
    channels: Array
    reading: Errand[Chunk] | None  # until its first slices have been loaded


class Supply:
    """Without a reader it only opens channels, and the SMs call the emulator themselves."""

    def __init__(
        self,
        feeds: Table[Feed],
        storage: Storage,
        launch: int,
        reader: TraceReader | None,
        blocks: Array | range,
        shape: LaunchShape,
        threads: int = 0,
    ) -> None:
        """With any `threads`, it reads each batch of blocks before it is asked for."""
        self._threads, self._ahead = threads, deque[_Batch]()
        self._feeds, self._storage, self._launch = feeds, storage, launch
        self._reader, self._shape = reader, shape
        self.blocks = blocks  # in the order of dispatch
        self._pool, self._warps_per_block = feeds[0].pool, int(feeds[0].sources[launch].warps_per_block)
        pools = as_table(as_array(feeds)["pool"])
        self._fresh_page, self._length = (
            field(pools, "fresh_page"),
            field(as_table(as_array(pools)["words"]), "length"),
        )
        self._known_words = view(self._pool.words)
        self._block_of_channel = as_array(view(feeds[0].channels))["block"]
        self._opened, self._batch = 0, 1 if reader else _TIMED_BATCH_BLOCKS
        self.open_clusters: Callable[[Array, Array], None] | None = None  # takes channels and their blocks
        self.chunk_listeners: list[Callable[[Chunk], None]] = []

    def open_blocks(self) -> Array:
        """Give the channels of the next few blocks, each with its first slice. Short ones come in bulk."""
        batch = self._ahead.pop() if self._ahead else self._open_batch()
        self._load_batch(batch)
        if self._threads and self._opened < len(self.blocks):
            self._ahead.append(self._open_batch())
        return batch.channels

    def _open_batch(self) -> _Batch:
        size = self._shape.cluster_blocks
        blocks = np.array(self.blocks[self._opened :][: max(self._batch // size, 1) * size], np.int64)
        if size > 1:
            blocks = blocks_in_cluster_order(self._shape, blocks)
        channels = np.empty_like(blocks)
        self._opened += len(blocks)
        self.make_room(needed_words(0, 0, len(blocks) * self._warps_per_block))
        open_channels(self._feeds, self._launch, blocks, channels)
        if size > 1:
            as_array(view(self._feeds[0].channels))["rank"][channels.reshape(-1, size)] = np.arange(size)
            if self.open_clusters:
                self.open_clusters(channels.reshape(-1, size), blocks.reshape(-1, size))
        reader = self._reader
        return _Batch(
            blocks,
            channels,
            Errand(partial(reader.read, blocks, _READ_STEPS), self._threads) if reader else None,
        )

    def _load_batch(self, batch: _Batch) -> None:
        if batch.reading:
            chunk, batch.reading = batch.reading.result(), None
            self._load(chunk, batch.channels)
            fitting = CHUNK_STEPS * len(batch.blocks) // max(len(chunk.steps), 1)
            self._batch = min(max(fitting, 1), 2 * self._batch, MAX_WAITING_BLOCKS)

    def continue_block(self, channel: int, position: int) -> None:
        """Read slices of a block until the announcement at `position` in the pool has been made good."""
        assert self._reader
        for batch in self._ahead:  # the reader has room for one chunk
            self._load_batch(batch)
        while (word := self._words[position]) != ENDED and word < 0:
            blocks = self._block_of_channel[channel : channel + 1].copy()
            self._load(self._reader.read(blocks, _READ_STEPS), np.array([channel]))

    def make_room(self, words: int) -> None:
        used = self._fresh_page[0] * POOL_PAGE_WORDS
        if (needed := used + words) > self._length[0]:
            words_now = self._storage.grow(self._pool.words, 2 * needed, used)
            connect(as_array(view(self._feeds[0].readers_pools))["words"], words_now)

    @property
    def _words(self) -> Table[int]:
        """The launches share the pool, and any of them may have moved it."""
        if len(self._known_words) != self._length[0]:
            self._known_words = view(self._pool.words)
        return self._known_words

    def _load(self, chunk: Chunk, channels: Array) -> None:
        for listener in self.chunk_listeners:
            listener(chunk)
        self.make_room(needed_words(len(chunk.steps), len(chunk.addresses), len(chunk.segments)))
        load_chunk(self._feeds, channels, chunk.segments, chunk.steps, chunk.addresses, chunk.finished)
