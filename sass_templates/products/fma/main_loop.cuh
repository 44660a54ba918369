// The main loop of f32 products on the FFMA pipes, for every chip from sm_80.
//
//     global memory --loaders--> ring of stages --16-byte loads--> two sets of factors --FFMA
//
// A thread has quads of 4 rows by quads of 4 columns. The loaders are as products/mma/loaders.cuh
// describes them. Each output adds its terms in the order of k, unless the tile has layers.
#pragma once

#include "common/async_copy.cuh"
#include "common/packet.cuh"
#include "products/mma/loaders.cuh"

namespace simt {

// Both operands lie along their rows. Were both along k, the two factors of every FFMA would be in
// the same register bank. The padding lets a warp write 8 of k by 4 rows without a bank conflict.
template <int Rows, int Depth>
struct Stage {
  using Element = float;
  static constexpr int rows = Rows, depth = Depth, size = 4;
  static constexpr bool is_k_major = false;
  static constexpr int lines = Depth, line_bytes = 4 * Rows;
  static constexpr int pitch = line_bytes + 16, bytes = Depth * pitch;

  __device__ uint32_t at(int row, int k, int more_rows = 0, int more_k = 0) const {
    return address + (k * pitch + 4 * row) + (more_k * pitch + 4 * more_rows);
  }

  uint32_t address;
};

// `Layers` are groups of warps that each hold the whole tile, and share each step's k.
template <int Rows, int Columns, int Depth, int ThreadRows, int ThreadColumns, int Stages,
          int Layers = 1>
struct Tiling {
  static constexpr int rows = Rows, columns = Columns, depth = Depth, stages = Stages;
  static constexpr int thread_rows = ThreadRows, thread_columns = ThreadColumns, layers = Layers;
  static constexpr int threads_m = Rows / ThreadRows, threads_n = Columns / ThreadColumns;
  static constexpr int threads = threads_m * threads_n * Layers, layer_depth = Depth / Layers;
  static constexpr int ring_bytes =
      Stages * (Stage<Rows, Depth>::bytes + Stage<Columns, Depth>::bytes);
  static_assert(threads_m % 4 == 0 && threads_n % 8 == 0, "a warp is 4 threads by 8");
  static_assert(layer_depth % 2 == 0 && Stages >= 2);

  // Of the thread's first quad. Lanes go in pairs along both axes, so that the neighbours whose
  // loads shared memory serves together ask for few different addresses.
  __device__ static int row() {
    return 4 *
           (threadIdx.x / 32 % (threads_m / 4) * 4 + threadIdx.x / 16 % 2 * 2 + threadIdx.x % 2);
  }
  __device__ static int column() {
    return 4 * (threadIdx.x / (8 * threads_m) % (threads_n / 8) * 8 + threadIdx.x / 2 % 8);
  }
  __device__ static int layer() { return Layers == 1 ? 0 : threadIdx.x / (threads_m * threads_n); }
};

// A tile's accumulators, in the form that kit::for_each_band takes.
template <class Tiling>
struct Sums {
  using Value = float;
  static constexpr int columns = Tiling::columns, threads = Tiling::threads;
  static constexpr int groups = Tiling::thread_rows / 4, group_rows = 4 * Tiling::threads_m;
  static constexpr int layers = Tiling::layers, spare_bytes = Tiling::ring_bytes;

  // Calls visit(layer, row, column, values) for each quad that the thread has in a group of rows.
  template <class Visit>
  __device__ void for_each_in_group(int group, Visit visit) const {
#pragma unroll
    for (int i = 0; i < 4; ++i) {
#pragma unroll
      for (int j = 0; j < Tiling::thread_columns; j += 4) {
        // Adding 0 makes a copy. A sum that was stored from its own register would be tied to the
        // bank of its factor from B, and most FFMAs would then take two cycles.
        kit::Packet<float, 4> quad;
        for (int n = 0; n < 4; ++n) quad[n] = __fadd_rn(values[4 * group + i][j + n], 0);
        visit(Tiling::layer(), Tiling::row() + i, Tiling::column() + j * Tiling::threads_n, quad);
      }
    }
  }

