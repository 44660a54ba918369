// Consumers of block-scaled operands that do not transpose the product, for many rows.
//
// Transposed, a thread's sums span the tile's rows, so it reads a scale of x for every two of them
// in each step. Those reads compete with wgmma for shared memory, which is the limit. Here a warp
// has 16 rows by all 128 places, and a thread needs two scales of x and two of the weights: those
// of the even and of the odd eights of places. The warpgroups take the tile's chunks in turn.
#pragma once

#include "products/persistent/scaled.cuh"

namespace persistent {

class UprightConsumer {
 public:
  using Stage = ScaledForward::Stage;
  static constexpr int split_unit = chunk_rows;

  __device__ UprightConsumer(const ScaledForward& operands, const Output<Element>& output,
                             Cluster cluster, Shared<Stage>& shared, int warp)
      : operands_(operands),
        epilogue_(output.epilogue),
        cluster_(cluster),
        shared_(shared),
        group_(warp / 4),
        row_(16 * (warp % 4)),
        stages_(shared, cluster),
        chunks_(shared.chunks, shared.chunk_barriers) {}

  __device__ __forceinline__ void run() {
    kit::wait_for_previous_kernel();
    for_each_posted(
        shared_, [&](const Tile& tile) __attribute__((always_inline)) { compute(tile); });
  }

 private:
  using Sums = kit::Fragment<tile_weights>;
  static constexpr int own_chunks = chunks / 2;

  __device__ int first_row_of(int own) const { return (2 * own + group_) * chunk_rows; }

  __device__ __forceinline__ void compute(const Tile& tile) {
    const int rows = uniform(tile.rows), steps = uniform((tile.terms + 127) / 128);
    Sums sums[own_chunks] = {};
    if (own_chunks > 1 && first_row_of(1) < rows) {
      multiply<own_chunks>(sums, steps);
    } else if (first_row_of(0) < rows) {
      multiply<1>(sums, steps);
    } else {
      multiply<0>(sums, steps);
    }
    // With k in two parts, block r finishes only chunk r.
    const bool is_split = own_chunks == 1 && cluster_.parts > 1;
    if (is_split && first_row_of(0) < rows) add_parts(sums[0]);
    const auto is_here = [&](int group) { return !is_split || group == cluster_.part(); };
#pragma unroll
    for (int own = 0; own < own_chunks; ++own) {
      if (first_row_of(own) < rows && is_here(group_))
        finish(sums[own], tile, first_row_of(own) + row_);
      // Every warp passes every chunk, which keeps it in step with the ring.
      for (int group = 0; group < 2 && (2 * own + group) * chunk_rows < rows; ++group) {
        if (!is_here(group)) continue;
        auto& chunk = chunks_.reserve();
        if (group == group_) kit::store_operand(chunk, row_, kit::as_operand<Element>(sums[own]));
        chunks_.publish();
      }
    }
  }

  template <int Count>
  __device__ __forceinline__ void multiply(Sums (&sums)[own_chunks], int steps) {
    kit::Packet<float, 2> of_w;
    const auto start = [&](Sums& block, const Stage& stage, int own) {
      if (own == 0 && operands_.x.matrix.is_gathered()) kit::fence_for_async_readers();
      if (own == 0) of_w = kit::load<2>(stage.w_scales);
      const float* const scales = stage.x_scales + first_row_of(own) + row_ + kit::row_of(0);
      const kit::RowPair<float> of_x = {scales[0], scales[8]};
      kit::wgmma<128>(block, kit::rows_of(stage.x, first_row_of(own)), kit::rows_of(stage.w),
                      false);
      return [=](float sum, float term, int i) {
        return fmaf(term, of_x[Sums::half(i)] * of_w[i / 4 % 2], sum);
      };
    };
    loops::multiply_by_blocks<Count>(sums, stages_, steps, start, [](int) {});
  }

