"""Expressions compiled for four architectures, each against NumPy or exact arithmetic."""

import math
from fractions import Fraction
from functools import cache

import numpy as np
import pytest
from emulated import ARCHITECTURES, compile_source, run

from cyclestack.traces.elements import ELEMENTS

THREADS = 128
C_TYPES = {"i4": "int", "u4": "unsigned", "i8": "long long", "u8": "unsigned long long"}
C_TYPES |= {"f4": "float", "f8": "double", "f2": "__half"}
PRELUDE = """
#include <cuda_fp16.h>
#include <cuda_bf16.h>
#include <cuda_fp8.h>
#define H2(x) (*(__half2*)&x)
#define B2(x) (*(__nv_bfloat162*)&x)
template <class T> struct Table {
    T items[3 * 128];
    __device__ T operator[](int i) const { return items[i]; }
};
template <class T> __device__ unsigned bits(T x) { return *(unsigned*)&x; }
#define ASM3(text) \\
    [&] { unsigned d; asm(text " %0, %1, %2, %3;" : "=r"(d) : "r"(a), "r"(b), "r"(c)); return d; }()
"""


def exactly(function):
    """Apply a function of Python's own numbers to each thread's inputs."""
    return lambda *arrays: [function(*row) for row in zip(*(each.tolist() for each in arrays), strict=True)]


def fieldwise(dtype, function, result=None):
    def apply(*arrays):
        return np.asarray(function(*(each.view(dtype) for each in arrays))).astype(result or dtype).view("u4")

    return apply


def rounded(function, dtype, direction):
    """Round an exact result to nearest (None), toward zero (0), or toward an infinity."""

    def apply(*numbers):
        exact = function(*map(Fraction, numbers))
        near = dtype(exact)
        around = [np.nextafter(near, dtype(-np.inf)), near, np.nextafter(near, dtype(np.inf))]
        if direction is None:
            return min([near, *around], key=lambda x: abs(Fraction(float(x)) - exact))
        if direction > 0 or (direction == 0 and exact < 0):
            return min(x for x in around if Fraction(float(x)) >= exact)
        return max(x for x in around if Fraction(float(x)) <= exact)

    return exactly(apply)


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def permuted(a, b, selector):
    chosen = [((b << 32 | a) >> 8 * (selector >> 4 * i & 7) & 0xFF, selector >> 4 * i & 8) for i in range(4)]
    return sum((0xFF * (byte >> 7) if sign else byte) << 8 * i for i, (byte, sign) in enumerate(chosen))


def bfloat(function):
    def apply(*arrays):
        return (
            ELEMENTS["bf16"]
            .encode(function(*(ELEMENTS["bf16"].decode(each).astype("f8") for each in arrays)))
            .view("u4")
        )

    return apply


def wide(array):
    return array.astype("f8" if array.dtype.kind == "f" else "i8")


# Inputs, result type, expression, reference, and optionally the error allowed in units of the last place.
CASES = []
for t, width in (("i4", 32), ("u4", 32), ("i8", 64), ("u8", 64)):
    CASES += [
        (t, t, "a + b - c", lambda a, b, c: a + b - c),
        (t, t, "c - a * b", lambda a, b, c: c - a * b),
        (t, t, "-a - b", lambda a, b, c: -a - b),
        (t, t, "a / (b | 1)", exactly(lambda a, b, c: quotient(a, b | 1))),
        (t, t, "a % (b | 1)", exactly(lambda a, b, c: a - (b | 1) * quotient(a, b | 1))),
        (t, t, "a / 7", exactly(lambda a, b, c: quotient(a, 7))),
        (t, t, "min(a, b) ^ max(b, c)", lambda a, b, c: np.minimum(a, b) ^ np.maximum(b, c)),
        (t, t, "max(a + b, c)", lambda a, b, c: np.maximum(a + b, c)),
        (t, t, "a & ~b | c", lambda a, b, c: a & ~b | c),
        (t, t, f"a << (b & {width - 1})", lambda a, b, c, n=width: a << (b & n - 1)),
        (t, t, f"a >> (b & {width - 1})", lambda a, b, c, n=width: a >> (b & n - 1)),
        (t, t, "(a << 5) + b", lambda a, b, c: (a << 5) + b),
        (t, t, "b - (a << 3)", lambda a, b, c: b - (a << 3)),
        (t, t, "(a >> 9) + b", lambda a, b, c: (a >> 9) + b),
        (
            t,
            t,
            "a < b && b != c || a >= c ? a : b",
            lambda a, b, c: np.where((a < b) & (b != c) | (a >= c), a, b),
        ),
        (
            t,
            t,
            "(signed char)a + (unsigned short)b",
            exactly(lambda a, b, c: (a + 128) % 256 - 128 + b % 65536),
        ),
        (t, "f4", "a", rounded(lambda a, b, c: a, np.float32, None)),
        (t, "f8", "a", lambda a, b, c: a.astype("f8")),
    ]
