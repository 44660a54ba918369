// The gradients of layer norm, RMS norm and softmax over rows of any length and alignment.
//
// Shared memory has a tile of x, or of a softmax's y, and one of dy, which becomes dx. A norm adds
// its rows' statistics, the block's sums for dbias and dgain, and the gain.
#include "norm/staged/tile.cuh"

namespace {

using namespace norms;

struct Arguments {
  Tiling tiling;
  Array input, dy, dx, gain;
  StatisticsIn saved;
  Pairs sums;  // [group][column], of dbias and dgain. Each may be absent.
  // A short segment's columns are each summed in several slices of the rows.
  kit::Divisor<uint32_t> length;
  unsigned slices, is_softmax, is_log, is_centered;
};

struct Shared {
  __device__ explicit Shared(const Arguments& a)
      : input(shared_floats),
        dy(input + a.tiling.floats),
        statistics(reinterpret_cast<Pair*>(dy + a.tiling.floats)),
        sums(statistics + a.tiling.images * a.tiling.width),
        gain(reinterpret_cast<float*>(sums + a.slices * a.length.value)) {}

  float *input, *dy;
  Pair *statistics, *sums;
  float* gain;
};

__device__ void add_columns(const Arguments& a, const Tile& tile, const Shared& shared) {
#pragma unroll 1
  for (unsigned item = thread_index(); item < a.slices * a.length.value; item += THREADS) {
    const auto [slice, column] = a.length.divide(item);
    Pair sums = shared.sums[item];
#pragma unroll 1
    for (unsigned row = slice; row < (column < tile.columns ? tile.rows : 0); row += a.slices) {
      const unsigned slot = tile.slot_of(row) + column * a.tiling.pitch;
      const auto [mean, rstd] = shared.statistics[row];
      const float dy = shared.dy[slot];
      sums = sums + Pair{dy, dy * ((shared.input[slot] - mean) * rstd)};
    }
    shared.sums[item] = sums;
  }
}

__device__ void save_columns(const Arguments& a, const Turns& turns, const Shared& shared) {
#pragma unroll 1
  for (unsigned column = thread_index(); column < turns.columns(); column += THREADS) {
    Pair sums{};
#pragma unroll 1
    for (unsigned slice = 0; slice < a.slices; ++slice) {
      sums = sums + shared.sums[slice * a.length.value + column];
    }
    const int64_t at = int64_t{turns.group} * a.tiling.columns + turns.first_column() + column;
    if (a.sums.first != nullptr) a.sums.first[at] = sums.first;
    if (a.sums.second != nullptr) a.sums.second[at] = sums.second;
  }
}

template <bool IsSoftmax>
__device__ void differentiate_rows(const Arguments& a, const Tile& tile, unsigned segment,
                                   const Shared& shared) {
  const Phase& phase = a.tiling.phase;
  Team team;
#pragma unroll 1
  for (unsigned row = threadIdx.y; row - threadIdx.y < tile.rows; row += blockDim.y) {
    const Pair saved = !IsSoftmax && row < tile.rows ? shared.statistics[row] : Pair{};
    // A softmax's dy and y, or a norm's g and z.
    const auto each = [&](auto use) {
      tile.for_each_column(shared.input, row, [&](unsigned column, float* input) {
        float& dy = input[a.tiling.floats];
        float g = dy, z = *input;
        if constexpr (!IsSoftmax) g *= shared.gain[column], z = (z - saved.first) * saved.second;
        use(g, z, dy);
      });
    };
    Pair sums = phase.total(tile.first_row + row);
    if (!phase.is_last()) {
      each([&](float g, float z, float&) {
        sums = sums + (IsSoftmax ? Pair{softmax_term(z, g, a.is_log), 0} : Pair{g, g * z});
      });
      sums = team.reduce(sums);
    }

    if (phase.is_first()) {
      if (row < tile.rows) phase.save(segment, tile.first_row + row, sums);
    } else if constexpr (IsSoftmax) {
      with_softmax_gradient(sums.first, a.is_log, [&](auto function) {
        each([&](float dy, float y, float& dx) { dx = function(y, dy); });
      });
    } else {
      const NormGradient gradient(sums, a.tiling.columns, saved.second, a.is_centered);
      each([&](float g, float z, float& dx) { dx = gradient(g, z); });
    }
  }
}

}  // namespace

__global__ __launch_bounds__(THREADS, BLOCKS) void KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  const Turns turns(a.tiling);
  const Shared shared(a);
  const bool is_first = a.tiling.phase.is_first();
  const bool has_sums = !is_first && (a.sums.first != nullptr || a.sums.second != nullptr);
#pragma unroll 1
  for (unsigned i = thread_index(); i < a.slices * a.length.value; i += THREADS) {
    shared.sums[i] = {};
    if (i < turns.columns()) shared.gain[i] = a.gain.get(turns.first_column() + i, 1);
  }

  const auto work = [&](const Tile& tile) {
#pragma unroll 1
    for (unsigned row = thread_index(); row < (a.is_softmax ? 0 : tile.rows); row += 4 * THREADS) {
      StatisticsIn::Bits bits[4];
      const auto exists = [&](int i) { return row + i * THREADS < tile.rows; };
      for (int i = 0; i < 4; ++i)
        bits[i] = a.saved.bits(tile.first_row + row + i * THREADS, exists(i));
      for (int i = 0; i < 4; ++i) {
        if (exists(i)) shared.statistics[row + i * THREADS] = a.saved.value_of(bits[i]);
      }
    }
#pragma unroll 1
    for (int i = 0; i < 2; ++i) {
      tile.load({i == 0 ? a.input.data : a.dy.data, a.dy.type}, shared.input + i * a.tiling.floats);
    }
    __syncthreads();
    if (has_sums) {
      add_columns(a, tile, shared);
      __syncthreads();
    }
    if (!a.dx) return;
    if (a.is_softmax) {
      differentiate_rows<true>(a, tile, turns.segment, shared);
    } else {
      differentiate_rows<false>(a, tile, turns.segment, shared);
    }
    __syncthreads();
    if (!is_first) tile.store(shared.dy, a.dx);
  };
  turns.for_each_tile(work, a.input, a.dy);
  if (has_sums) save_columns(a, turns, shared);
}
