// Between them, these kernels keep every part of the model busy.
#include <cuda_fp16.h>

__constant__ float weights[4096];

// One kind of instruction at a time, between barriers, so that each is the bottleneck for a while.
__global__ void pipes(float *out, int rounds) {
  float x = threadIdx.x, f[4] = {x, x + 1, x + 2, x + 3}, d[4] = {};
  double wide = x, other = 0;
  __half2 half = __float2half2_rn(x);
  unsigned u = threadIdx.x, v = 3 * u;
  unsigned long long product = u;
#define PHASE(statement) \
  _Pragma("unroll 8") for (int i = 0; i < rounds; ++i) { statement; } __syncthreads();
  PHASE(f[0] = f[1] * f[2] + f[0]; f[1] = f[2] * f[3] + f[1]; f[2] = f[3] * x + f[2]; f[3] += f[0] * x)
  PHASE(u = u * v + i; v = v * u + 1)
  PHASE(u = (u ^ v) >> 1 | i; v = max(v, u) ^ i)
  PHASE(product += (unsigned long long)(unsigned)product * v)
  PHASE(half = __hfma2(half, half, half))
  PHASE(wide = wide * wide + 1)
  PHASE(f[0] = __sinf(f[0]); f[1] = __cosf(f[1]); f[2] = __expf(f[2]))
  PHASE(u = __reduce_add_sync(~0u, u) + threadIdx.x)
  PHASE(x += weights[(threadIdx.x / 16 * 64 + i * 160) % 4096])
  PHASE(asm volatile("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0,%1,%2,%3}, {%4,%5}, {%4}, {%0,%1,%2,%3};"
                     : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"(0), "r"(0)))
  PHASE(asm volatile("mma.sync.aligned.m8n8k4.row.col.f64.f64.f64.f64 {%0,%1}, {%2}, {%2}, {%0,%1};"
                     : "+d"(wide), "+d"(other) : "d"(1.0)))
#pragma unroll 1
  for (int i = 0; i < threadIdx.x % 4; ++i) {
    if ((threadIdx.x + i) % 3) {
      out[threadIdx.x] += __sinf(x);
    } else {
      atomicAdd(out, x);
    }
  }
  out[threadIdx.x] = x + f[0] + f[1] + f[2] + f[3] + d[0] + wide + __low2float(half) + u + v + product;
}

// More blocks than fit, which scatter over more data than the caches hold.
__global__ void memory(const float *in, float *out, unsigned *totals, unsigned mask) {
  __shared__ float tile[128];
  unsigned thread = blockIdx.x * blockDim.x + threadIdx.x, at = thread;
  tile[threadIdx.x] = 0;
  for (int i = 0; i < 8; ++i) {
    at = at * 1664525 + 1013904223;
    tile[threadIdx.x] += in[(at >> 8) & mask >> i];
  }
  __syncthreads();
  for (int i = 0; i < 4; ++i) {
    out[thread * 4 + i] = tile[(threadIdx.x * 32 + i) % 128];
  }
  out[(at >> 8) & mask] = 0;
  atomicAdd(totals, at);
}
