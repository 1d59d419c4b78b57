// Three kernels that come back to their data, each in another way.

// Looks keys up at random in a table of `entries` floats.
__global__ void gather(const unsigned *keys, const float *table, float *sums, unsigned entries, int lookups) {
  int thread = blockIdx.x * blockDim.x + threadIdx.x, threads = gridDim.x * blockDim.x;
  float sum = 0.0f;
  for (int i = 0; i < lookups; ++i) {
    sum += table[keys[i * threads + thread] % entries];
  }
  sums[thread] = sum;
}

// Sums each cell's neighbours in the planes above and below, which other blocks have read before.
__global__ void stencil(const float4 *in, float *out, int plane) {
  int cell = blockIdx.x * blockDim.x + threadIdx.x;
  float4 below = in[cell], middle = in[cell + plane], above = in[cell + 2 * plane];
  out[cell] = below.x + middle.y + above.z + below.w * middle.w * above.w;
}

// y = A x with a thread for each row, so a sector is fetched again unless it stays in a cache.
__global__ void matvec(const float *a, const float *x, float *y, int columns) {
  int row = blockIdx.x * blockDim.x + threadIdx.x;
  float sum = 0.0f;
#pragma unroll 1
  for (int column = 0; column < columns; ++column) {
    sum += a[row * columns + column] * x[column];
  }
  y[row] = sum;
}
