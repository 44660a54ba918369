// Packed weights in Hopper's main loop. Each consumer warp converts one strip into wgmma's register
// operand, half a stage at a time, while the tensor cores work on the half before.
#include "products/loops/from_registers.cuh"
#include "products/packed/convert.cuh"
#include "products/persistent/rows.cuh"

using namespace persistent;
using weight_only::step_terms;

struct Packed {
  using Weights = weight_only::Converter<Element, FORMAT>;
  static constexpr int depth = DEPTH, piece = depth / 2, panels = depth / 64;
  static constexpr int code_bytes = weight_only::code_bytes(FORMAT), panel_bytes = code_bytes / 2;
  static constexpr int record_bytes = weight_only::record_bytes(FORMAT);

  struct Stage {
    kit::SharedTile<Element, most_rows, depth> x;
    unsigned char codes[panels][consumer_warps][panel_bytes];
    unsigned char records[consumer_warps * 4 * record_bytes];  // All of each strip's tile.
  };

  __device__ bool copies() const { return x.matrix.is_gathered(); }
  __device__ int strip_record_bytes() const { return 4 * record_bytes >> span_shift; }

  __device__ void prefetch_maps() const {
    codes_map->prefetch();
    records_map->prefetch();
    if (!copies()) x.map->prefetch();
  }

  __device__ void load(StageRing<Stage>& ring, const Tile& tile, Cluster cluster) const {
    const int rows = x.loaded_rows(tile), strip = tile.column_tile * consumer_warps;
    const int bytes =
        2 * depth * rows + sizeof(Stage::codes) + consumer_warps * strip_record_bytes();
#pragma unroll 1
    for (int term = tile.first_term; term < tile.end_term(); term += depth) {
      const auto [stage, full] = ring.claim(bytes);
      const int step = tile.group * steps + term / step_terms;
#pragma unroll
      for (int panel = 0; panel < panels; ++panel) {
        const int word = (term / 64 + panel) % 2 * (panel_bytes / 4);
        kit::load_box(stage.codes[panel], codes_map, int3{word, strip, step}, full);
      }
      kit::load_box(stage.records, records_map, int3{0, strip, step}, full);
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

  // A sum starts at a multiple of 128 terms: a stage of 64 is only for tiles that never split k.
  template <int Width, class Meanwhile>
  __device__ auto multiply(StageReader<Stage>& stages, int count, int warp,
                           Meanwhile meanwhile) const {
    const bool is_valid = header.matches(header.read());
    kit::Fragment<Width> sums[1];
    Weights::Codes codes;
    const auto start = [&](const Stage& stage, unsigned step, int turn) {
      const int first = turn * piece;
      if (turn == 0 && copies()) kit::fence_for_async_readers();
      if (first % 64 == 0) codes = Weights::read_codes(stage.codes[first / 64][warp]);
      kit::Operand<Element, piece> weights;
#pragma unroll
      for (int own = 0; own < piece; own += 32) {
        const int term = first + own;
        const int record = (step * depth + term) % step_terms / 32 >> span_shift;
        const Weights converter(stage.records + warp * strip_record_bytes() + record * record_bytes,
                                is_valid);
        converter.convert(codes, term % 64 / 16, weights.words + own / 4);
        converter.convert(codes, term % 64 / 16 + 1, weights.words + own / 4 + 4);
      }
      auto rows = kit::rows_of(stage.x);
      rows.start += (first / 64 * sizeof stage.x.panels[0] + first % 64 * 2) / 16;
      kit::wgmma<piece>(sums[0], weights, rows, true);
    };
    loops::multiply_from_registers(sums, stages, count, false, start, meanwhile);
    return loops::detached(sums[0]);
  }

  const kit::TensorMap *codes_map, *records_map;  // A tile's words, strips, and all experts' steps.
  int steps, span_shift;
  weight_only::Header header;
  InputRows<Element> x;
};

static_assert(Packed::depth == step_terms || split_slots == 0);

__global__ __launch_bounds__(threads, blocks_per_sm) void KERNEL(KERNEL_PARAMETERS) {
  const Product<Packed, ORDER> product = KERNEL_ARGUMENTS;
  product.run();
}
