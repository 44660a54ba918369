// The operands of a forward pass in e4m3, with f32 scales for each 128 terms.
//
// A stage is one such block. The tensor cores add it up from zero, and the consumers scale it and
// add it to their sums. While one warpgroup does that, the other has the tensor cores.
#pragma once

#include <cuda_fp8.h>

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

  __device__ void prefetch(const Tile& tile, int end) const { w.prefetch(tile, end, depth); }

  __device__ void load(StageRing<Stage>& ring, const Tile& tile, Cluster cluster) const {
    const int rows = x.loaded_rows(tile);
#pragma unroll 1
    for (int term = tile.first_term; term < tile.end_term(); term += depth) {
      const auto [stage, full] = ring.claim((tile_weights + rows) * 128);
      w.load(&stage.w, tile, term, full);
      x.load(stage.x, tile, rows, term, full, cluster);
    }
  }

  // Each row of either operand gets its own copy of its scale.
  __device__ void copy(StageRing<Stage>& ring, const Tile& tile, int warp) const {
    const auto sources = x.sources(tile, warp);
    const int thread = 32 * warp + kit::lane_index();
    const auto scales_at = [&](int place) {
      return scales.of_weight_row(tile.group, weights.row_at(tile.first_place() + place));
    };
    const float* const of_places[] = {scales_at(thread), scales_at(thread + 64)};
#pragma unroll 1
    for (int term = tile.first_term; term < tile.end_term(); term += depth) {
      const uint32_t block = static_cast<uint32_t>(term) / depth;
      Stage& stage = ring.reserve();
      for (int i = 0; i < 2; ++i) {
        copy_async<4>(&stage.w_scales[thread + 64 * i], of_places[i] + block, 4);
      }
#pragma unroll
      for (int run = 0; run < x.runs; ++run) {
        const int row = 64 * run + thread, source = sources.of_run[run];
        if (row >= tile.rows) break;
        copy_async<4>(&stage.x_scales[row], scales.of_x + block * scales.x_stride + max(source, 0),
                      source < 0 ? 0 : 4);
      }
      __syncwarp();
      if (x.matrix.is_gathered()) x.gather(stage.x, tile, sources, term, warp);
      ring.publish_copies();
    }
  }

  template <int Width, class Meanwhile>
  __device__ auto multiply(StageReader<Stage>& stages, int steps, int warp, Meanwhile) const {
    return shares_w_scale ? multiply_blocks<Width, true>(stages, steps, warp)
                          : multiply_blocks<Width, false>(stages, steps, warp);
  }

  // Where a lane's two rows of w share a scale, it goes into x's, and a sum costs one FFMA.
  template <int Width, bool SharesScale>
  __device__ kit::Fragment<Width> multiply_blocks(StageReader<Stage>& stages, int steps,
                                                  int warp) const {
    // The scales of so many eights of rows fit in registers while the tensor cores work.
    constexpr int eights = Width / 8, early = Width <= 144 ? eights : (200 - Width) / 4;
    kit::Fragment<Width> sums{};
#pragma unroll 1
    for (int step = 0; step < steps; ++step) {
      const Stage& stage = stages.acquire();
      if (x.matrix.is_gathered()) kit::fence_for_async_readers();
      kit::Fragment<Width> block;
      kit::wgmma<depth>(block, kit::rows_of(stage.w, warp / 4 * 64), kit::rows_of(stage.x), false);

      const float* const own = stage.w_scales + 16 * warp + kit::row_of(0);
      const kit::RowPair<float> of_w = {own[0], SharesScale ? 1 : own[8]};
      kit::Packet<float, 2> of_x[eights];
      const auto fetch = [&](int eight) {
        of_x[eight] = kit::load<2>(stage.x_scales + 8 * eight + block.first_column());
        if (SharesScale) of_x[eight] = {of_x[eight][0] * of_w[0], of_x[eight][1] * of_w[0]};
      };
#pragma unroll
      for (int eight = 0; eight < early; ++eight) fetch(eight);
      kit::wait_for(block);
      if (early == eights) stages.release();
#pragma unroll
      for (int eight = 0; eight < eights; ++eight) {
        if (eight + early < eights) fetch(eight + early);
#pragma unroll
        for (int i = 4 * eight; i < 4 * eight + 4; ++i) {
          const float term = SharesScale ? block[i] : block[i] * of_w[block.half(i)];
          sums[i] = fmaf(term, of_x[eight][i % 2], sums[i]);
        }
      }
      if (early < eights) stages.release();
    }
    return sums;
  }

  WeightMap w;
  InputRows<Factor> x;
  layer::WeightRows weights;
  layer::Scales scales;
  int shares_w_scale;
};

}  // namespace persistent
