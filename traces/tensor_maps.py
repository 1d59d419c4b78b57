"""The 128 bytes that describe a tensor to TMA, and how a launch asks for them. See docs/tma.md.

NVIDIA does not publish the layout. `tensormap.replace` compiles to plain stores, which show most of it.
"""

from math import prod
from typing import Annotated, Literal, Self, TypeAlias

from pydantic import BaseModel, BeforeValidator, Field, StrictInt, model_validator

from cyclestack.traces.elements import Element
from cyclestack.traces.textures import as_tuple, plain_number

MAP_BYTES, MAP_ALIGNMENT_BYTES = 128, 64
CHUNK_BYTES = 16  # the unit of addresses, strides and swizzles
MAX_RANK = 5

# Each field is its first bit and its width. That of a list goes on with the next dimension's.
Bits: TypeAlias = tuple[int, int]
ADDRESS, IS_IM2COL, RANK, ELEMENT, INTERLEAVE = (0, 64), (64, 1), (68, 3), (71, 4), (75, 2)
SWIZZLE, FILLS_NAN, IS_TF32, PROMOTION = (77, 2), (79, 1), (80, 1), (81, 2)
SWIZZLE_UNIT, IS_LARGE = (83, 2), (85, 1)
STRIDES, STRIDE_TOPS, SIZES, STEPS, BOX = (96, 32), (224, 4), (256, 32), (416, 3), (440, 8)
LOWER_CORNER_BIT, UPPER_CORNER_BIT, PIXELS = 448, 464, (480, 10)  # of im2col, in place of the outer box
_BOX_BYTES, _SWIZZLE_BYTES = (512, 32), (576, 32)
CORNER_BITS = (0, 0, 0, 16, 8, 5)  # by rank

# The hardware's order. The last three hold 16 packed values in 8, 16 and 16 bytes of shared memory.
ELEMENT_NAMES = (
    *("u8", "u16", "u32", "i32", "u64", "i64", "f16", "f32", "f32_ftz", "f64", "bf16"),
    *("u4", "u4_padded", "u6_padded"),
)
ELEMENT_BITS = (8, 16, 32, 32, 64, 64, 16, 32, 32, 64, 16, 4, 4, 6)
FIRST_PADDED = ELEMENT_NAMES.index("u4_padded")
_STORED_AS = {"i8": "u8", "i16": "u16", "tf32": "f32", "tf32_ftz": "f32_ftz"}
_SWIZZLES, _PROMOTIONS, _UNITS = (0, 32, 64, 128), (0, 64, 128, 256), ("16", "32", "32_flip_8", "64")
_PADDED_VALUES = 128
_LARGE_ELEMENTS = 1 << 16


_Numbers = Annotated[
    tuple[Annotated[StrictInt, BeforeValidator(plain_number)], ...], BeforeValidator(as_tuple)
]


