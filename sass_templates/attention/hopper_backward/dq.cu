// dQ for head sizes above 128. A block keeps 128 queries with their o_gradient, and walks the keys.
//
//   warpgroups 0 and 1   dP = dO V', S = Q K' and dQ += dS K, each for 64 queries
//   warpgroup 2          one thread loads values and keys by turns into one ring
#include "attention/hopper_backward/jobs.cuh"
#include "attention/hopper_backward/problem.cuh"
#include "common/dependent.cuh"

namespace attention {
namespace {

using Element = ELEMENT;
constexpr int depth = DEPTH;  // The head size, padded with zeros.
constexpr int tile_queries = 2 * strip_rows, tile_keys = KEYS, stages = STAGES;

using QueryTile = kit::SharedTile<Element, tile_queries, depth>;
using KeyTile = kit::SharedTile<Element, tile_keys, depth>;
using Scores = kit::Fragment<tile_keys>;

struct Shared {
  QueryTile queries, o_gradients;
  KeyTile tiles[stages];
  kit::RingBarriers<stages> barriers;
  kit::Barrier queries_full, gradients_full;
};
static_assert(sizeof(Shared) <= SHARED_BYTES);

struct Arguments {
  const kit::TensorMap *q_map, *k_map, *v_map, *o_gradient_map;
  Backward<Element> problem;
  Bundles bundles;
  kit::Divisor<uint32_t> heads, group;
};

struct Block {
  // Under a causal mask the last queries take longest, so they start first.
  __device__ explicit Block(const Arguments& arguments) {
    const Band& band = arguments.problem.band;
    auto [stream, tile] = arguments.bundles[blockIdx.x];
    head = arguments.heads.take_from(stream);
    batch = stream;
    first_query = ((band.q_len - 1) / tile_queries - tile) * tile_queries;
    keys = band.keys_of_any({first_query, first_query + tile_queries});
  }

  int batch, head, first_query;
  Range keys;
};

__device__ void load(const Arguments& arguments, Shared& shared, const Block& block) {
  kit::Ring ring(shared.tiles, shared.barriers);
  const int kv_head = arguments.group.divide(block.head).quotient;
  const auto load_step = [&](const kit::TensorMap* map, int key) {
    const auto [stage, full] = ring.claim();
    kit::load_tile(stage, map, {key, kv_head, block.batch}, full);
  };
  const auto load_own = [&](const kit::TensorMap* map, QueryTile& tile, kit::Barrier& full) {
    full.arrive_expecting(sizeof tile);
    kit::load_tile(tile, map, {block.first_query, block.head, block.batch}, full);
  };
  for (int key = block.keys.begin; key < block.keys.end; key += tile_keys) {
    const bool is_first = key == block.keys.begin;
    if (is_first) load_own(arguments.o_gradient_map, shared.o_gradients, shared.gradients_full);
    load_step(arguments.v_map, key);
    if (is_first) load_own(arguments.q_map, shared.queries, shared.queries_full);
    load_step(arguments.k_map, key);
  }
}

__device__ void sum_dq(const Backward<Element>& problem, Shared& shared, const Block& block,
                       int warp) {
  const int first_query = block.first_query + 16 * warp, first_row = warp / 4 * strip_rows;
  const Range plain = problem.band.keys_of_all({first_query, first_query + 16});
  const float scale = problem.scale.value(), factor = scale * log2_e;
  kit::RowPair<float> offsets, deltas;
  for (int half = 0; half < 2; ++half) {
    const int query = min(first_query + kit::row_of(half), problem.band.q_len - 1);
    const int64_t strip = problem.strip_of(block.batch, block.head, query);
    offsets[half] = problem.offsets[strip][query % strip_rows];
    deltas[half] = problem.deltas[strip][query % strip_rows];
  }
  // The second ring runs one stage ahead of the first.
  kit::Ring values(shared.tiles, shared.barriers), keys = values;
  keys.skip(1);
  kit::Fragment<depth> dq{};
  shared.gradients_full.wait(0);
#pragma unroll 1
  for (int key = block.keys.begin; key < block.keys.end; key += tile_keys) {
    Scores weights, gradients;
    kit::wgmma<depth>(gradients, kit::rows_of(shared.o_gradients, first_row),
                      kit::rows_of(values.acquire()), false);
    shared.queries_full.wait(0);
    const KeyTile& tile = keys.acquire();
    kit::wgmma<depth>(weights, kit::rows_of(shared.queries, first_row), kit::rows_of(tile), false);
    kit::wait_for<1>(gradients);
    values.release();
    values.skip(1);
    kit::wait_for(weights);
    weights.for_each(
        [&](float& score, int half, int) { score = fmaf(score, factor, -offsets[half]); });
    if (key < plain.begin || key + tile_keys > plain.end) {
      const kit::RowPair<Range> seen = {problem.band.keys_of(first_query + kit::row_of(0)),
                                        problem.band.keys_of(first_query + kit::row_of(1))};
      weights.for_each([&](float& exponent, int half, int column) {
        if (!seen[half].contains(key + Scores::first_column() + column)) exponent = -infinity;
      });
    }
    for (int i = 0; i < Scores::size; ++i) {
      gradients[i] = fast_exp2(weights[i]) * (gradients[i] - deltas[Scores::half(i)]);
    }
    auto ds = kit::as_operand<Element>(gradients);
    kit::wgmma<tile_keys>(dq, ds, kit::columns_of(tile), true);
    kit::wait_for(dq);
    keys.release();
    keys.skip(1);
  }
  problem.store_dq(dq, scale, block.batch, block.head, first_query, 0);
}

}  // namespace
}  // namespace attention

__global__ __launch_bounds__(384, 1) void KERNEL(KERNEL_PARAMETERS) {
  using namespace attention;
  const Arguments arguments = KERNEL_ARGUMENTS;
  Shared& shared = kit::shared_memory<Shared>();
  const int warp = kit::warp_index();
  const Block block(arguments);
  if (threadIdx.x == 0) {
    shared.barriers.initialize(8);
    shared.queries_full.initialize(1);
    shared.gradients_full.initialize(1);
  }
  kit::publish_barriers();
  kit::wait_for_previous_kernel();
  if (block.keys.size() == 0) return;  // prepare.cu gave these queries their zeros.

  if (warp < 8) {
    kit::grow_to_registers<232>();
    sum_dq(arguments.problem, shared, block, warp);
  } else {
    kit::shrink_to_registers<40>();
    if (warp == 8 && kit::elect_one()) load(arguments, shared, block);
  }
}
