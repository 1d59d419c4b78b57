"""Floating-point formats and rounding. Every narrower format is computed as a double, then rounded once."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from cyclestack.base.jit import compiled
from cyclestack.base.jit.language.marks import intrinsic

NEAREST, DOWN, UP, TOWARD_ZERO = range(4)
ROUNDINGS = {"RN": NEAREST, "RM": DOWN, "RP": UP, "RZ": TOWARD_ZERO}
INTEGER_ROUNDINGS = {"ROUND": NEAREST, "FLOOR": DOWN, "CEIL": UP, "TRUNC": TOWARD_ZERO}

# Exponent bits and fraction bits.
FORMATS = {"F64": (11, 52), "F32": (8, 23), "TF32": (8, 10), "F16": (5, 10), "BF16": (8, 7)}
FORMATS |= {"E5M2": (5, 2), "E4M3": (4, 3), "E3M2": (3, 2), "E2M3": (2, 3), "E2M1": (2, 1)}
FORMATS |= {"E8": (8, 0)}  # E8M0, a scale: a power of two or NaN, with no sign and no zero


def width_of(name: str) -> int:
    """Give the bits that a number takes among others. FP6 takes a byte, and TF32 a word."""
    exponent_bits, fraction_bits = FORMATS[name]
    return 8 if name == "E8" else 1 << (exponent_bits + fraction_bits).bit_length()


def largest_code(name: str) -> int:
    """Give the bits of the largest finite number."""
    exponent_bits, fraction_bits = FORMATS[name]
    last = (1 << exponent_bits + fraction_bits) - 1
    return last if exponent_bits < 4 else last - 1 if exponent_bits == 4 else last - (1 << fraction_bits)


@compiled
def bits_of(value: float) -> int:
    return np.float64(value).view(np.int64)  # type: ignore[return-value]


@compiled
def double_of(bits: int) -> float:
    return np.int64(bits).view(np.float64)


@compiled
def round_to_integer(value: float, rounding: int) -> float:
    down = (rounding == DOWN) | ((rounding == TOWARD_ZERO) & (value > 0))
    return np.rint(value) if rounding == NEAREST else np.floor(value) if down else np.ceil(value)  # type: ignore[no-any-return]


@compiled
def widen(bits: int, exponent_bits: int, fraction_bits: int) -> float:
    """Give the value of the low bits of a word."""
    top = (1 << exponent_bits) - 1
    exponent = bits >> fraction_bits & top
    fraction = bits & (1 << fraction_bits) - 1
    least = min(fraction_bits, 1)  # the exponent of the smallest normal number
    unit = double_of(max(exponent, least) - (top >> 1) - fraction_bits + 1023 << 52)
    magnitude = bits_of((fraction + (1 << fraction_bits if exponent >= least else 0)) * unit)
    # E4M3 has no infinity, and only its last code is NaN. Shorter exponents have neither.
    special = (exponent == top) & ((exponent_bits > 4) | ((exponent_bits == 4) & (fraction == 7)))
    magnitude = 0x7FF << 52 | (1 << 51 if fraction >= least else 0) if special else magnitude
    return double_of(magnitude | bits >> (exponent_bits + fraction_bits) << 63)


@compiled
def narrow(value: float, exponent_bits: int, fraction_bits: int, rounding: int) -> int:
    """Round a double to a shorter format. Every NaN becomes the GPU's one NaN: the last positive code."""
    bias = (1 << exponent_bits - 1) - 1
    sign = bits_of(value) >> 63 & 1
    exponent = min(max((bits_of(value) >> 52 & 0x7FF) - 1023, 1 - bias), bias + 2)
    units = abs(round_to_integer(value * double_of(fraction_bits - exponent + 1023 << 52), rounding))
    magnitude = (exponent + bias - 1 << fraction_bits) + int(units if units < 2.0**30 else 2.0**30)
    last = (1 << exponent_bits + fraction_bits) - 1
    infinity = last if exponent_bits <= 4 else 2 * bias + 1 << fraction_bits
    outward = (rounding == NEAREST) | (rounding == UP - sign) | (abs(value) == math.inf)
    bits = min(magnitude, infinity if outward else infinity - 1) | sign << exponent_bits + fraction_bits
    return bits if value == value else last


@compiled
def flush_to_zero(value: float, smallest: float) -> float:
    return value * 0.0 if abs(value) < smallest else value


@compiled
def sum_error(a: float, b: float) -> float:
    """Give what rounding `a + b` loses (Knuth's two-sum)."""
    b_kept = (a + b) - a
    return (a - ((a + b) - b_kept)) + (b - b_kept)


@compiled
def round_to_odd(value: float, error: float) -> float:
    """Fold a rounding error into a double's last bit, so that narrowing it rounds as if only once."""
    bits = bits_of(value)
    inward = 1 if (error < 0) != (value < 0) else 0
    return double_of(bits - inward | 1) if abs(error) > 0 else value


@compiled
def redirect(nearest: float, error: float, rounding: int) -> float:
    """Turn a double that was rounded to nearest into one rounded in a direction."""
    negative = bits_of(nearest) < 0
    downward = rounding == DOWN or (rounding == TOWARD_ZERO and not negative)
    if (error < 0) if downward else (error > 0):
        return double_of(bits_of(nearest) + (1 if downward == negative else -1))
    return nearest


@intrinsic
def fused(a: Any, b: Any, c: Any) -> Any:
    """Compute a * b + c with one rounding, on three floats, doubles or vectors of either."""
    if isinstance(a, np.ndarray):
        return np.array([*map(fused, *np.broadcast_arrays(a, b, c))], a.dtype)
    if isinstance(a, np.float32):
        product = np.float64(a) * np.float64(b)
        return np.float32(round_to_odd(product + c, sum_error(product, np.float64(c))))
    if not (math.isfinite(a) and math.isfinite(b) and a and b):
        return a * b + c
    if not math.isfinite(c):
        return c
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    return np.float64(exact if abs(exact) < 2**1024 - 2**970 else math.inf if exact > 0 else -math.inf)
