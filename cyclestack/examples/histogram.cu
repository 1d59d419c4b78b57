// A histogram of bytes: shared atomics within a block, then global atomics to merge the blocks.
__global__ void histogram(const unsigned char *bytes, unsigned *bins, int n) {
  __shared__ unsigned block_bins[256];
  block_bins[threadIdx.x] = 0;
  __syncthreads();
  for (int i = blockIdx.x * 256 + threadIdx.x; i < n; i += gridDim.x * 256) {
    atomicAdd(&block_bins[bytes[i]], 1);
  }
  __syncthreads();
  atomicAdd(&bins[threadIdx.x], block_bins[threadIdx.x]);
}
