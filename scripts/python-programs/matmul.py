"""A 4096-cube FP16 matmul in Triton, as people write one. It checks some of the values."""

import torch
import triton
import triton.language as tl

SIZE = 4096


@triton.jit
def matmul(a, b, c, n, tile: tl.constexpr, tile_k: tl.constexpr):
    rows = tl.program_id(1) * tile + tl.arange(0, tile)[:, None]
    columns = tl.program_id(0) * tile + tl.arange(0, tile)[None, :]
    steps = tl.arange(0, tile_k)
    left, right = a + rows * n + steps[None, :], b + steps[:, None] * n + columns
    total = tl.zeros((tile, tile), tl.float32)
    for _ in range(0, n, tile_k):
        total = tl.dot(tl.load(left), tl.load(right), total)
        left, right = left + tile_k, right + tile_k * n
    tl.store(c + rows * n + columns, total.to(tl.float16))


a, b = (torch.randn(SIZE, SIZE, device="cuda", dtype=torch.float16) for _ in range(2))
c = torch.empty_like(a)
matmul[SIZE // 128, SIZE // 128](a, b, c, SIZE, 128, 64, num_warps=4, num_stages=3)
some = slice(None, None, 61)
expected = a[some].cpu().float() @ b[:, some].cpu().float()
torch.testing.assert_close(c[some, some].cpu().float(), expected, rtol=2e-3, atol=1e-2)
