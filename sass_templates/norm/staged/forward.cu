// Layer norm, RMS norm and softmax over rows of any length and alignment, in shared memory.
//
// Shared memory has the tile, and then a norm's gain and bias for each column of the segment.
#include "norm/staged/tile.cuh"

namespace {

using namespace norms;

struct Arguments {
  Tiling tiling;
  Array x, y, gain, bias;
  StatisticsOut statistics;
  float epsilon;
  unsigned is_softmax, is_log, is_centered;
};

template <bool IsSoftmax>
__device__ void normalize_rows(const Arguments& a, const Tile& tile, unsigned segment, float* x,
                               const Pair* parameters) {
  const Phase& phase = a.tiling.phase;
  Team team;
#pragma unroll 1
  for (unsigned row = threadIdx.y; row - threadIdx.y < tile.rows; row += blockDim.y) {
    const unsigned set = tile.first_row + row;
    const auto each = [&](auto use) {
      tile.for_each_column(x, row, [&](unsigned, float* value) { use(*value); });
    };
    Summary summary;
    if (phase.is_last()) {
      const Pair total = phase.total(set);
      summary = {total.first, total.second};
    } else if constexpr (IsSoftmax) {
      summary = exponentials(team, each);
    } else {
      summary = moments(team, tile.columns, a.is_centered, each);
    }

    if (phase.is_first()) {
      if (row < tile.rows) phase.save(segment, set, summary.rounded());
    } else if constexpr (IsSoftmax) {
      with_softmax(summary, a.is_log, [&](auto function) {
        tile.for_each_column(x, row, [&](unsigned, float* value) { *value = function(*value); });
      });
    } else {
      const Standardize standardize(summary, a.tiling.columns, a.epsilon);
      if (threadIdx.x == 0 && segment == 0 && row < tile.rows) {
        a.statistics.set(set, summary.rounded().first, standardize.rstd);
      }
      tile.for_each_column(x, row, [&](unsigned column, float* value) {
        const auto [gain, bias] = parameters[column];
        *value = fmaf(standardize(*value), gain, bias);
      });
    }
  }
}

}  // namespace

__global__ __launch_bounds__(THREADS, BLOCKS) void KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  const Turns turns(a.tiling);
  float* const x = shared_floats;
  auto* const parameters = reinterpret_cast<Pair*>(x + a.tiling.floats);
#pragma unroll 1
  for (unsigned i = thread_index(); i < (a.is_softmax ? 0 : turns.columns()); i += THREADS) {
    const unsigned column = turns.first_column() + i;
    parameters[i] = {a.gain.get(column, 1), a.bias.get(column, -0.0F)};
  }

  const auto work = [&](const Tile& tile) {
    tile.load(a.x, x);
    __syncthreads();
    if (a.is_softmax) {
      normalize_rows<true>(a, tile, turns.segment, x, parameters);
    } else {
      normalize_rows<false>(a, tile, turns.segment, x, parameters);
    }
    __syncthreads();
    if (!a.tiling.phase.is_first()) tile.store(x, a.y);
  };
  turns.for_each_tile(work, a.x);
}
