// Load-to-use latency over a working set. One block links the lines into a ring and reads them once in
// ring order, which leaves the caches as a lap would. Then one thread follows the ring.

constexpr unsigned WORDS_PER_LINE = 128 / sizeof(void *);

__device__ unsigned advance(unsigned line, unsigned by, unsigned lines) {
  line += by;
  return line >= lines ? line - lines : line;
}

__device__ unsigned long long follow(unsigned long long link) {
  asm volatile("ld.global.u64 %0, [%0];" : "+l"(link) : : "memory");
  return link;
}

// `hop` and `lines` have no common factor, so the ring takes in every line.
extern "C" __global__ void pointer_chase(unsigned long long *ring, unsigned long long *out, unsigned lines,
                                         unsigned hop, unsigned loads) {
  const unsigned first = threadIdx.x * hop % lines, block_hop = blockDim.x * hop % lines;

  for (unsigned n = threadIdx.x, line = first; n < lines; n += blockDim.x) {
    const auto next = (unsigned long long)(ring + (size_t)advance(line, hop, lines) * WORDS_PER_LINE);
    // A whole sector, so that L2 need not fetch the rest.
    ulonglong2 *sector = (ulonglong2 *)(ring + (size_t)line * WORDS_PER_LINE);
    sector[0] = sector[1] = {next, next};
    line = advance(line, block_hop, lines);
  }
  __syncthreads();

  unsigned long long seen = 0;
  for (unsigned n = threadIdx.x, line = first; n < lines; n += blockDim.x) {
    seen |= follow((unsigned long long)(ring + (size_t)line * WORDS_PER_LINE));
    line = advance(line, block_hop, lines);
  }
  out[1 + threadIdx.x] = seen;
  __syncthreads();

  if (threadIdx.x == 0) {
    auto link = (unsigned long long)ring;
#pragma unroll 16
    for (unsigned n = 0; n < loads; ++n) link = follow(link);
    out[0] = (link - (unsigned long long)ring) / 128;  // the line reached: loads * hop % lines
  }
}
