// One thread follows a chain of indices, so each load exposes its whole trip to DRAM.
__global__ void chase(const unsigned *next, unsigned *last, int hops, unsigned stride) {
  unsigned at = 0;
#pragma unroll 1
  for (int hop = 0; hop < hops; ++hop) {
    at = next[at] + stride;
  }
  *last = at;
}
