// The same bitonic sort, where every thread selects its key and none branches.
__global__ void bitonic_sort(int *keys) {
  __shared__ int tiles[2][256];
  const unsigned me = threadIdx.x;
  keys += blockIdx.x * blockDim.x;
  int key = keys[me], turn = 0;
  for (unsigned run = 2; run <= blockDim.x; run *= 2) {
    for (unsigned gap = run / 2; gap > 0; gap /= 2, turn ^= 1) {
      tiles[turn][me] = key;
      __syncthreads();
      const int other = tiles[turn][me ^ gap];
      const bool keeps_smaller = ((me & gap) == 0) == ((me & run) == 0);
      key = keeps_smaller ? min(key, other) : max(key, other);
    }
  }
  keys[me] = key;
}
