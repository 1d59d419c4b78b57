// The first step of a merge sort: each thread sorts a short run by insertion, and lanes diverge.
__global__ void sort_runs(int *keys, int run_length) {
  int *run = keys + (blockIdx.x * blockDim.x + threadIdx.x) * run_length;
  for (int i = 1; i < run_length; ++i) {
    int key = run[i], j = i;
    while (j > 0 && run[j - 1] > key) {
      run[j] = run[j - 1];
      --j;
    }
    run[j] = key;
  }
}
