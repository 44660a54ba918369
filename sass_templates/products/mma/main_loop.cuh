// The main loop of products on mma.sync, for every chip from sm_80.
//
//     global memory --loaders--> ring of stages --ldmatrix--> two sets of fragments --mma.sync
//
// The warps form a grid along m, n and k, and take runs of 16 rows, 16 columns and slices of k in
// turn. A and B are both seen as rows by k. Their loaders are
// described in loaders.cuh.
#pragma once

#include "products/mma/loaders.cuh"
#include "products/mma/stage.cuh"

namespace mma {

template <class KindOfProduct, int Rows, int Columns, int Depth, int WarpsM, int WarpsN, int WarpsK,
          int Stages>
struct Tiling {
  using Kind = KindOfProduct;
  using Element = Kind::Element;
  static constexpr int rows = Rows, columns = Columns, depth = Depth, stages = Stages;
  static constexpr int warps_m = WarpsM, warps_n = WarpsN, warps_k = WarpsK;
  static constexpr int threads = 32 * WarpsM * WarpsN * WarpsK;
  static constexpr int ring_bytes = Stages * (Rows + Columns) * Depth * sizeof(Element);

  // What one warp has of a step.
  static constexpr int runs_m = Rows / (16 * WarpsM), runs_n = Columns / (16 * WarpsN);
  static constexpr int slice_depth = slice_bytes / sizeof(Element);
  static constexpr int slices = Depth / (slice_depth * WarpsK);
  static_assert(runs_m * 16 * WarpsM == Rows && runs_n * 16 * WarpsN == Columns);
  static_assert(slices >= 2 && slices % 2 == 0 && Stages >= 2);

  // A thread, and the first row, column and slice of its warp.
  struct Position {
    uint32_t thread = kit::fresh_thread_index(), lane = thread % 32;
    int row = thread / 32 % WarpsM * 16, column = thread / (32 * WarpsM) % WarpsN * 16;
    int slice = thread / (32 * WarpsM * WarpsN) % WarpsK;
  };
};

// A tile's accumulators, in the form that kit::for_each_band takes.
template <class Tiling>
struct Sums {
  using Kind = Tiling::Kind;
  using Value = Kind::Value;
  static constexpr int columns = Tiling::columns, threads = Tiling::threads;
  static constexpr int groups = Tiling::runs_m, group_rows = 16 * Tiling::warps_m;
  static constexpr int layers = Tiling::warps_k, spare_bytes = Tiling::ring_bytes;

  // Calls visit(layer, row, column, values) for each pair of neighbours that the thread has in a
  // group of rows. The row counts from the group's first.
  template <class Visit>
  __device__ void for_each_in_group(int group, Visit visit) const {
    const typename Tiling::Position own;
#pragma unroll
    for (int j = 0; j < 2 * Tiling::runs_n; ++j) {
      const auto values = Kind::total(parts[group][j]);
      for (int half = 0; half < 2; ++half) {
        visit(own.slice, own.row + own.lane / 4 + 8 * half,
              own.column + own.lane % 4 * 2 + j / 2 * 16 * Tiling::warps_n + j % 2 * 8,
              kit::Packet<Value, 2>{values[2 * half], values[2 * half + 1]});
      }
    }
  }

  Kind::Sum parts[Tiling::runs_m][2 * Tiling::runs_n];
};

// What a warp multiplies in one slice.
template <class Tiling>
struct Fragments {
  template <class StageA, class StageB>
  __device__ void read(const Tiling::Position& own, StageA stage_a, StageB stage_b, int slice) {
    const int k = own.slice * Tiling::slice_depth;
    const int more_k = slice * Tiling::warps_k * Tiling::slice_depth;
#pragma unroll
    for (int i = 0; i < Tiling::runs_m; ++i) {
      a[i] = stage_a.template read<true>(own.lane, own.row, k, 16 * Tiling::warps_m * i, more_k);
    }
#pragma unroll
    for (int j = 0; j < Tiling::runs_n; ++j) {
      b[j] =
          stage_b.template read<false>(own.lane, own.column, k, 16 * Tiling::warps_n * j, more_k);
    }
  }

  // The order is a zigzag, so that each instruction can reuse a factor of the one before it.
  __device__ void add_product_to(Sums<Tiling>& sums) const {
    using Kind = Tiling::Kind;
#pragma unroll
    for (int j = 0; j < 2 * Tiling::runs_n; ++j) {
      const auto right = Kind::prepare_b(b[j / 2][j % 2 * 2], b[j / 2][j % 2 * 2 + 1]);
#pragma unroll
      for (int turn = 0; turn < Tiling::runs_m; ++turn) {
        const int i = j % 2 == 0 ? turn : Tiling::runs_m - 1 - turn;
        Kind::multiply(sums.parts[i][j], Kind::prepare_a(a[i]), right);
      }
    }
  }

  Words a[Tiling::runs_m], b[Tiling::runs_n];
};

// Adds `steps` steps of k, which may be none, to the sums. The whole block calls it. The ring, at
// the address `shared`, must be free, and is free again afterwards.
template <class Tiling, class LoaderA, class LoaderB>
__device__ void multiply(Sums<Tiling>& sums, uint32_t shared, LoaderA a, LoaderB b, int steps) {
  using StageA = LoaderA::Stage;
  using StageB = LoaderB::Stage;
  constexpr int stage_bytes = StageA::bytes + StageB::bytes, lead = Tiling::stages - 1;
  // The products run one slice behind the reads, so that a stage's last hide the next one's first.
  // ptxas hoists them above a barrier to cover a loader's arithmetic. So unless there is little
  // of that, the loop starts at its barrier, and first multiplies a slice of zeros.
  constexpr int products = 2 * Tiling::runs_m * Tiling::runs_n * Tiling::slices;
  constexpr int ahead = HasRuns<LoaderA> && 10 * (LoaderA::copies + LoaderB::copies) <= products;
  // Two stages leave a copy only one step to land, so then all start at once.
  constexpr int parts = lead > 1 ? Tiling::slices - ahead : 1;
  if (steps <= 0) return;

  uint32_t read = shared + lead * stage_bytes, written = shared;
  for_each_step(a, b, lead, steps, [&](bool is_wanted) {
    copy_part(a, b, written, 0, 1, is_wanted);
    written += stage_bytes;
  });

  const typename Tiling::Position own;
  Fragments<Tiling> fragments[2] = {};
  const auto read_slice = [&](int slice) {
    if (slice == 0) {
      kit::wait_for_copies<lead - 1, Tiling::threads>();
      written = read;
      read = read == shared + lead * stage_bytes ? shared : read + stage_bytes;
    }
    fragments[slice % 2].read(own, StageA{read}, StageB{read + StageA::bytes}, slice);
  };
  if (ahead == 1) read_slice(0);
  for_each_step(a, b, steps, steps - lead, [&](bool is_wanted) {
#pragma unroll
    for (int turn = 0; turn < Tiling::slices; ++turn) {
      read_slice((turn + ahead) % Tiling::slices);
      if (turn < parts) copy_part(a, b, written, turn, parts, is_wanted);
      fragments[1 - (turn + ahead) % 2].add_product_to(sums);
    }
  });
  if (ahead == 0) fragments[1].add_product_to(sums);
  kit::wait_for_copies<0, Tiling::threads>();
}

}  // namespace mma
