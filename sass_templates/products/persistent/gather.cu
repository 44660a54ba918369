// Copies gathered rows side by side, and their scales if they have any. A warp takes a row.
#include "common/dependent.cuh"
#include "products/layer/view.cuh"

struct Arguments {
  layer::Groups groups;
  layer::Gathered<uint8_t> x;  // In bytes.
  uint8_t* rows;
  int64_t row_bytes;  // A multiple of 16.
  const float* x_scales;
  int64_t x_scales_stride;
  float* scales;
  int k_blocks;
};

__global__ void KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  const int lane = kit::lane_index(), row = blockIdx.x * (blockDim.x / 32) + threadIdx.x / 32;
  kit::wait_for_previous_kernel();
  int end = 0;
  for (int group = lane; group < a.groups.count; group += 32) end = max(end, a.groups.ends[group]);
  if (row >= min(__reduce_max_sync(~0U, end), a.groups.rows)) return;

  const int source = a.x.source_of(row, true), whole = a.x.columns / 16 * 16;
  const uint8_t* const from = a.x.data + source * a.x.stride;
  uint8_t* const to = a.rows + row * a.row_bytes;
#pragma unroll 4
  for (uint32_t at = 16 * lane; at < whole; at += 16 * 32) {
    kit::store(to + at, kit::load(from + at, source >= 0));
  }
  if (lane < a.x.columns - whole) to[whole + lane] = source < 0 ? 0 : from[whole + lane];
  for (int64_t block = lane; block < a.k_blocks; block += 32) {
    a.scales[block * a.groups.rows + row] =
        source < 0 ? 0 : a.x_scales[block * a.x_scales_stride + source];
  }
}
