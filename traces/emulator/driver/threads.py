"""One thread's registers and memory, as a function that it calls sees them."""

from cyclestack.base.jit import NONE, Array, Table, as_array, entry_point, follow, view
from cyclestack.isa.code.address_map import CONSTANT_WINDOW
from cyclestack.isa.code.sizes import WARP_LANES
from cyclestack.traces.emulator.core.environment import Environment
from cyclestack.traces.emulator.core.externals import FIRST_ARGUMENT_REGISTER
from cyclestack.traces.emulator.core.state import Emulator, Warp, heap_of
from cyclestack.traces.emulator.instructions.addressing import place_in_window
from cyclestack.traces.launch import BANK_BYTES
from cyclestack.traces.memory.pages import WORD, find_region, has_room, last_region
from cyclestack.traces.memory.paging import place_of_bytes
from cyclestack.traces.trace import SHARED_WINDOW

_RUN_BYTES = 16  # so many aligned bytes lie side by side in the heap, in every kind of memory


class BadPointerError(Exception):
    def __init__(self, address: int) -> None:
        self.address = address


class Thread:
    def __init__(self, environment: Environment, emulators: Table[Emulator], warp: Warp, lane: int) -> None:
        self._environment, self._emulators, self._lane = environment, emulators, lane
        self._first_word = (warp.first_row + FIRST_ARGUMENT_REGISTER) * WARP_LANES + lane

    def argument(self, register: int, words: int = 2) -> int:
        """Count registers from that of the first argument."""
        first = self._first_word + register * WARP_LANES
        return sum(int(self._heap[first + word * WARP_LANES]) << 32 * word for word in range(words))

    def give(self, result: int, words: int) -> None:
        for word in range(words):
            self._heap[self._first_word + word * WARP_LANES] = result >> 32 * word & WORD

    def read(self, address: int, size_bytes: int) -> bytes:
        """Read a value that is aligned to its size."""
        if address % size_bytes:
            raise BadPointerError(address)
        return self._run(address)[:size_bytes]

    def string(self, address: int, most_bytes: int) -> bytes:
        text = bytearray()
        while len(text) < most_bytes:
            characters, end, _ = self._run(address + len(text)).partition(b"\0")
            text += characters
            if end:
                break
        return bytes(text[:most_bytes])

    @property
    def _heap(self) -> Array:
        return as_array(view(heap_of(self._emulators[0])))

    def _run(self, address: int) -> bytes:
        """Give the bytes from an address to the next multiple of 16."""
        size_bytes, (bank, offset) = (
            _RUN_BYTES - address % _RUN_BYTES,
            divmod(address - CONSTANT_WINDOW, BANK_BYTES),
        )
        if self._environment.has_bank(bank):
            return self._environment.bank(bank)[offset : offset + size_bytes]
        while not has_room(self._environment.memory.heaps[0]):
            self._environment.memory.make_room()
        place = _place(self._emulators, self._lane, address) if address < CONSTANT_WINDOW else NONE
        if place < 0:
            raise BadPointerError(address)
        return self._heap.view("u1")[place : place + size_bytes].tobytes()


@entry_point
def _place(emulators: Table[Emulator], lane: int, address: int) -> int:
    """Locate a byte for a lane of the warp that has stopped."""
    emulator = emulators[0]
    heap, stop = follow(emulator.heap), emulator.stop
    if address >= SHARED_WINDOW:
        return place_in_window(
            emulator, view(view(emulator.blocks)[stop.block].warps)[stop.warp], lane, address, 1
        )
    return (
        place_of_bytes(heap, last_region(heap), address, 1, 0)
        if find_region(heap, address, address + 1)
        else NONE
    )
