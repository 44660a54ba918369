// The operands of a forward pass in e4m3, with f32 scales for each 128 terms.
// A stage is one such block.
#pragma once

#include <cuda_fp8.h>

#include "products/loops/by_blocks.cuh"
#include "products/persistent/rows.cuh"

namespace persistent {

struct ScaledForward {
  using Factor = __nv_fp8_e4m3;
  static constexpr int depth = 128;
  struct Stage {
    kit::SharedTile<Factor, tile_weights, depth> w;
    kit::SharedTile<Factor, most_rows, depth> x;
    float w_scales[tile_weights], x_scales[most_rows];
  };

  __device__ bool copies() const { return true; }

  __device__ void prefetch_maps() const {
    w.map->prefetch();
    if (!x.matrix.is_gathered()) x.map->prefetch();
  }

  __device__ void load(StageRing<Stage>& ring, const Tile& tile, Cluster cluster) const {
    const int rows = x.loaded_rows(tile);
#pragma unroll 1
    for (int term = tile.first_term; term < tile.end_term(); term += depth) {
      const auto [stage, full] = ring.claim((tile_weights + rows) * 128);
      w.load(&stage.w, tile, term, full);
      x.load(stage.x, tile, rows, term, full, cluster);
    }
  }

  // Each row of either operand gets its own copy of its scale. Upright, places 0 and 8 stand for
  // all the weights.
  __device__ void copy(StageRing<Stage>& ring, const Tile& tile, int warp) const {
    const auto sources = x.sources(tile, warp);
    const int thread = 32 * warp + kit::lane_index();
    const auto scales_at = [&](int place) {
      return scales.of_weight_row(tile.group, weights.row_at(tile.first_place() + place));
    };
    const int first_block = tile.first_term / depth;
    const float* of_places[] = {scales_at(IS_UPRIGHT ? 8 * thread : thread) + first_block,
                                scales_at(thread + 64) + first_block};
    const float* of_rows = scales.of_x + first_block * scales.x_stride;
#pragma unroll 1
    for (int term = tile.first_term; term < tile.end_term(); term += depth) {
      Stage& stage = ring.reserve();
      for (int i = 0; i < (IS_UPRIGHT ? thread < 2 : 2); ++i) {
        kit::copy_or_zero<4>(kit::shared_address(&stage.w_scales[64 * i + thread]), of_places[i]++,
                             true);
      }
#pragma unroll
      for (int run = 0; run < x.runs; ++run) {
        const int row = 64 * run + thread, source = sources.of_run[run];
        if (most_rows % 64 != 0 && row >= most_rows) break;
        kit::copy_or_zero<4>(kit::shared_address(&stage.x_scales[row]), of_rows + source,
                             source >= 0);
      }
      of_rows += scales.x_stride;
      __syncwarp();
      if (x.matrix.is_gathered()) x.gather(stage.x, tile, sources, term, warp);
      ring.publish_copies();
    }
  }

  template <int Width, class Meanwhile>
  __device__ auto multiply(StageReader<Stage>& stages, int steps, int warp,
                           Meanwhile meanwhile) const {
    kit::Fragment<Width> sums{};
    const auto start = [&](kit::Fragment<Width>& block, const Stage& stage, int) {
      if (x.matrix.is_gathered()) kit::fence_for_async_readers();
      kit::wgmma<depth>(block, kit::rows_of(stage.w, warp / 4 * 64), kit::rows_of(stage.x), false);
      const float* const own = stage.w_scales + 16 * warp + kit::row_of(0);
      const kit::RowPair<float> of_w = {own[0], own[8]};
      kit::Packet<float, 2> of_x[Width / 8];
#pragma unroll
      for (int eight = 0; eight < Width / 8; ++eight) {
        of_x[eight] = kit::load<2>(stage.x_scales + 8 * eight + block.first_column());
      }
      return [=](float sum, float term, int i) {
        return fmaf(term * of_w[kit::Fragment<Width>::half(i)], of_x[i / 4][i % 2], sum);
      };
    };
    loops::multiply_by_blocks<1>(&sums, stages, steps, start, meanwhile);
    return sums;
  }

  WeightMap w;
  InputRows<Factor> x;
  layer::WeightRows weights;
  layer::Scales scales;
};

}  // namespace persistent