class TensorMapKeys(BaseModel, frozen=True, extra="forbid", defer_build=True):
    """The arguments of `cuTensorMapEncodeTiled`, or with corners of `cuTensorMapEncodeIm2col`."""

    of: str
    start_bytes: Annotated[StrictInt, BeforeValidator(plain_number), Field(ge=0)] = 0  # into the buffer
    element: str | None = None  # if not the buffer's
    sizes: _Numbers
    strides_bytes: _Numbers | None = None  # of all dimensions but the first; by default it is dense
    box: _Numbers  # for im2col, the channels of a pixel and the pixels
    element_strides: _Numbers | None = None
    lower_corner: _Numbers | None = None
    upper_corner: _Numbers | None = None
    interleave_bytes: Literal[0, 16, 32] = 0
    swizzle_bytes: Literal[0, 32, 64, 128] = 0
    swizzle_unit: Annotated[Literal["16", "32", "32_flip_8", "64"], BeforeValidator(str)] = "16"
    l2_promotion_bytes: Literal[0, 64, 128, 256] = 0
    oob_fill: Literal["zero", "nan"] = "zero"

    @property
    def is_im2col(self) -> bool:
        return self.lower_corner is not None or self.upper_corner is not None

    @model_validator(mode="after")
    def _check(self) -> Self:
        rank = len(self.sizes)
        if not (least := 3 if self.is_im2col else 1) <= rank <= MAX_RANK:
            raise ValueError(f"sizes has {rank} entries; give from {least} to {MAX_RANK}")
        _check_list("sizes", self.sizes, rank, 1, 1 << 31)
        _check_list("strides_bytes", self.strides_bytes, rank - 1, 0, (1 << 40) - 1)
        _check_list("element_strides", self.element_strides, rank, 1, 8)
        if self.is_im2col:
            self._check_im2col()
        else:
            _check_list("box", self.box, rank, 1, 256)
        if self.interleave_bytes:
            raise ValueError("the emulator lacks interleaved tensors; remove interleave_bytes")
        if self.swizzle_unit != "16" and self.swizzle_bytes != 128:
            raise ValueError("swizzle_unit applies only to swizzle_bytes = 128; set that, or remove it")
        return self

    def _check_im2col(self) -> None:
        inner, limit = self.sizes[1:-1], 1 << CORNER_BITS[len(self.sizes)] - 1
        lower, upper = self.lower_corner or (), self.upper_corner or ()
        _check_list("lower_corner", lower, len(inner), -limit, limit - 1)
        _check_list("upper_corner", upper, len(inner), -limit, limit - 1)
        _check_list("box", self.box, 2, 1, 1024)
        _check_list("box", self.box[:1], 1, 1, 256)
        if any(size + above <= below for size, below, above in zip(inner, lower, upper, strict=True)):
            raise ValueError("no pixel lies between the corners; move them apart")

    def strides(self, element_bits: int) -> tuple[int, ...]:
        dense = (prod(self.sizes[:n]) * element_bits // 8 for n in range(1, len(self.sizes)))
        return self.strides_bytes or tuple(dense)

    def encode(self, address: int, element: Element, size_bytes: int) -> bytes:
        """Give the map of a buffer at this address, of this type and size. Raises ValueError."""
        name = self.element or element.name
        if (stored := _STORED_AS.get(name, name)) not in ELEMENT_NAMES:
            raise ValueError(f"{name!r} is no element; choose from {' '.join([*ELEMENT_NAMES, *_STORED_AS])}")
        code, sizes = ELEMENT_NAMES.index(stored), self.sizes
        bits, steps = ELEMENT_BITS[code], self.element_strides or (1,) * len(sizes)
        strides = self.strides(bits)
        self._check_layout(name, code, address + self.start_bytes, strides)
        last = sum((size - 1) * stride for size, stride in zip(sizes[1:], strides, strict=True))
        if (end := self.start_bytes + last + sizes[0] * bits // 8) > size_bytes:
            raise ValueError(
                f"the tensor ends at byte {end:,}, and its buffer has {size_bytes:,}; check sizes and "
                "strides_bytes, which go innermost first"
            )
        counts = self.box if self.is_im2col else map(int.__floordiv__, self.box, steps)
        fields: list[tuple[Bits, tuple[int, ...] | list[int]]] = [
            (ADDRESS, [address + self.start_bytes]),
            (IS_IM2COL, [self.is_im2col]),
            (RANK, [len(sizes) - 1]),
            (ELEMENT, [code]),
            (SWIZZLE, [_SWIZZLES.index(self.swizzle_bytes)]),
            (FILLS_NAN, [self.oob_fill == "nan"]),
            (IS_TF32, [name.startswith("tf32")]),
            (PROMOTION, [_PROMOTIONS.index(self.l2_promotion_bytes)]),
            (SWIZZLE_UNIT, [_UNITS.index(self.swizzle_unit)]),
            (IS_LARGE, [prod(sizes) >= _LARGE_ELEMENTS]),
            (STRIDES, [each // CHUNK_BYTES for each in strides]),
            (STRIDE_TOPS, [each // CHUNK_BYTES >> 32 for each in strides]),
            (SIZES, [each - 1 for each in sizes]),
            (STEPS, [each - 1 for each in steps]),
            (BOX, [each - 1 for each in self.box[: 1 if self.is_im2col else None]]),
            ((LOWER_CORNER_BIT, CORNER_BITS[len(sizes)]), self.lower_corner or ()),
            ((UPPER_CORNER_BIT, CORNER_BITS[len(sizes)]), self.upper_corner or ()),
            (PIXELS, [self.box[-1] - 1] * self.is_im2col),
            (_BOX_BYTES, [prod(counts) * (bits // 8)]),
            (_SWIZZLE_BYTES, [8 * self.swizzle_bytes or CHUNK_BYTES]),
        ]
        return sum(
            value % (1 << width) << first + index * width
            for (first, width), values in fields
            for index, value in enumerate(values)
        ).to_bytes(MAP_BYTES, "little")

    def _check_layout(self, name: str, code: int, address: int, strides: tuple[int, ...]) -> None:
        is_padded, bits = code >= FIRST_PADDED, ELEMENT_BITS[code]
        unit, row_bytes = CHUNK_BYTES << is_padded, self.box[0] * (8 if is_padded else bits) / 8
        if address % unit or any(each % unit for each in strides):
            raise ValueError(
                f"the start and the strides, {list(strides)}, must be multiples of {unit} bytes; pad the rows"
            )
        if row_bytes % CHUNK_BYTES:
            raise ValueError(f"a row of the box has {row_bytes:g} bytes; make it a multiple of {CHUNK_BYTES}")
        if 0 < self.swizzle_bytes < row_bytes:
            raise ValueError(f"a row of the box has {row_bytes:g} bytes; make it no wider than the swizzle")
        if self.oob_fill == "nan" and name[0] in "iu":
            raise ValueError(f"{name} has no NaN; remove oob_fill")
        if self.sizes[0] % (_PADDED_VALUES if is_padded else 2 if bits < 8 else 1):
            raise ValueError(f"sizes[0] is no multiple of {_PADDED_VALUES if is_padded else 2}; pad the rows")
        if is_padded and (self.box[0] != _PADDED_VALUES or self.swizzle_bytes in (32, 64)):
            raise ValueError(f"{name} needs box[0] = {_PADDED_VALUES}, and a swizzle of 128 bytes or none")


def _check_list(key: str, values: tuple[int, ...] | None, count: int, least: int, most: int) -> None:
    if values is not None and len(values) != count:
        raise ValueError(f"{key} has {len(values)} entries; give {count}")
    if wrong := [each for each in values or () if not least <= each <= most]:
        raise ValueError(f"{key} has {wrong[0]:,}; use {least:,} to {most:,}")