CASES += [
    ("i4", "i4", "abs(a)", lambda a, b, c: abs(a)),
    ("i4", "i4", "__mulhi(a, b) + c", exactly(lambda a, b, c: (a * b >> 32) + c)),
    ("i4", "i8", "(long long)a * b - c", exactly(lambda a, b, c: a * b - c)),
    ("i4", "i4", "__mul24(a >> 8, b >> 8)", lambda a, b, c: (a >> 8) * (b >> 8)),
    ("i4", "i4", "__sad(a, b, c)", exactly(lambda a, b, c: abs(a - b) + c)),
    (
        "i4",
        "i4",
        "__dp4a(a, b, c)",
        lambda a, b, c: (wide(a.view("i1")) * b.view("i1")).reshape(-1, 4).sum(1) + c,
    ),
    (
        "i4",
        "i4",
        "__dp2a_hi(a, b, c)",
        lambda a, b, c: (wide(a.view("i2")).reshape(-1, 2) * b.view("i1").reshape(-1, 4)[:, 2:]).sum(1) + c,
    ),
    ("i4", "i4", "__vimin3_s32_relu(a, b, c)", lambda a, b, c: np.maximum(np.min([a, b, c], 0), 0)),
    (
        "i4",
        "i4",
        "[&] { bool p; return __vibmax_s32(a, b, &p) + p; }()",
        lambda a, b, c: np.maximum(a, b) + (a >= b),
    ),
    ("i4", "f4", "__int2float_rd(a)", rounded(lambda a, b, c: a, np.float32, -1)),
    (
        "i4",
        "f4",
        "(short)(a >> 16) + (float)(unsigned char)(b >> 8)",
        lambda a, b, c: (a >> 16) + (b >> 8 & 255),
    ),
    ("u4", "u4", "__umulhi(a, b)", exactly(lambda a, b, c: a * b >> 32)),
    (
        "u4",
        "u4",
        "__popc(a) + 64 * __clz(b)",
        exactly(lambda a, b, c: a.bit_count() + 64 * (32 - b.bit_length())),
    ),
    ("u4", "u4", "__ffs(a)", exactly(lambda a, b, c: (a & -a).bit_length())),
    ("u4", "u4", "__brev(a)", exactly(lambda a, b, c: int(f"{a:032b}"[::-1], 2))),
    ("u4", "u4", 'ASM3("prmt.b32")', exactly(permuted)),
    ("u4", "u4", 'ASM3("prmt.b32.f4e")', exactly(lambda a, b, c: (b << 32 | a) >> 8 * (c & 3))),
    ("u4", "u4", "__funnelshift_l(a, b, c)", exactly(lambda a, b, c: (b << 32 | a) << (c & 31) >> 32)),
    ("u4", "u4", "__funnelshift_rc(a, b, c & 63)", exactly(lambda a, b, c: (b << 32 | a) >> min(c & 63, 32))),
    (
        "u4",
        "u4",
        '(b &= 31, c &= 31, ASM3("bfe.u32"))',
        exactly(lambda a, b, c: a >> (b & 31) & (1 << (c & 31)) - 1),
    ),
    (
        "u4",
        "u4",
        'ASM3("cvt.pack.sat.s8.s32.b32")',
        lambda a, b, c: (
            c << 16 | (a.view("i4").clip(-128, 127) & 255) << 8 | b.view("i4").clip(-128, 127) & 255
        ),
    ),
    ("u4", "u4", "__vabsdiffu4(a, b)", fieldwise("u1", lambda a, b, c: abs(wide(a) - b))),
    (
        "u4",
        "u4",
        "__vsadu4(a, b)",
        lambda a, b, c: abs(wide(a.view("u1")) - b.view("u1")).reshape(-1, 4).sum(1),
    ),
    ("u4", "u4", "__vadd2(a, b)", fieldwise("u2", lambda a, b, c: a + b)),
    ("u4", "u4", "__vsub2(a, b)", fieldwise("u2", lambda a, b, c: a - b)),
    ("u4", "u4", "__vsub4(a, b)", fieldwise("u1", lambda a, b, c: a - b)),
    ("u4", "u4", "__vmaxs2(a, b)", fieldwise("i2", lambda a, b, c: np.maximum(a, b))),
    ("u4", "u4", "__vminu4(a, b)", fieldwise("u1", lambda a, b, c: np.minimum(a, b))),
    ("u4", "u4", "__viaddmin_u16x2(a, b, c)", fieldwise("u2", lambda a, b, c: np.minimum(a + b, c))),
    ("u4", "u4", "__vaddss4(a, b)", fieldwise("i1", lambda a, b, c: (wide(a) + b).clip(-128, 127))),
    ("i8", "i8", "__mul64hi(a, b)", exactly(lambda a, b, c: a * b >> 64)),
    ("i8", "i8", "llabs(a)", lambda a, b, c: abs(a)),
    ("i8", "f8", "__ll2double_rz(a)", rounded(lambda a, b, c: a, np.float64, 0)),
    ("u8", "f4", "__ull2float_ru(a)", rounded(lambda a, b, c: a, np.float32, 1)),
    ("u8", "u8", "__umul64hi(a, b)", exactly(lambda a, b, c: a * b >> 64)),
    (
        "u8",
        "u8",
        "__popcll(a) + 128 * __clzll(b)",
        exactly(lambda a, b, c: a.bit_count() + 128 * (64 - b.bit_length())),
    ),
]
for t, dtype, letter, fma in (("f4", np.float32, "f", "fmaf"), ("f8", np.float64, "d", "fma")):
    for mode, direction in (("rn", None), ("rz", 0), ("ru", 1), ("rd", -1)):
        CASES += [
            (t, t, f"__{letter}add_{mode}(a, -b)", rounded(lambda a, b, c: a - b, dtype, direction)),
            (t, t, f"__{letter}mul_{mode}(a, abs(b))", rounded(lambda a, b, c: a * abs(b), dtype, direction)),
            (t, t, f"__{letter}div_{mode}(a, b)", rounded(lambda a, b, c: a / b, dtype, direction)),
            (t, t, f"__{fma}_{mode}(-a, b, c)", rounded(lambda a, b, c: c - a * b, dtype, direction)),
        ]
    CASES += [
        (t, t, "sqrt(abs(a))", lambda a, b, c: np.sqrt(abs(a))),
        (t, t, "floor(a) + ceil(b)", lambda a, b, c: np.floor(a) + np.ceil(b)),
        (t, t, "rint(a) - trunc(b)", lambda a, b, c: np.rint(a) - np.trunc(b)),
        (t, t, "fmod(a, b)", lambda a, b, c: np.fmod(a, b)),
        (t, t, "exp(a / 8)", lambda a, b, c: np.exp(wide(a) / 8), 3),
        (t, t, "log(abs(a))", lambda a, b, c: np.log(abs(wide(a))), 3),
        (t, t, "sin(a * 1048576 * 1024)", lambda a, b, c: np.sin(wide(a) * 2**30), 3),
        (t, t, "cos(a)", lambda a, b, c: np.cos(wide(a)), 3),
        (t, t, "tanh(a)", lambda a, b, c: np.tanh(wide(a)), 3),
        (t, t, "atan2(a, b)", lambda a, b, c: np.arctan2(wide(a), wide(b)), 3),
        (t, t, "pow(abs(a), b / 64)", lambda a, b, c: abs(wide(a)) ** (wide(b) / 64), 4),
        (t, t, "erf(a)", exactly(lambda a, b, c: math.erf(a)), 3),
        (t, t, "rsqrt(abs(a))", lambda a, b, c: abs(wide(a)) ** -0.5, 3),
        (t, "i8", "a * 1073741824", lambda a, b, c: (a * 2**30).astype("i8")),
        (t, "u4", "a * 1073741824", lambda a, b, c: (wide(a) * 2**30).clip(0, 2**32 - 1).astype("u4")),
        (t.upper(), t, "a / b", lambda a, b, c: a / b),
        (t.upper(), t, "a * b", lambda a, b, c: a * b),
        (t.upper(), t, "sqrt(a)", lambda a, b, c: np.sqrt(a)),
        (t.upper(), t, "fmin(a, fmax(b, c))", lambda a, b, c: np.fmin(a, np.fmax(b, c))),
        (
            t.upper(),
            "i4",
            "(a < b) + 2 * !(b >= c) + 4 * isnan(a)",
            lambda a, b, c: (a < b) + 2 * ~(b >= c) + 4 * np.isnan(a),
        ),
    ]