  float values[Tiling::thread_rows][Tiling::thread_columns];
};

// What a thread multiplies for one k.
template <class Tiling>
struct Factors {
  template <class StageA, class StageB>
  __device__ void read(StageA stage_a, StageB stage_b, int k) {
    const int first_k = Tiling::layer() * Tiling::layer_depth;
#pragma unroll
    for (int i = 0; i < Tiling::thread_rows; i += 4) {
      a[i / 4] = kit::load(
          kit::in_shared<float>(stage_a.at(Tiling::row(), first_k, i * Tiling::threads_m, k)));
    }
#pragma unroll
    for (int j = 0; j < Tiling::thread_columns; j += 4) {
      b[j / 4] = kit::load(
          kit::in_shared<float>(stage_b.at(Tiling::column(), first_k, j * Tiling::threads_n, k)));
    }
  }

  // The order is a zigzag, so that each FFMA can reuse a factor of the one before it. ptxas keeps
  // to it best in strokes across the shorter side.
  __device__ void add_product_to(Sums<Tiling>& sums) const {
    constexpr bool is_wide = Tiling::thread_columns > Tiling::thread_rows;
    constexpr int length = is_wide ? Tiling::thread_rows : Tiling::thread_columns;
#pragma unroll
    for (int turn = 0; turn < Tiling::thread_rows * Tiling::thread_columns; ++turn) {
      const int stroke = turn / length;
      const int along = stroke % 2 == 0 ? turn % length : length - 1 - turn % length;
      const int i = is_wide ? along : stroke, j = is_wide ? stroke : along;
      sums.values[i][j] = fmaf(a[i / 4][i % 4], b[j / 4][j % 4], sums.values[i][j]);
    }
  }

  kit::Packet<float, 4> a[Tiling::thread_rows / 4], b[Tiling::thread_columns / 4];
};

// Adds `steps` steps of k, which may be none, to the sums. The whole block calls it. The ring, at
// the address `shared`, must be free, and is free again afterwards.
template <class Tiling, class LoaderA, class LoaderB>
__device__ void multiply(Sums<Tiling>& sums, uint32_t shared, LoaderA a, LoaderB b, int steps) {
  using StageA = LoaderA::Stage;
  using StageB = LoaderB::Stage;
  constexpr int stage_bytes = StageA::bytes + StageB::bytes, lead = Tiling::stages - 1;
  // The copies are spread over the first of k, and have the rest of the step to land.
  constexpr int copying = Tiling::layer_depth / 2;
  if (steps <= 0) return;

  uint32_t oldest = shared, emptied = shared;
  mma::for_each_step(a, b, lead, steps, [&](bool is_wanted) {
    mma::copy_part(a, b, emptied, 0, 1, is_wanted);
    emptied += stage_bytes;
  });

  // The products run one k behind the reads, so that a stage's last hide the next one's first.
  Factors<Tiling> factors[2] = {};
  mma::for_each_step(a, b, steps, steps - lead, [&](bool is_wanted) {
    kit::wait_for_copies<lead - 1, Tiling::threads>();
#pragma unroll
    for (int k = 0; k < Tiling::layer_depth; ++k) {
      factors[k % 2].read(StageA{oldest}, StageB{oldest + StageA::bytes}, k);
      if (k < copying) mma::copy_part(a, b, emptied, k, copying, is_wanted);
      factors[1 - k % 2].add_product_to(sums);
    }
    emptied = oldest;
    oldest = oldest == shared + lead * stage_bytes ? shared : oldest + stage_bytes;
  });
  factors[1].add_product_to(sums);
  kit::wait_for_copies<0, Tiling::threads>();
}

}  // namespace simt
