"""Code and its launches inside a trace file, for kernels whose steps depend on time."""

from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, Field

from cyclestack.base.archive import Archive, ArchiveWriter
from cyclestack.base.jit import Array
from cyclestack.isa.code.opcodes import check_opcodes
from cyclestack.isa.code.program import Program
from cyclestack.isa.sass.kernel_json import StoredKernel
from cyclestack.traces.elements import ELEMENTS
from cyclestack.traces.emulator.launch_list import LaunchList
from cyclestack.traces.launch import LISTS_OF_CONTENTS, Contents, Launch, make_launch

_MEMBER = "code.json"
_PIECE_BYTES = 1 << 26


class _Array(BaseModel, defer_build=True):
    type: str
    pieces: Annotated[int, Field(ge=1)]


class _Launch(BaseModel, defer_build=True):
    keys: dict[str, Any]  # as in a launch file, with `array` an index into the arrays
    timed: bool
    shares_args: bool


class _Code(BaseModel, defer_build=True):
    sm: Annotated[int, Field(ge=10, le=999)]
    kernels: list[StoredKernel] = Field(min_length=1)
    arrays: list[_Array]
    launches: list[_Launch] = Field(min_length=1)


def add_code(archive: ArchiveWriter, code: LaunchList) -> None:
    arrays: list[_Array] = []
    numbers: dict[int, int] = {}  # an array that is passed twice is one buffer

    def stored(contents: Contents) -> dict[str, Any]:
        keys = contents.model_dump(exclude={"array", "file"}, exclude_none=True)
        if contents.array is None:
            return keys
        if numbers.setdefault(id(contents.array), len(arrays)) == len(arrays):
            arrays.append(
                _Array(type=contents.element.name, pieces=_add_array(archive, len(arrays), contents.array))
            )
        return keys | {"array": numbers[id(contents.array)]}

    launches = []
    for launch, kernel, timed in zip(code.launches, code.kernels, code.timed, strict=True):
        keys = launch.model_dump(exclude={"origin", "shares_args", *LISTS_OF_CONTENTS}) | {
            "kernel": kernel.symbol
        }
        keys |= {key: list(map(stored, getattr(launch, key))) for key in LISTS_OF_CONTENTS}
        launches.append({"keys": keys, "timed": timed, "shares_args": launch.shares_args})
    kernels = {kernel.symbol: kernel for kernel in code.kernels}.values()
    archive.add_json(
        _MEMBER,
        {
            "sm": code.sm,
            "kernels": [StoredKernel.of(each).model_dump(mode="json") for each in kernels],
            "arrays": [each.model_dump() for each in arrays],
            "launches": launches,  # not through pydantic, which would write an infinite value as null
        },
    )


def _add_array(archive: ArchiveWriter, number: int, array: Array) -> int:
    content = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    starts = range(0, max(len(content), 1), _PIECE_BYTES)
    for piece, start in enumerate(starts):
        archive.add_bytes(f"array-{number}/{piece}", content[start : start + _PIECE_BYTES].tobytes())
    return len(starts)


def read_stored_code(archive: Archive) -> LaunchList:
    place = str(archive.path)
    with archive.checking(_MEMBER):
        code = _Code.model_validate_json(archive.read(_MEMBER))
        arrays = {number: _read_array(archive, number, each) for number, each in enumerate(code.arrays)}
        launches = [_launch(each, arrays, f"{place}: launch {n}") for n, each in enumerate(code.launches, 1)]
    kernels = tuple(each.restore(place) for each in code.kernels)
    for kernel in kernels:
        check_opcodes(kernel.instructions, place)
    return LaunchList(Program(kernels), launches, code.sm, [each.timed for each in code.launches])


def _read_array(archive: Archive, number: int, stored: _Array) -> Array:
    if stored.type not in ELEMENTS:
        raise ValueError(f"array {number} has no known type")
    content = b"".join(archive.read(f"array-{number}/{piece}") for piece in range(stored.pieces))
    return np.frombuffer(content, ELEMENTS[stored.type].dtype)


def _launch(stored: _Launch, arrays: dict[int, Array], origin: str) -> Launch:
    def restored(keys: object) -> object:
        if not isinstance(keys, dict) or "file" in keys:
            raise ValueError("an argument is not stored whole")
        return keys | {"array": arrays.get(keys["array"], "")} if isinstance(keys.get("array"), int) else keys

    listed = {key: stored.keys.get(key) for key in LISTS_OF_CONTENTS}
    contents = {key: list(map(restored, each)) for key, each in listed.items() if isinstance(each, list)}
    return make_launch(stored.keys | contents, origin).model_copy(update={"shares_args": stored.shares_args})