CASES += [
    ("F4", "f8", "a", lambda a, b, c: a),
    ("F8", "f4", "a", lambda a, b, c: a),
    ("F4", "f2", "__float2half(a)", lambda a, b, c: a),
    ("F4", "f4", "__saturatef(a)", lambda a, b, c: np.nan_to_num(a).clip(0, 1)),
    (
        "F4",
        "i4",
        "__float2int_rd(a)",
        lambda a, b, c: np.floor(np.nan_to_num(wide(a))).clip(-(2**31), 2**31 - 1).astype("i4"),
    ),
    ("f4", "f4", "a > b", lambda a, b, c: a > b),
    ("f4", "f4", "a * b * 4", lambda a, b, c: a * b * 4),
    ("f4", "f4", "__sinf(a / 256) + 2", lambda a, b, c: np.sin(a / 256) + 2, 4),
    ("f4", "f4", "__fdividef(a, b)", lambda a, b, c: a / b, 2),
    (
        "f4",
        "u4",
        "bits(__floats2half2_rn(a, b))",
        lambda a, b, c: np.stack([a, b], 1).astype("f2").view("u4").ravel(),
    ),
    (
        "f4",
        "u4",
        "bits(__floats2bfloat162_rn(a, b))",
        lambda a, b, c: ELEMENTS["bf16"].encode(np.stack([a, b], 1)).view("u4").ravel(),
    ),
    (
        "f4",
        "f4",
        "float2(__nv_fp8x2_e4m3(make_float2(a, b))).y",
        lambda a, b, c: np.rint(b / (unit := 2 ** (np.floor(np.log2(abs(b))).clip(-6) - 3))) * unit,
    ),
    ("f8", "f4", "__double2float_rd(a)", rounded(lambda a, b, c: a, np.float32, -1)),
    ("f2", "u4", "bits(__hadd2(H2(a), __habs2(H2(b))))", fieldwise("f2", lambda a, b, c: a + abs(b))),
    ("f2", "u4", "bits(__hfma2(H2(a), H2(b), -H2(c)))", fieldwise("f2", lambda a, b, c: wide(a) * b - c)),
    (
        "f2",
        "u4",
        "bits(__hmul2_sat(H2(a), __high2half2(H2(b))))",
        fieldwise("f2", lambda a, b, c: (a * b[1::2].repeat(2)).clip(0, 1)),
    ),
    (
        "f2",
        "u4",
        "bits(H2(a) * __floats2half2_rn(3, 0.25f))",
        fieldwise("f2", lambda a, b, c: a * np.tile([3, 0.25], THREADS)),
    ),
    ("f2", "u4", "bits(__hmax2(H2(a), H2(b)))", fieldwise("f2", lambda a, b, c: np.maximum(a, b))),
    ("f2", "u4", "bits(__hgt2(H2(a), H2(b)))", fieldwise("f2", lambda a, b, c: a > b)),
    ("f2", "u4", "__hle2_mask(H2(a), H2(b))", fieldwise("f2", lambda a, b, c: (a <= b) * 0xFFFF, "u2")),
    (
        "f2",
        "u4",
        "__hblt2(H2(a), H2(b)) + 2 * (H2(a).y > H2(c).x)",
        lambda a, b, c: (
            (a.view("f2") < b.view("f2")).reshape(-1, 2).all(1) + 2 * (a.view("f2")[1::2] > c.view("f2")[::2])
        ),
    ),
    (
        "f2",
        "f4",
        "__high2float(H2(a)) - __low2float(H2(b))",
        lambda a, b, c: a.view("f2")[1::2].astype("f4") - b.view("f2")[::2],
    ),
    ("f2", "i4", "__half2int_rz(H2(a).y)", lambda a, b, c: a.view("f2")[1::2].astype("i4")),
    ("f2", "f2", "hsqrt(__habs(H2(a).x))", lambda a, b, c: np.sqrt(abs(a.view("f2")[::2])), 1),
    ("b2", "u4", "bits(__hadd2(B2(a), B2(b)))", bfloat(lambda a, b, c: a + b)),
    (
        "b2",
        "u4",
        "bits(__hmul2(B2(a), __floats2bfloat162_rn(3, 0.25f)))",
        bfloat(lambda a, b, c: a * np.tile([3, 0.25], THREADS)),
    ),
    ("b2", "u4", "bits(__hmin2(B2(a), B2(b)))", bfloat(lambda a, b, c: np.minimum(a, b))),
]


