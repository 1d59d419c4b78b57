// A sum in two launches: a partial sum for each block, then one block over those.
__global__ void reduce(const float *in, float *out, int n) {
  __shared__ float partial[256];
  int t = threadIdx.x;
  float sum = 0.0f;
  for (int i = blockIdx.x * 256 + t; i < n; i += gridDim.x * 256) {
    sum += in[i];
  }
  partial[t] = sum;
  __syncthreads();
  for (int half = 128; half >= 32; half /= 2) {
    if (t < half) {
      partial[t] += partial[t + half];
    }
    __syncthreads();
  }
  if (t < 32) {
    sum = partial[t];
    for (int half = 16; half > 0; half /= 2) {
      sum += __shfl_down_sync(0xffffffff, sum, half);
    }
    if (t == 0) {
      out[blockIdx.x] = sum;
    }
  }
}
