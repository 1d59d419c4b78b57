// A bitonic sort of each block's keys, with a branch for the direction of each pair.
__global__ void bitonic_sort(int *keys) {
  __shared__ int tile[256];
  const unsigned me = threadIdx.x;
  keys += blockIdx.x * blockDim.x;
  tile[me] = keys[me];
  __syncthreads();
  for (unsigned run = 2; run <= blockDim.x; run *= 2) {
    for (unsigned gap = run / 2; gap > 0; gap /= 2) {
      const unsigned other = me ^ gap;
      if (other > me) {
        if ((me & run) == 0) {
          if (tile[me] > tile[other]) { int key = tile[me]; tile[me] = tile[other]; tile[other] = key; }
        } else {
          if (tile[me] < tile[other]) { int key = tile[me]; tile[me] = tile[other]; tile[other] = key; }
        }
      }
      __syncthreads();
    }
  }
  keys[me] = tile[me];
}
