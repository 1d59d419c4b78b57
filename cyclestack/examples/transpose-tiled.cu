// A transpose through a shared tile: coalesced, but a tile's column lies in one bank.
#ifndef PAD
#define PAD 0
#endif

__global__ void transpose(const float *in, float *out, int n) {
  __shared__ float tile[32][32 + PAD];
  int tx = threadIdx.x, ty = threadIdx.y;
  int left = blockIdx.x * 32, top = blockIdx.y * 32;
  for (int j = 0; j < 32; j += 8) {
    tile[ty + j][tx] = in[(top + ty + j) * n + left + tx];
  }
  __syncthreads();
  for (int j = 0; j < 32; j += 8) {
    out[(left + ty + j) * n + top + tx] = tile[tx][ty + j];
  }
}
