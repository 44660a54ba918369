// The operands of the three passes over 16-bit weights.
#pragma once

#include "products/loops/from_shared.cuh"
#include "products/loops/sums.cuh"
#include "products/persistent/rows.cuh"

namespace persistent {

template <int Width, class Stage, class Meanwhile>
__device__ kit::Fragment<Width> multiply_plain(StageReader<Stage>& stages, int steps, int warp,
                                               bool is_gathered, Meanwhile meanwhile) {
  kit::Fragment<Width> sums[1];
  const auto start = [&](const Stage& stage, bool accumulate) {
    if (is_gathered) kit::fence_for_async_readers();
    kit::wgmma<64>(sums[0], stage.first_factor(warp / 4 * 64), stage.second_factor(), accumulate);
  };
  loops::multiply_from_shared<loops::before_loop>(sums, stages, steps, start, meanwhile);
  return loops::detached(sums[0]);
}

// y = x w^T.
struct Forward {
  static constexpr int depth = 64;
  struct Stage {
    __device__ auto first_factor(int first) const { return kit::rows_of(w, first); }
    __device__ auto second_factor() const { return kit::rows_of(x); }

    kit::SharedTile<Element, tile_weights, depth> w;
    kit::SharedTile<Element, most_rows, depth> x;
  };

  __device__ bool copies() const { return x.matrix.is_gathered(); }

  __device__ void prefetch_maps() const {
    w.map->prefetch();
    if (!copies()) x.map->prefetch();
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

  __device__ void copy(StageRing<Stage>& ring, const Tile& tile, int warp) const {
    const auto sources = x.sources(tile, warp);
#pragma unroll 1
    for (int term = tile.first_term; term < tile.end_term(); term += depth) {
      x.gather(ring.reserve().x, tile, sources, term, warp);
      ring.publish_copies();
    }
  }

  template <int Width, class Meanwhile>
  __device__ auto multiply(StageReader<Stage>& stages, int steps, int warp,
                           Meanwhile meanwhile) const {
    return multiply_plain<Width>(stages, steps, warp, copies(), meanwhile);
  }

  WeightMap w;
  InputRows<Element> x;
};

// dx = dy w, so the sum runs down the weights.
struct InputGradient {
  static constexpr int depth = 64;
  struct Stage {
    __device__ auto first_factor(int first) const { return kit::columns_of(w, first); }
    __device__ auto second_factor() const { return kit::rows_of(dy); }

    kit::SharedTile<Element, depth, tile_weights> w;
    kit::SharedTile<Element, most_rows, depth> dy;
  };

  __device__ bool copies() const { return false; }
  __device__ void copy(StageRing<Stage>&, const Tile&, int) const {}

  __device__ void prefetch_maps() const {
    w_map->prefetch();
    dy.map->prefetch();
  }

  __device__ void load(StageRing<Stage>& ring, const Tile& tile, Cluster cluster) const {
    const int rows = dy.loaded_rows(tile), column = tile.first_place();
#pragma unroll 1
    for (int term = tile.first_term; term < tile.end_term(); term += depth) {
      const auto [stage, full] = ring.claim((tile_weights + rows) * 128);
      for (int panel = 0; panel < 2; ++panel) {
        kit::load_box(stage.w.panels[panel], w_map, int3{column + 64 * panel, term, tile.group},
                      full);
      }
      dy.load(stage.dy, tile, rows, term, full, cluster);
    }
  }

  template <int Width, class Meanwhile>
  __device__ auto multiply(StageReader<Stage>& stages, int steps, int warp,
                           Meanwhile meanwhile) const {
    return multiply_plain<Width>(stages, steps, warp, false, meanwhile);
  }

  const kit::TensorMap* w_map;  // Columns, rows and groups.
  InputRows<Element> dy;
};

// dw = dy^T x, over a group's rows.
//
// The next group's rows must become zeros in both operands, as 0 times their NaN is NaN. So each
// map reaches a row in two ways: by its place in a box, below 64, and by where the box starts. A
// last box of r rows starts at the place r - 64, and TMA fills the negative places with zeros.
struct WeightGradient {
  static constexpr int depth = 64;
  struct Stage {
    __device__ auto first_factor(int first) const { return kit::columns_of(x, first); }
    __device__ auto second_factor() const { return kit::columns_of(dy); }

    kit::SharedTile<Element, depth, tile_weights> x;
    kit::SharedTile<Element, depth, most_rows> dy;
  };

  __device__ static int first_place(const Tile& tile, int term) {
    return min(tile.end_term() - term - depth, 0);
  }

  __device__ bool copies() const { return x.is_gathered(); }

  __device__ void prefetch_maps() const {
    if (x.rows > 0 && !copies()) x_map->prefetch();
  }

  __device__ void load(StageRing<Stage>& ring, const Tile& tile, Cluster cluster) const {
    const int x_panels = copies() ? 0 : 2, dy_panels = (tile.rows + 63) / 64;
#pragma unroll 1
    for (int term = tile.first_term; term < tile.end_term(); term += depth) {
      const auto [stage, full] = ring.claim((x_panels + dy_panels) * depth * 128);
      const int place = first_place(tile, term), column = tile.first_place();
      for (int panel = 0; panel < x_panels; ++panel) {
        kit::load_box(stage.x.panels[panel], x_map, int3{column + 64 * panel, place, term}, full);
      }
#pragma unroll 1
      for (int panel = 0; panel < dy_panels; ++panel) {
        load_shared_box(stage.dy.panels[panel], panel, dy_map,
                        {tile.first_row + 64 * panel, place, term}, full, cluster);
      }
    }
  }

  __device__ void copy(StageRing<Stage>& ring, const Tile& tile, int warp) const {
    const auto sources_at = [&](int term) {
      const int place = first_place(tile, term) + 32 * warp + kit::lane_index();
      return x.source_of(term + place, place >= 0);
    };
    int sources = sources_at(tile.first_term);
#pragma unroll 1
    for (int term = tile.first_term; term < tile.end_term(); term += depth) {
      const int next_sources = sources_at(term + depth);
      Stage& stage = ring.reserve();
      for (int panel = 0; panel < 2; ++panel) {
        gather_rows(stage.x.panels[panel], x, 32 * warp, sources, tile.first_place() + 64 * panel);
      }
      ring.publish_copies();
      sources = next_sources;
    }
  }

  template <int Width, class Meanwhile>
  __device__ auto multiply(StageReader<Stage>& stages, int steps, int warp,
                           Meanwhile meanwhile) const {
    return multiply_plain<Width>(stages, steps, warp, copies(), meanwhile);
  }

  const kit::TensorMap *x_map, *dy_map;  // Columns, places and starts.
  layer::Gathered<Element> x;
};

}  // namespace persistent
