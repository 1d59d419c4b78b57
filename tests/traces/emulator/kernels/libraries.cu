// What CUB and cooperative groups compile to.
#include <cooperative_groups.h>
#include <cooperative_groups/reduce.h>
#include <cub/block/block_radix_sort.cuh>
#include <cub/block/block_scan.cuh>
namespace cg = cooperative_groups;

extern "C" __global__ void sort_and_scan(int* keys, double* sums) {
    using Sort = cub::BlockRadixSort<int, 128, 2>;
    using Scan = cub::BlockScan<double, 128>;
    __shared__ union { Sort::TempStorage sort; Scan::TempStorage scan; } storage;
    int own[2] = {keys[2 * threadIdx.x], keys[2 * threadIdx.x + 1]};
    Sort(storage.sort).Sort(own);
    __syncthreads();
    keys[2 * threadIdx.x] = own[0], keys[2 * threadIdx.x + 1] = own[1];
    Scan(storage.scan).InclusiveSum(own[0], sums[threadIdx.x]);
}

extern "C" __global__ void groups(int* out, const int* in) {
    int x = in[threadIdx.x];
    auto tile = cg::tiled_partition<8>(cg::this_thread_block());
    if (tile.meta_group_rank() % 3) out[threadIdx.x] = cg::reduce(tile, x, cg::plus<int>());
    else if (x & 1) out[threadIdx.x] = cg::reduce(cg::coalesced_threads(), x, cg::greater<int>());
}
