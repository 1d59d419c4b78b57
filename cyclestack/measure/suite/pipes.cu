// Latency and throughput of the SM's pipes. One dependent chain in one warp shows the latency;
// several chains in many warps show the throughput.

constexpr int OPERATIONS_PER_ROUND = 64;
constexpr int SHARED_WORDS = 32;

struct Fma {
  using Value = float;
  __device__ static float apply(float x, float k) { return fmaf(x, k, k); }
};

struct Alu {
  using Value = unsigned;
  __device__ static unsigned apply(unsigned x, unsigned k) { return __funnelshift_l(x, k, x); }
};

struct Imad {
  using Value = unsigned;
  __device__ static unsigned apply(unsigned x, unsigned k) { return x * x + k; }
};

struct Fp16 {
  using Value = unsigned;
  __device__ static unsigned apply(unsigned x, unsigned k) {
    asm("fma.rn.f16x2 %0, %0, %1, %1;" : "+r"(x) : "r"(k));
    return x;
  }
};

struct Fp64 {
  using Value = double;
  __device__ static double apply(double x, double k) { return fma(x, k, k); }
};

struct Xu {
  using Value = float;
  __device__ static float apply(float x, float) {
    asm("rsqrt.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
  }
};

struct Shuffle {
  using Value = unsigned;
  __device__ static unsigned apply(unsigned x, unsigned) { return __shfl_sync(~0u, x, x); }
};

template <typename Operation, int CHAINS>
__device__ void repeat(float *out, unsigned seed, unsigned rounds) {
  using Value = typename Operation::Value;
  const Value k = seed;
  Value chains[CHAINS];
#pragma unroll
  for (int n = 0; n < CHAINS; ++n) chains[n] = threadIdx.x + n + 1;
#pragma unroll 1
  for (unsigned round = 0; round < rounds; ++round) {
#pragma unroll
    for (int n = 0; n < OPERATIONS_PER_ROUND; ++n) chains[n % CHAINS] = Operation::apply(chains[n % CHAINS], k);
  }
  Value sum = 0;
#pragma unroll
  for (int n = 0; n < CHAINS; ++n) sum += chains[n];
  out[blockIdx.x * blockDim.x + threadIdx.x] = sum;
}

// Every word of the table holds its own address, so a chain of loads stays in its lane's bank.
template <int CHAINS>
__device__ void chase_shared(float *out, unsigned seed, unsigned rounds) {
  __shared__ unsigned table[CHAINS][SHARED_WORDS];
  unsigned chains[CHAINS];
#pragma unroll
  for (int n = 0; n < CHAINS; ++n) {
    unsigned *word = &table[n][threadIdx.x % SHARED_WORDS];
    *word = chains[n] = __cvta_generic_to_shared(word);
  }
  __syncthreads();
#pragma unroll 1
  for (unsigned round = 0; round < rounds; ++round) {
#pragma unroll
    for (int n = 0; n < OPERATIONS_PER_ROUND; ++n)
      asm volatile("ld.shared.u32 %0, [%0];" : "+r"(chains[n % CHAINS]) : : "memory");
  }
#pragma unroll
  for (int n = 0; n < CHAINS; ++n) seed += chains[n];
  out[blockIdx.x * blockDim.x + threadIdx.x] = seed;
}

#define KERNEL(name, ...) \
  extern "C" __global__ void name(float *out, unsigned seed, unsigned rounds) { __VA_ARGS__(out, seed, rounds); }
#define PIPE(name, Operation)                \
  KERNEL(name##_latency, repeat<Operation, 1>) \
  KERNEL(name##_throughput, repeat<Operation, 8>)

PIPE(fma, Fma)
PIPE(alu, Alu)
PIPE(imad, Imad)
PIPE(fp16, Fp16)
PIPE(fp64, Fp64)
PIPE(xu, Xu)
PIPE(shuffle, Shuffle)
KERNEL(shared_latency, chase_shared<1>)
KERNEL(shared_throughput, chase_shared<8>)

// With one block, the cost of a launch; with many, the rate at which blocks start.
extern "C" __global__ void empty() {}
