// A dense layer with block scales, whose consumers store their rows directly from registers.
//
// Its tiles are upright, as in upright.cuh, so the weights are wgmma's n. With no chunks of output
// to fit, a tile can have any multiple of 16 places, and the tallest has room for a fourth stage.
//
//   a stage:  [place][128 terms]  [row][128 terms]  [row] scales of x  [8 places] scales of w
#pragma once

#include <cuda_fp8.h>

#include "products/loops/by_blocks.cuh"
#include "products/persistent/dense_tiles.cuh"
#include "products/persistent/direct_output.cuh"
#include "products/persistent/rows.cuh"

namespace persistent {

constexpr int places = PLACES;
// Any eight places may begin a new block of scales, except in a tile of the blocks' own width.
// There the eights alternate between two scales, which differ only with a gate.
constexpr int scale_count = places == 128 ? 2 : places / 8;

struct DirectOperands {
  using Factor = __nv_fp8_e4m3;
  static constexpr int depth = 128;
  struct Stage {
    kit::SharedTile<Factor, places, depth> w;
    kit::SharedTile<Factor, most_rows, depth> x;
    float x_scales[most_rows], w_scales[16];
  };

  __device__ bool copies() const { return true; }
  __device__ void prefetch_maps() const { w.map->prefetch(), x.map->prefetch(); }

  __device__ void load(StageRing<Stage>& ring, const Tile& tile, Cluster cluster) const {
    const int rows = x.loaded_rows(tile);
#pragma unroll 1
    for (int term = 0; term < tile.terms; term += depth) {
      const auto [stage, full] = ring.claim((places + rows) * depth);
      w.load(&stage.w, tile, term, full);
      x.load(stage.x, tile, rows, term, full, cluster);
    }
  }

  __device__ void copy(StageRing<Stage>& ring, const Tile& tile, int warp) const {
    const int thread = 32 * warp + kit::lane_index();
    const float* of_eight =
        scales.of_weight_row(0, weights.row_at(tile.column_tile * places + 8 * thread));
    const float* of_row = scales.of_x + tile.first_row + thread;
#pragma unroll 1
    for (int term = 0; term < tile.terms; term += depth, ++of_eight, of_row += scales.x_stride) {
      Stage& stage = ring.reserve();
      if (thread < scale_count) {
        kit::copy_or_zero<4>(kit::shared_address(stage.w_scales + thread), of_eight, true);
      }
#pragma unroll
      for (int first = 0; first < most_rows; first += copying_threads) {
        kit::copy_or_zero<4>(kit::shared_address(stage.x_scales + first + thread), of_row + first,
                             first + thread < tile.rows);
      }
      ring.publish_copies();
    }
  }

  WeightMap w;
  InputRows<Factor> x;
  layer::WeightRows weights;
  layer::Scales scales;
};

// Of each 128 rows of a tile, a warpgroup has 64.
class DirectConsumer {
 public:
  using Stage = DirectOperands::Stage;

  __device__ DirectConsumer(const DirectOperands&, const Output<Element>& output, Cluster cluster,
                            Shared<Stage>& shared, int warp)
      : output_(output), shared_(shared), warp_(warp), stages_(shared, cluster) {}

  __device__ __forceinline__ void run() {
    kit::wait_for_previous_kernel();
    for_each_posted(
        shared_, [&](const Tile& tile) __attribute__((always_inline)) { compute(tile); });
  }

 private:
  using Sums = kit::Fragment<places>;
  static constexpr int most_rounds = most_rows / 128;

  __device__ __forceinline__ void compute(const Tile& tile) {
    const int rounds = uniform((tile.rows - warp_ / 4 * 64 + 127) / 128);
    const auto rows_in = [&](int round) {
      const int first = 128 * round + 16 * warp_;
      return WarpRows<Element, places>(output_, tile.column_tile * places, tile.first_row + first,
                                       tile.rows - first);
    };
    for (int round = 0; round < most_rounds; ++round) rows_in(round).prefetch_residual();
    Sums sums[most_rounds] = {};
    multiply<most_rounds>(sums, rounds, uniform((tile.terms + 127) / 128));
    // One copy of the epilogue serves both rounds, so the second finds it in the cache.
#pragma unroll 1
    for (int round = 0; round < rounds; ++round) {
      rows_in(round).finish(sums[0]);
      sums[0] = sums[most_rounds - 1];
    }
  }

  template <int Rounds>
  __device__ __forceinline__ void multiply(Sums (&sums)[most_rounds], int rounds, int steps) {
    if constexpr (Rounds > 0) {
      if (rounds < Rounds) return multiply<Rounds - 1>(sums, rounds, steps);
    }
    const auto start = [&](Sums& block, const Stage& stage, int round) {
      kit::wgmma<128>(block, kit::rows_of(stage.x, 128 * round + warp_ / 4 * 64),
                      kit::rows_of(stage.w), false);
      return [factors = factors_of(stage, 128 * round + 16 * warp_)](float sum, float term, int i) {
        return fmaf(term, factors[i / 4 % scale_count][Sums::half(i)], sum);
      };
    };
    loops::multiply_by_blocks<Rounds>(sums, stages_, steps, start, [](int) {});
  }

  // The products of the two scales, for the lane's two rows.
  __device__ static auto factors_of(const Stage& stage, int first_row) {
    const float* const of_x = stage.x_scales + first_row + kit::row_of(0);
    kit::Packet<kit::RowPair<float>, scale_count> factors;
#pragma unroll
    for (int eight = 0; eight < scale_count; ++eight) {
      for (int half = 0; half < 2; ++half) {
        factors[eight][half] = of_x[8 * half] * stage.w_scales[eight];
      }
    }
    return factors;
  }

  const Output<Element>& output_;
  Shared<Stage>& shared_;
  const int warp_;
  StageReader<Stage> stages_;
};

using DirectProduct = Product<DirectOperands, DenseTiles, DirectConsumer>;

// Warp 1 has nothing to store. It still counts among the readers of its posts.
template <>
__device__ inline void DirectProduct::post_and_store(Shared<Stage>& shared) const {
  kit::Ring posts(shared.tiles, shared.tile_barriers), own = posts;
  const auto post = [&](const Tile& tile) {
    Tile& place = posts.reserve();
    if (kit::lane_index() == 0) place = tile;
    posts.publish();
    own.release();
  };
  order.for_each(cluster, post);
  post({});
}

}  // namespace persistent
