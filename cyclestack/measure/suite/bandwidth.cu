// Bandwidth of L1, L2 and DRAM, with 16 bytes a lane in whole lines.

constexpr int LOADS_IN_FLIGHT = 4;

// Each thread walks the working set, `step` elements at a time, and wraps at its end.
template <bool THROUGH_L1>
__device__ void reread(const uint4 *data, unsigned *out, unsigned count, unsigned step, unsigned rounds) {
  unsigned index = (blockIdx.x * blockDim.x + threadIdx.x) % count, seen = 0;
#pragma unroll 1
  for (unsigned round = 0; round < rounds; round += LOADS_IN_FLIGHT) {
#pragma unroll
    for (int n = 0; n < LOADS_IN_FLIGHT; ++n) {
      const uint4 value = THROUGH_L1 ? data[index] : __ldcg(data + index);
      seen |= value.x | value.y | value.z | value.w;
      index += step;
      if (index >= count) index -= count;
    }
  }
  if (seen) *out = seen;  // never, as the data is zero, but the compiler must keep the loads
}

extern "C" __global__ void l1_read(const uint4 *data, unsigned *out, unsigned count, unsigned step,
                                   unsigned rounds) {
  reread<true>(data, out, count, step, rounds);
}

extern "C" __global__ void l2_read(const uint4 *data, unsigned *out, unsigned count, unsigned step,
                                   unsigned rounds) {
  reread<false>(data, out, count, step, rounds);
}

extern "C" __global__ void dram_read(const uint4 *data, unsigned *out) {
  const uint4 value = data[blockIdx.x * blockDim.x + threadIdx.x];
  if (const unsigned seen = value.x | value.y | value.z | value.w) *out = seen;
}

extern "C" __global__ void dram_write(uint4 *out) {
  const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  out[index] = {index, index, index, index};
}

extern "C" __global__ void dram_copy(const uint4 *data, uint4 *out) {
  const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  out[index] = data[index];
}

// Three streams in, which follow each other in `data`, and one out.
extern "C" __global__ void dram_triad(const uint4 *data, uint4 *out) {
  const unsigned index = blockIdx.x * blockDim.x + threadIdx.x, stream = gridDim.x * blockDim.x;
  const uint4 a = data[index], b = data[stream + index], c = data[2 * stream + index];
  out[index] = {a.x * b.x + c.x, a.y * b.y + c.y, a.z * b.z + c.z, a.w * b.w + c.w};
}
