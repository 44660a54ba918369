// The gradients of layer norm, RMS norm and softmax over rows of a few elements.
//
// Shared memory has a tile of x, or of a softmax's y, and one of dy, which becomes dx. A norm adds
// its rows' means and rstds. A thread adds up dgain and dbias in registers, over its block's tiles.
#include "norm/short/tile.cuh"

namespace {

using namespace norms;

struct Arguments {
  Tiling tiling;
  Array input, dy, dx, gain;
  const float *mean, *rstd;
  Pairs sums;  // [block][column], of dbias and dgain. Each may be absent.
  unsigned tiles, is_softmax, is_log, is_centered;
};

struct Shared {
  __device__ explicit Shared(const Arguments& a)
      : row_bytes(a.tiling.columns * a.dy.element_bytes()),
        input(kit::dynamic_shared_address()),
        dy(input + a.tiling.tile_rows * row_bytes),
        mean(dy + a.tiling.tile_rows * row_bytes),
        rstd(mean + a.tiling.tile_rows * sizeof(float)) {}

  unsigned row_bytes;
  uint32_t input, dy, mean, rstd;
};

template <class Differentiate>
__device__ void for_each_row(const Arguments& a, const Shared& shared,
                             Differentiate differentiate) {
  const Tiling& t = a.tiling;
#pragma unroll 1
  for (unsigned number = blockIdx.x; number < a.tiles; number += gridDim.x) {
    const Tile tile(t, number * t.tile_rows);
    tile.fetch(shared.input, a.input.data, shared.row_bytes);
    tile.fetch(shared.dy, a.dy.data, shared.row_bytes);
    if (a.mean != nullptr) tile.fetch(shared.mean, a.mean, sizeof(float));
    if (a.rstd != nullptr) tile.fetch(shared.rstd, a.rstd, sizeof(float));
    tile.wait();
    tile.for_each_row(a.dy, differentiate);
    tile.store(shared.dy, a.dx.data, shared.row_bytes);
    __syncthreads();
  }
}

__device__ void softmax_gradient(const Arguments& a, const Shared& shared) {
  for_each_row(a, shared, [&](const auto& row) {
    const auto y = row.read(shared.input), dy = row.read(shared.dy);
    float sum = 0;
    row.for_each([&](int j) { sum += softmax_term(y[j], dy[j], a.is_log); });
    with_softmax_gradient(sum, a.is_log, [&](auto function) {
      row.write(shared.dy, [&](int j) { return function(y[j], dy[j]); });
    });
  });
}

__device__ void norm_gradient(const Arguments& a, const Shared& shared) {
  const unsigned columns = a.tiling.columns;
  const auto gain = parameters(a.gain, columns, 1);
  Pair of_columns[LONGEST] = {};
  for_each_row(a, shared, [&](const auto& row) {
    const float mean = a.mean != nullptr ? kit::in_shared<float>(shared.mean)[row.index] : 0;
    const float rstd = kit::in_shared<float>(shared.rstd)[row.index];
    auto z = row.read(shared.input), g = row.read(shared.dy);
    Pair sums{};
    row.for_each([&](int j) {
      z[j] = (z[j] - mean) * rstd;
      of_columns[j] = of_columns[j] + Pair{g[j], g[j] * z[j]};
      g[j] *= gain[j];
      sums = sums + Pair{g[j], g[j] * z[j]};
    });
    const NormGradient gradient(sums, columns, rstd, a.is_centered);
    row.write(shared.dy, [&](int j) { return gradient(g[j], z[j]); });
  });

  if (a.sums.first == nullptr && a.sums.second == nullptr) return;
  Team team;
#pragma unroll 1
  for (unsigned column = 0; column < columns; ++column) {
    const Pair total = team.reduce(of_columns[0]);
    const unsigned at = blockIdx.x * columns + column;
    if (threadIdx.x == 0 && a.sums.first != nullptr) a.sums.first[at] = total.first;
    if (threadIdx.x == 0 && a.sums.second != nullptr) a.sums.second[at] = total.second;
    // An index that is not a constant would put the array in local memory.
    for (int j = 1; j < LONGEST; ++j) of_columns[j - 1] = of_columns[j];
  }
}

}  // namespace

__global__ __launch_bounds__(THREADS, BLOCKS) void KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  const Shared shared(a);
  a.is_softmax ? softmax_gradient(a, shared) : norm_gradient(a, shared);
}