  // A warpgroup sends its sums to the block that finishes its chunk, or is that block's and adds
  // them. They travel through the ring of chunks, which a cluster's only job has not used yet.
  __device__ __forceinline__ void add_parts(Sums& sums) {
    using Slots = float4[Sums::size / 4][kit::warpgroup_size];
    static_assert(sizeof(Slots) <= sizeof shared_.chunks);
    Slots& slots = *reinterpret_cast<Slots*>(shared_.chunks);
    kit::Barrier& full = shared_.exchange.full;
    const int thread = threadIdx.x % kit::warpgroup_size;
    if (group_ != cluster_.part()) {
#pragma unroll
      for (int i = 0; i < sums.size; i += 4) {
        const float4 four{sums[i], sums[i + 1], sums[i + 2], sums[i + 3]};
        kit::send_to_block(group_, slots[i / 4][thread], four, full);
      }
      return;
    }
    if (thread == 0) full.arrive_expecting(sizeof slots);
    full.wait(0);
#pragma unroll
    for (int i = 0; i < sums.size; i += 4) {
      const float4 four = slots[i / 4][thread];
      sums[i] += four.x, sums[i + 1] += four.y, sums[i + 2] += four.z, sums[i + 3] += four.w;
    }
    kit::NamedBarrier{1, kit::warpgroup_size}.arrive_and_wait();  // The chunk overwrites the slots.
  }

  // With a gate, the results move to the first half of `sums`.
  __device__ __forceinline__ void finish(Sums& sums, const Tile& tile, int first_row) const {
    const layer::WeightRows& weights = epilogue_.weights;
    if (epilogue_.bias != nullptr && tile.group >= 0) {
      // Each lane fetches four places, and shuffles hand them to the lanes that hold them.
      const Element* const bias = epilogue_.bias + tile.group * epilogue_.bias_stride;
      float fetched[tile_weights / 32];
      for (int i = 0; i < tile_weights / 32; ++i) {
        fetched[i] =
            kit::widen(bias[weights.row_at(tile.first_place() + 32 * i + kit::lane_index())]);
      }
#pragma unroll
      for (int i = 0; i < sums.size; ++i) {
        if (sums.half(i) != 0) continue;
        const int place = sums.offset(i);
        const float term = __shfl_sync(~0U, fetched[place / 32], place % 32 + sums.first_column());
        sums[i] += term;
        sums[i + 2] += term;
      }
    }
    activate_eights<0>(sums);
    if (weights.is_gated) {
#pragma unroll
      for (int i = 0; i < sums.size / 2; ++i)
        sums[i] = sums[i / 4 * 8 + i % 4] * sums[i / 4 * 8 + 4 + i % 4];
    } else {
      activate_eights<1>(sums);
    }
    if (epilogue_.residual == nullptr) return;
    const int column = weights.column_at(tile.first_place()) + sums.first_column();
    const int columns = min(weights.columns - column, weights.column_at(tile_weights));
#pragma unroll
    for (int own_half = 0; own_half < 2; ++own_half) {
      const int row = first_row + kit::row_of(own_half);
      if (row >= tile.rows) break;
      const Element* const terms =
          epilogue_.residual + (tile.first_row + row) * epilogue_.residual_stride + column;
      sums.for_each([&](float& sum, int half, int offset) {
        if (half == own_half) sum += kit::widen(offset < columns ? terms[offset] : Element{});
      });
    }
    __syncwarp();
  }

  template <int Parity>
  __device__ __forceinline__ void activate_eights(Sums& sums) const {
    kit::with_activation(epilogue_.activation, [&](auto activate) {
      sums.for_each([&](float& sum, int, int offset) {
        if (offset / 8 % 2 == Parity) sum = activate(sum);
      });
    });
  }

  const ScaledForward& operands_;
  const layer::Epilogue<Element>& epilogue_;
  const Cluster cluster_;
  Shared<Stage>& shared_;
  const int group_, row_;  // The warpgroup's number, and the warp's place in a chunk.
  StageReader<Stage> stages_;
  kit::Ring<Chunk<Element, most_rows>, chunk_stages> chunks_;
};

}  // namespace persistent
