// What a block of either portable family does around its main loop. launch.py gives the arguments.
#pragma once

#include "common/epilogue.cuh"
#include "common/tile_order.cuh"

// A or B, as rows along m or n by k. The strides are in elements.
struct Operand {
  const void* data;
  int64_t row_stride, k_stride, batch_stride;
  int64_t term_gap;  // From the end of a matrix's last step to the start of the next matrix.
  uint32_t type;
  uint32_t is_k_major, is_chunked;  // The second says that 16-byte copies can take it.
};

// A summed batch has the steps of its terms end to end, so that the main loop runs on through them.
struct Terms {
  kit::Divisor<uint32_t> steps;  // Of each.
  int last_depth;                // How much of k the last of those has.
};

// A tile's rows of an operand, at one step of k.
template <int Depth>
struct Window {
  static constexpr int longest_run = (1 << 30) / Depth;

  template <class Element>
  __device__ const Element* at(int row, int k) const {
    return static_cast<const Element*>(operand.data) + first + row * operand.row_stride +
           k * operand.k_stride;
  }

  // How much of k the step has.
  __device__ int depth() const { return left_in_term == 1 ? terms.last_depth : Depth; }

  // How much the term has from here on, as far as a run reaches.
  __device__ int k_left() const {
    return min(left_in_term - 1, longest_run) * Depth + terms.last_depth;
  }

  // The calls of products/mma/loaders.cuh. A term's last step is a run of its own.
  __device__ int run_steps() const { return min(max(left_in_term - 1, 1), longest_run); }
  __device__ void advance() { first += Depth * operand.k_stride; }

  // Returns by how many elements it has jumped.
  __device__ int64_t end_run(int steps) {
    left_in_term -= steps;
    const int64_t gap = left_in_term == 0 ? operand.term_gap : 0;
    if (left_in_term == 0) left_in_term = terms.steps.value;
    first += gap;
    return gap;
  }

  const Operand& operand;
  const Terms& terms;
  int64_t first;
  int rows;  // Those that exist.
  int left_in_term;
};

struct Problem {
  Operand a, b;
  Terms terms;
  kit::TileOrder order;
  kit::Partition partition;
  void* partials;
  kit::OutputLayout layout;
  kit::Epilogue epilogue;
};

// Computes this block's pieces. multiply(sums, shared, a, b, steps) runs the main loop from two
// Windows.
template <class Tiling, class Sums, int PatchHeight, class Multiply>
__device__ void compute_pieces(Problem problem, Multiply multiply) {
  const uint32_t shared = kit::fresh(kit::dynamic_shared_address());
  problem.epilogue.read_scalars(problem.partition.steps > 0);
  problem.partition.for_each_piece([&](const kit::Partition::Piece& piece) {
    const auto tile = problem.order[piece.tile];
    const kit::MatrixPlace place(problem.layout, tile.matrix, int64_t{tile.row} * Tiling::rows,
                                 int64_t{tile.column} * Tiling::columns, Tiling::rows,
                                 Tiling::columns);
    const auto start = problem.terms.steps.divide(piece.first_step);
    const auto window = [&](const Operand& operand, int64_t first_row, int rows) {
      const int64_t first = (tile.matrix + start.quotient) * operand.batch_stride +
                            first_row * operand.row_stride +
                            int64_t{start.remainder} * Tiling::depth * operand.k_stride;
      return Window<Tiling::depth>{operand, problem.terms, first, rows,
                                   static_cast<int>(problem.terms.steps.value - start.remainder)};
    };
    Sums sums{};
    multiply(sums, kit::fresh(shared), window(problem.a, place.row(0), place.rows),
             window(problem.b, place.column(0), place.columns),
             problem.epilogue.alpha == 0 ? 0 : piece.steps);
    kit::for_each_band(sums, kit::fresh(shared), [&](const auto& band) {
      if (piece.slot < 0) return kit::finish_band<PatchHeight>(band, problem.epilogue, place);
      const int64_t first = int64_t{piece.slot} * (Tiling::rows * Tiling::columns);
      kit::save_band(band, static_cast<Sums::Value*>(problem.partials) + first, place.rows);
    });
  });
}
