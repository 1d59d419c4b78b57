"""Triton kernels, compiled for a named architecture with no GPU."""

import os

import triton
import triton.language as tl
from triton.backends.compiler import GPUTarget
from triton.compiler import ASTSource

os.environ.setdefault("TRITON_DEFAULT_FP_FUSION", "1")  # or Triton warns that its default will change


@triton.jit
def scaled_add(x, y, out, n, scale, tile: tl.constexpr):
    index = tl.program_id(0) * tile + tl.arange(0, tile)
    inside = index < n
    tl.store(
        out + index, tl.load(x + index, mask=inside) * scale + tl.load(y + index, mask=inside), mask=inside
    )


@triton.jit
def softmax(x, out, tile: tl.constexpr):
    index = tl.program_id(0) * tile + tl.arange(0, tile)
    row = tl.load(x + index)
    raised = tl.exp(row - tl.max(row))
    tl.store(out + index, raised / tl.sum(raised))


@triton.jit
def matmul(a, b, c, depth, tile: tl.constexpr):
    """Each block multiplies `tile` rows of a by the `tile` columns of b."""
    span = tl.arange(0, tile)
    rows = tl.program_id(0) * tile + span
    total = tl.zeros((tile, tile), tl.float32)
    for k in range(0, depth, tile):
        left = tl.load(a + rows[:, None] * depth + k + span[None, :])
        right = tl.load(b + (k + span[:, None]) * tile + span[None, :])
        total = tl.dot(left, right, total)
    tl.store(c + rows[:, None] * tile + span[None, :], total)


@triton.jit
def copy_by_descriptor(x, out, n, tile: tl.constexpr):
    source = tl.make_tensor_descriptor(x, [n, tile], [tile, 1], [tile, tile])
    target = tl.make_tensor_descriptor(out, [n, tile], [tile, 1], [tile, tile])
    target.store([0, 0], source.load([0, 0]))


_TYPES = {
    "scaled_add": ("*fp32", "*fp32", "*fp32", "i32", "fp32"),
    "softmax": ("*fp32", "*fp32"),
    "matmul": ("*fp16", "*fp16", "*fp32", "i32"),
    "copy_by_descriptor": ("*fp16", "*fp16", "i32"),
}


def compiled(function, sm, tile):
    types = _TYPES[function.__name__]
    signature = dict(zip(function.arg_names, (*types, "constexpr"), strict=True))
    aligned = {(place,): [["tt.divisibility", 16]] for place, each in enumerate(types) if each != "fp32"}
    source = ASTSource(function, signature, {"tile": tile}, aligned)
    return triton.compile(source, target=GPUTarget("cuda", sm, 32))
