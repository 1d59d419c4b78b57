"""PTX as other compilers write it. Each function yields (name, text)."""

import math
import subprocess

_CLANG_SOURCE = """
#define __global__ __attribute__((global))
#define __device__ __attribute__((device))
#define __shared__ __attribute__((shared))
#define __constant__ __attribute__((constant))
struct Pair { float a; int b; };
typedef float Four __attribute__((ext_vector_type(4)));
__constant__ float weights[4] = {1.f, 2.f, 3.f, 4.f};
__device__ __attribute__((noinline)) float twice(float x) { return 2 * x; }
__device__ __attribute__((noinline)) float square(float x) { return x * x; }
__device__ float (*choices[2])(float) = {twice, square};
__global__ void mix(const Four *in, float *out, Pair pair, int n) {
  __shared__ float tile[256];
  int i = __nvvm_read_ptx_sreg_tid_x();
  tile[i] = in[i].x + in[i].w * weights[i & 3];
  __nvvm_bar_sync(0);
  float total = pair.a;
  for (int k = 0; k < n; k++) total += choices[k & 1](tile[k]);
  asm volatile("{ .reg .pred p; setp.gt.s32 p, %1, 0; @p neg.f32 %0, %0; }" : "+f"(total) : "r"(pair.b));
  out[i] = total;
}
"""


def from_clang():
    command = [
        "clang",
        "-x",
        "cuda",
        "--cuda-device-only",
        "--cuda-gpu-arch=sm_75",
        "-nocudainc",
        "-nocudalib",
    ]
    command += ["-Xclang", "-target-feature", "-Xclang", "+ptx70", "-S", "-o", "-", "-"]
    for options in (["-O2"], ["-O0"], ["-O0", "-g"], ["-O2", "-gline-tables-only"]):
        done = subprocess.run(
            [*command, *options], input=_CLANG_SOURCE, capture_output=True, text=True, check=True
        )
        yield f"clang {' '.join(options)}", done.stdout


def from_triton():
    import triton_kernels as kernels

    for sm in (80, 90, 100, 120):
        functions = [(kernels.scaled_add, 512), (kernels.softmax, 1024), (kernels.matmul, 64)]
        for function, tile in functions + [(kernels.copy_by_descriptor, 64)] * (sm >= 90):
            yield f"triton {function.__name__} sm_{sm}", kernels.compiled(function, sm, tile).asm["ptx"]


def from_numba():
    from numba import cuda, float32, int64

    def total(x, out, n):
        partial = cuda.shared.array(256, float32)
        partial[cuda.threadIdx.x] = math.sin(x[cuda.grid(1) % n])
        cuda.syncthreads()
        cuda.atomic.add(out, 0, partial[255 - cuda.threadIdx.x] ** 1.5)

    for options in ({}, {"fastmath": True}, {"lineinfo": True}, {"debug": True, "opt": False}):
        signature = (float32[::1], float32[::1], int64)
        yield f"numba {options}", cuda.compile_ptx(total, signature, cc=(8, 0), **options)[0]
