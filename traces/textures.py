"""A texture object over linear or pitched memory, as a launch describes it. See docs/launch-files.md."""

from typing import Annotated, Literal, Self, TypeAlias

import numpy as np
from pydantic import BaseModel, BeforeValidator, Field, StrictBool, StrictInt, model_validator

from cyclestack.traces.elements import ELEMENTS, Element

AddressMode: TypeAlias = Literal["clamp", "wrap", "mirror", "border"]
_CHANNEL_TYPES = ("i8", "u8", "i16", "u16", "i32", "u32", "f16", "f32")


def plain_number(number: object) -> object:
    return number.item() if isinstance(number, np.generic) else number


def as_tuple(given: object) -> object:
    return tuple(given) if isinstance(given, list | tuple | np.ndarray) else (given,)


_Size = Annotated[StrictInt, BeforeValidator(plain_number), Field(ge=1, lt=1 << 31)]


class TextureKeys(BaseModel, frozen=True, extra="forbid", defer_build=True):
    """Lists go innermost first. The modes are those of `cudaTextureDesc`."""

    type: Literal["texture"] = "texture"  # as an entry of `pointers` has it
    of: str
    sizes: Annotated[tuple[_Size, ...], BeforeValidator(as_tuple)] = ()  # in texels
    strides_bytes: Annotated[tuple[_Size, ...], BeforeValidator(as_tuple)] = ()
    element: str | None = None  # of a channel, if not the buffer's
    channels: Literal[1, 2, 4] = 1
    read_mode: Literal["element", "normalized_float"] = "element"
    filter_mode: Literal["point", "linear"] = "point"
    address_mode: Annotated[tuple[AddressMode, ...], BeforeValidator(as_tuple)] = ("clamp",)
    normalized_coords: StrictBool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.sizes) > 2:
            raise ValueError("the emulator lacks 3D and layered textures; give sizes one or two entries")
        if len(self.strides_bytes) > max(len(self.sizes) - 1, 0):
            raise ValueError("strides_bytes has only the pitch of a 2D texture; give one, or remove it")
        if not 1 <= len(self.address_mode) <= max(len(self.sizes), 1):
            raise ValueError("address_mode has one mode, or one for each of sizes; give as many")
        if {"wrap", "mirror"} & set(self.address_mode) and not self.normalized_coords:
            raise ValueError("wrap and mirror need normalized_coords = true; add that, or use clamp")
        return self

    def over(self, element: Element, size_bytes: int) -> Self:
        """Give it with nothing left to defaults, for a buffer of this type and size. Raises ValueError."""
        name = self.element or element.name
        if name not in _CHANNEL_TYPES:
            raise ValueError(f"a channel cannot be {name}; set element to one of {' '.join(_CHANNEL_TYPES)}")
        is_integer, texel_bytes = ELEMENTS[name].is_integer, ELEMENTS[name].size_bytes * self.channels
        if self.read_mode == "normalized_float" and name not in _CHANNEL_TYPES[:4]:
            raise ValueError(f"normalized_float reads integers of 8 or 16 bits, not {name}; remove read_mode")
        if self.filter_mode == "linear" and is_integer and self.read_mode == "element":
            raise ValueError('only floats are filtered; use a float type, or read_mode = "normalized_float"')
        sizes = self.sizes or (max(size_bytes // texel_bytes, 1),)
        row_bytes = sizes[0] * texel_bytes
        pitch_bytes = self.strides_bytes[0] if self.strides_bytes else row_bytes
        if pitch_bytes < row_bytes or pitch_bytes % texel_bytes:
            raise ValueError(
                f"a row has {sizes[0]:,} texels of {texel_bytes} bytes; make the pitch whole texels, "
                "and at least as many"
            )
        if (needed := pitch_bytes * ((*sizes, 1)[1] - 1) + row_bytes) > size_bytes:
            raise ValueError(
                f"the texture takes {needed:,} bytes, and its buffer has {size_bytes:,}; "
                "check sizes and channels"
            )
        settled = {
            "sizes": sizes,
            "strides_bytes": (pitch_bytes,),
            "address_mode": (2 * self.address_mode)[:2],
        }
        return self.model_copy(update=settled | {"element": name})
