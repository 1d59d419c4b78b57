// Control flow, memory spaces and the ways in which threads cooperate.
#include <cuda_fp16.h>
#define KERNEL extern "C" __global__ void
#define I threadIdx.x
constexpr unsigned ALL = 0xffffffff;

KERNEL cross_lane(int* out, const int* in) {
    int x = in[I];
    out[I] = __shfl_xor_sync(ALL, x, 5);
    out[32 + I] = __shfl_up_sync(ALL, x, 3, 8);
    out[64 + I] = __shfl_down_sync(ALL, x, 3, 16);
    out[96 + I] = __shfl_sync(ALL, x, x, 4);
    unsigned odd = __ballot_sync(ALL, x & 1);
    out[128 + I] = odd;
    out[160 + I] = __match_any_sync(ALL, x & 3);
    out[192 + I] = __any_sync(ALL, x > 90) + 2 * __all_sync(ALL, x > 90) + 4 * __uni_sync(ALL, x >= 0);
    if (x & 1) out[224 + I] = __shfl_sync(odd, x, __ffs(odd) - 1);
#if __CUDA_ARCH__ >= 800
    out[256 + I] = __reduce_add_sync(ALL, x) + __reduce_min_sync(ALL, x - 50) + __reduce_max_sync(ALL, (unsigned)x);
    out[288 + I] = __reduce_and_sync(ALL, x | 6) + __reduce_or_sync(ALL, x & 9) + __reduce_xor_sync(ALL, x);
#endif
}

KERNEL scan(long long* out, const int* in) {
    extern __shared__ long long totals[];
    long long sum = in[blockIdx.x * blockDim.x + I];
    for (int step = 1; step < 32; step *= 2) {
        long long before = __shfl_up_sync(ALL, sum, step);
        if (I % 32 >= step) sum += before;
    }
    if (I % 32 == 31) totals[I / 32] = sum;
    __syncthreads();
    for (int warp = 0; warp < I / 32; ++warp) sum += totals[warp];
    out[blockIdx.x * blockDim.x + I] = sum;
}

KERNEL barrier_votes(int* out, const int* in) {
    int x = in[I], count = __syncthreads_count(x & 1), all = __syncthreads_and(x < 50);
    out[I] = 8 * count + 4 * !!all + 2 * !!__syncthreads_or(x > 90) + !!__syncthreads_and(x >= 0);
}

KERNEL hand_over(int* out, const int* in, int barrier, int threads) {
    __shared__ int box[32];
    if (I >= 64) {
        box[I - 64] = in[I];
        asm volatile("bar.arrive %0, %1;" ::"r"(barrier), "r"(threads) : "memory");
    } else if (I < 32) {
        asm volatile("bar.sync 3, 64;" ::: "memory");
        out[I] = box[I];
    }
}

KERNEL atomics(int* ints, unsigned long long* longs, float* floats, double* doubles, __half2* halves, const int* in) {
    __shared__ int bins[4];
    __shared__ float sum;
    __shared__ unsigned long long wide;
    if (I < 4) bins[I] = sum = wide = 0;
    __syncthreads();
    int x = in[I];
    atomicAdd(&bins[x & 3], 1);
    atomicAdd(&sum, x);
    atomicAdd(&wide, (unsigned long long)x << 28);
    atomicAdd(ints, x), atomicMin(ints + 1, 50 - x), atomicMax((unsigned*)ints + 2, x - 50);
    atomicOr(ints + 3, x), atomicXor(ints + 4, x), atomicInc((unsigned*)ints + 5, 9), atomicDec((unsigned*)ints + 6, 9);
    if (atomicCAS(ints + 7, 0, 1) == 0) atomicAdd(ints + 8, 1);
    atomicAdd(ints + 9, atomicExch(ints + 10, 1));
    atomicAdd(longs, (unsigned long long)x << 28), atomicMin((long long*)longs + 1, (50ll - x) << 32);
    atomicAdd(floats, x), atomicAdd(doubles, x), atomicAdd(halves, __floats2half2_rn(1, x & 1));
    __syncthreads();
    if (I < 4) ints[11 + I] = bins[I], floats[1] = sum, longs[2] = wide;
}

__noinline__ __device__ int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
__noinline__ __device__ int square(int n) { return n * n; }
__device__ int (*functions[])(int) = {fibonacci, square};
KERNEL calls(int* out, const int* in) { out[I] = functions[I & 1](in[I] % 10); }

KERNEL jump_table(int* out, const int* in) {
    int x = in[I];
    switch (x % 12) {
#define CASE(n) case n: for (int i = 0; i < in[n] % 3; ++i) x += in[n + i] * n; break;
        CASE(0) CASE(1) CASE(2) CASE(3) CASE(4) CASE(5) CASE(6) CASE(7) CASE(8) CASE(9) CASE(10)
        default: x = -1;
    }
    out[I] = x;
}

__constant__ short weights[4] = {3, -5, 7, -11};
__device__ int bias[2] = {100, 200};
__noinline__ __device__ int peek(const int* anywhere) { return *anywhere + 1000 * __isShared(anywhere); }
KERNEL spaces(int* out, const int* in) {
    __shared__ int shared[32];
    int local[8];
    for (int i = 0; i < 8; ++i) local[i] = in[I] + i;
    shared[I] = 2 * in[I];
    __syncthreads();
    const int* places[] = {in + I, shared + 31 - I, local + in[I] % 8};
    out[I] = peek(places[I % 3]) + weights[in[I] & 3] + bias[I & 1];
}

KERNEL widths(signed char* bytes, short* shorts, int4* quads) {
    int4 quad = quads[I];
    int byte = bytes[I];
    bytes[I] = shorts[I] >> 8;
    shorts[I] = byte;
    quads[I] = make_int4(quad.w, quad.z, quad.y, quad.x);
}

struct Shape { char tag; double scale; int* out; short steps[2]; };
KERNEL by_value(char first, Shape shape) { shape.out[I] = first + shape.tag + shape.scale * shape.steps[I & 1]; }

KERNEL indices(int* out) {
    int block = blockIdx.x + gridDim.x * (blockIdx.y + gridDim.y * blockIdx.z);
    int thread = I + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
    unsigned dynamic;
    asm("mov.u32 %0, %%dynamic_smem_size;" : "=r"(dynamic));
    out[block * blockDim.x * blockDim.y * blockDim.z + thread] = dynamic + gridDim.z * block + thread;
}

KERNEL spin_lock(volatile int* state) {
    while (atomicCAS((int*)state, 0, 1)) {}
    state[1] = state[1] + 1;
    __threadfence();
    atomicExch((int*)state, 0);
}

// Each thread waits for the next, which may be in its warp, its block, or a block not yet started.
KERNEL relay(volatile int* baton) {
    int rank = gridDim.x * blockDim.x - 1 - (blockIdx.x * blockDim.x + I);
    if (I % 16) return;
    while (*baton != rank / 16) __nanosleep(20);
    *baton = rank / 16 + 1;
}

KERNEL prints(int* out) {
    printf("%d\n", I);
    out[I] = I;
}
