// Merges the parts that forward.cu left in the workspace. A block takes one row of a tile, and each
// of its warps some of the parts.
#include "attention/general/rows.cuh"

using namespace attention;

__global__ void __launch_bounds__(32 * WARPS) KERNEL(KERNEL_PARAMETERS) {
  __shared__ Part of_warps[WARPS][32];
  const Arguments a = KERNEL_ARGUMENTS;
  const Rows rows = find_rows(a);
  const int row = blockIdx.y, slice = kit::lane_index(), slices = a.head_dim / 8;
  wait_for_inputs();
  if (!rows.has(row)) return;

  // Lanes past the row's end repeat its last slice, so that they know its weight.
  const int warp = threadIdx.x / 32, count = ((1 << a.parts_log2) - warp + WARPS - 1) / WARPS;
  of_warps[warp][slice] = Part::sum<4>(count, [&](int i) {
    return *rows.in_workspace(row, warp + i * WARPS, min(slice, slices - 1));
  });
  __syncthreads();
  if (warp > 0) return;
  rows.finish<32>(row, Part::sum<WARPS>(WARPS, [&](int other) { return of_warps[other][slice]; }));
}
