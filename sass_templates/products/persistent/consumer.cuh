// The consumers of a transposed product: each warp has 16 rows of the weights, by the tile's rows.
#pragma once

#include "products/persistent/shared.cuh"

namespace persistent {

template <class Operands>
class TransposingConsumer {
 public:
  using Stage = Operands::Stage;
  static constexpr int split_unit = 8;

  __device__ TransposingConsumer(const Operands& operands, const Output<Element>& output,
                                 Cluster cluster, Shared<Stage>& shared, int warp)
      : operands_(operands),
        output_(output),
        epilogue_(output.epilogue),
        cluster_(cluster),
        shared_(shared),
        warp_(warp),
        stages_(shared, cluster),
        chunks_(shared.chunks, shared.chunk_barriers) {}

  __device__ __forceinline__ void run() {
    kit::wait_for_previous_kernel();
    for_each_posted(
        shared_, [&](const Tile& tile) __attribute__((always_inline)) { compute(tile); });
    send_held(all_held);
  }

 private:
  using Sums = kit::Fragment<most_rows>;
  using Packed = kit::Operand<Element, chunk_rows>;
  // Only these tiles serve short kernels, which split k and take the shortcuts in finish().
  static constexpr bool is_low = split_slots > 0;
  // Chunks that the ring has no room for stay in registers, and leave during the next tile.
  static constexpr int most_held = chunks - chunk_stages, all_held = (1 << most_held) - 1;

  __device__ __forceinline__ void compute(const Tile& tile) {
    const auto biases = epilogue_.bias_of(tile.group, tile.first_place() + 16 * warp_);
    const int steps = uniform((tile.terms + Operands::depth - 1) / Operands::depth);
    Sums sums;
    if (steps > 0) {
      multiply<most_rows>(sums, uniform(tile.rows), steps);
    } else {
      // Plain zeros would be hoisted above the branch, where every tile pays for them.
      sums.for_each([](float& sum, int, int) { asm volatile("mov.f32 %0, 0.0;" : "=f"(sum)); });
    }
    send_held(all_held);
    if (cluster_.parts > 1) shared_.exchange.add_parts(sums, tile, cluster_, warp_);
    finish(sums, biases, is_low ? share_of(tile, cluster_, split_unit) : tile);
  }

  template <int Width>
  __device__ __forceinline__ void multiply(Sums& sums, int rows, int steps) {
    if constexpr (Width > width_step) {
      if (rows <= Width - width_step) return multiply<Width - width_step>(sums, rows, steps);
    }
    const auto narrow = operands_.template multiply<Width>(stages_, steps, warp_, [&](int step) {
      if (unsent_ != 0 && step % 2 == 1) send_held(unsent_ & -unsent_);  // The first of them.
    });
#pragma unroll
    for (int i = 0; i < narrow.size; ++i) sums[i] = narrow[i];
  }

  // One test spares a plain product the jumps over each part, to code that is not yet cached.
  __device__ bool has_epilogue() const {
    return (epilogue_.bias != nullptr) | (epilogue_.activation != 0) |
           (epilogue_.weights.is_gated != 0) | (epilogue_.residual != nullptr);
  }

  __device__ __forceinline__ void finish(const Sums& sums, kit::RowPair<Element> biases,
                                         const Tile& tile) {
    const int rows = uniform(tile.rows);
#pragma unroll
    for (int chunk = 0; chunk < chunks; ++chunk) {
      const int first = chunk * chunk_rows;
      if (first >= rows) break;
      kit::Fragment<chunk_rows> values;
#pragma unroll
      for (int i = 0; i < values.size; ++i) values[i] = sums[first / 2 + i];
      if (!is_low || __builtin_expect(has_epilogue(), false)) {
        epilogue_.finish(values, biases, tile.first_place() + 16 * warp_, tile.first_row + first,
                         rows - first);
      }
      if (is_low && output_.is_direct) {
        transpose_into(shared_.chunks[0], kit::as_operand<Element>(values), warp_,
                       epilogue_.weights.is_gated);
        output_.store_share(shared_.chunks[0], tile, first, warp_);
      } else if (chunk < chunk_stages) {
        send(kit::as_operand<Element>(values));
      } else {
        held_[chunk - chunk_stages] = kit::as_operand<Element>(values);
        unsent_ |= 1 << (chunk - chunk_stages);
      }
    }
  }

  __device__ __forceinline__ void send(const Packed& packed) {
    transpose_into(chunks_.reserve(), packed, warp_, epilogue_.weights.is_gated);
    chunks_.publish();
  }

  __device__ __forceinline__ void send_held(int bits) {
#pragma unroll
    for (int i = 0; i < most_held; ++i) {
      if ((bits & unsent_ & 1 << i) != 0) send(held_[i]);
    }
    unsent_ &= ~bits;
  }

  const Operands& operands_;
  const Output<Element>& output_;
  const layer::Epilogue<Element>& epilogue_;
  const Cluster cluster_;
  Shared<Stage>& shared_;
  const int warp_;
  StageReader<Stage> stages_;
  kit::Ring<Chunk<Element, most_rows>, chunk_stages> chunks_;
  Packed held_[most_held + 1];
  int unsent_ = 0;  // A bit for each held chunk.
};

}  // namespace persistent