def inputs(kind):
    """Integers of every length; ordinary floats; and, for F4 and F8, floats of every class."""
    random = np.random.default_rng(1)
    if kind in ("f2", "b2"):
        return (
            ELEMENTS["f16" if kind == "f2" else "bf16"]
            .encode(random.normal(0, 4, (3, 2 * THREADS)))
            .view("u4")
        )
    if kind[0] == "f":
        return (random.normal(0, 1, (3, THREADS)) * 2.0 ** random.integers(-8, 7, (3, THREADS))).astype(kind)
    size = int(kind[1])
    words = np.frombuffer(random.bytes(3 * THREADS * size), f"i{size}").reshape(3, THREADS)
    if kind[0] != "F":
        return (words >> random.integers(-8, 8 * size, words.shape).clip(0)).astype(kind)
    floats = words.view(kind.lower()).copy()
    tiny = np.finfo(floats.dtype).tiny
    floats[:, :64] = random.choice(
        [0, -0.0, np.inf, -np.inf, np.nan, tiny / 3, -tiny, 0.3, -7, 65520, 1e-7], (3, 64)
    )
    return floats


@cache
def source(uniform):
    """Parameters indexed by the block are alike in all lanes, so they use uniform registers."""
    kernels = [PRELUDE]
    for number, (kind, result, expression, *_) in enumerate(CASES):
        given = "unsigned" if kind[1] == "2" else C_TYPES[kind.lower()]
        parameter, index = (
            (f"Table<{given}> in", "blockIdx.x") if uniform else (f"{given}* in", "threadIdx.x")
        )
        kernels.append(
            f'extern "C" __global__ void k{number}({C_TYPES[result]}* out, {parameter}) {{ int i = {index};'
            f" {given} a = in[i], b = in[i + {THREADS}], c = in[i + {2 * THREADS}]; out[i] = {expression}; }}"
        )
    return "\n".join(kernels)


def computed(number, given, sm, uniform):
    program, out = compile_source(source(uniform), sm), np.zeros(THREADS, CASES[number][1])
    if uniform:
        return run(program, f"k{number}", out, *given.view("u8").ravel(), grid=THREADS, block=1)[0]
    return run(program, f"k{number}", out, given, block=THREADS)[0]


@pytest.mark.parametrize(("sm", "uniform"), [*((sm, False) for sm in ARCHITECTURES), (120, True)])
@pytest.mark.parametrize("number", range(len(CASES)), ids=[f"{case[0]}: {case[2]}" for case in CASES])
def test_expression(number, sm, uniform):
    kind, result, _, reference, *ulps = CASES[number]
    given = inputs(kind)
    actual = computed(number, given, sm, uniform)
    with np.errstate(all="ignore"):
        expected = reference(*given)
        if result[0] != "f":
            expected = np.array([int(each) % 2**64 for each in expected], "u8")
        expected = np.asarray(expected).astype(result)
    if ulps:
        np.testing.assert_array_max_ulp(actual, expected, *ulps)
    else:
        np.testing.assert_array_equal(actual, expected)
