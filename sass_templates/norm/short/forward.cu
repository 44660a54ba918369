// Layer norm, RMS norm and softmax over rows of a few elements. A block has one tile.
#include "norm/short/tile.cuh"

namespace {

using namespace norms;

struct Arguments {
  Tiling tiling;
  Array x, y, gain, bias;
  float *mean, *rstd;
  float epsilon;
  unsigned is_softmax, is_log, is_centered;
};

__device__ void softmax(const Arguments& a, const Tile& tile, uint32_t shared) {
  tile.wait();
  tile.for_each_row(a.x, [&](const auto& row) {
    const auto x = row.read(shared);
    const Alone alone;
    const auto each = [&](auto use) { row.for_each([&](int j) { use(x[j]); }); };
    with_softmax(exponentials(alone, each), a.is_log,
                 [&](auto function) { row.write(shared, [&](int j) { return function(x[j]); }); });
  });
}

__device__ void normalize(const Arguments& a, const Tile& tile, uint32_t shared) {
  const unsigned columns = a.tiling.columns;
  const auto gain = parameters(a.gain, columns, 1), bias = parameters(a.bias, columns, -0.0F);
  tile.wait();
  tile.for_each_row(a.x, [&](const auto& row) {
    const auto x = row.read(shared);
    const Alone alone;
    const auto each = [&](auto use) { row.for_each([&](int j) { use(x[j]); }); };
    const Summary summary = moments(alone, columns, a.is_centered, each);
    const Standardize standardize(summary, columns, a.epsilon);
    if (a.mean != nullptr) a.mean[tile.first_row + row.index] = summary.rounded().first;
    if (a.rstd != nullptr) a.rstd[tile.first_row + row.index] = standardize.rstd;
    row.write(shared, [&](int j) { return fmaf(standardize(x[j]), gain[j], bias[j]); });
  });
}

}  // namespace

__global__ __launch_bounds__(THREADS, BLOCKS) void KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  const Tile tile(a.tiling, blockIdx.x * a.tiling.tile_rows);
  const uint32_t shared = kit::dynamic_shared_address();
  const unsigned row_bytes = a.tiling.columns * a.x.element_bytes();
  tile.fetch(shared, a.x.data, row_bytes);
  a.is_softmax ? softmax(a, tile, shared) : normalize(a, tile, shared);
  tile.store(shared, a.y.data, row_bytes);
}
