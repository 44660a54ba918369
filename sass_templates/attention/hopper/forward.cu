// Attention's forward pass on Hopper: a persistent, warp-specialised kernel.
//
//   warpgroup 0          three threads load queries, keys and values by TMA, each into its own ring
//   each further one     a consumer, with 64 of the tile's queries and their outputs in registers
//
// In a step, a consumer starts one block's scores and the previous block's product with the values,
// and then turns those scores into weights. Consumers take turns at starting products, so the
// tensor cores work for one while the others do softmax. The steps run on from one tile into the
// next, which leaves the tensor cores no gap between tiles.
//
// Keys are visited from the last. The greatest scores tend to be near the diagonal, and once a row
// has met one, most blocks need neither a new maximum nor a rescaled output.
#include "attention/hopper/redo.cuh"
#include "attention/hopper/tiles.cuh"
#include "attention/shared/softmax.cuh"
#include "common/dependent.cuh"
#include "common/wgmma.cuh"

namespace attention {
namespace {

using Element = ELEMENT;
constexpr int depth = DEPTH;  // The head size, padded with zeros.
constexpr int consumers = CONSUMERS, block_keys = KEYS;
constexpr int query_stages = QUERY_STAGES * consumers, stages = STAGES;

using Tiles = TileOrder<64 * consumers, block_keys>;
using Scores = kit::Fragment<block_keys>;
using QueryTile = kit::SharedTile<Element, 64, depth>;
using KeyTile = kit::SharedTile<Element, block_keys, depth>;

struct Shared {
  QueryTile queries[query_stages];
  KeyTile keys[stages], values[stages];
  kit::RingBarriers<query_stages> query_barriers;
  kit::RingBarriers<stages> key_barriers, value_barriers;
};

struct Arguments {
  const kit::TensorMap *q_map, *k_map, *v_map;
  Problem<Element> problem;
  Tiles tiles;
};

__device__ void load_queries(const Arguments& arguments, Shared& shared) {
  kit::Ring ring(shared.queries, shared.query_barriers);
  arguments.tiles.for_each([&](const Tile& tile) {
    // A stage may come free only just before it is needed again, so L2 is asked first.
    const auto corner = [&](int consumer) {
      return kit::Corner{tile.first_query + 64 * consumer, tile.head, tile.batch};
    };
    for (int i = 0; i < consumers; ++i) kit::prefetch_tile<QueryTile>(arguments.q_map, corner(i));
    for (int i = 0; i < consumers; ++i) {
      const auto [stage, full] = ring.claim();
      kit::load_tile(stage, arguments.q_map, corner(i), full);
    }
  });
}

__device__ void load_blocks(const Arguments& arguments, const kit::TensorMap* map,
                            kit::Ring<KeyTile, stages> ring) {
  arguments.tiles.for_each([&](const Tile& tile) {
    const int head = arguments.problem.kv_head_of(tile.head);
#pragma unroll 1
    for (int key = tile.last_block; key >= tile.first_block; key -= block_keys) {
      const auto [stage, full] = ring.claim();
      kit::load_tile(stage, map, {key, head, tile.batch}, full);
    }
  });
}

class Consumer {
 public:
  __device__ Consumer(const Arguments& arguments, Shared& shared, int warp)
      : problem_(arguments.problem),
        tiles_(arguments.tiles),
        index_(warp / 4),
        first_row_(16 * warp),
        scale_(problem_.scale.value()),
        queries_(shared.queries, shared.query_barriers),
        keys_(shared.keys, shared.key_barriers),
        values_(shared.values, shared.value_barriers) {}

  __device__ void run() {
    queries_.skip(index_);
    if (index_ == consumers - 1) turn_of(0).arrive();
    int number = 0;
    Tile tile = tiles_.next(number);
    begin<false>(tile);
    while (tile.exists()) {
#pragma unroll 1
      for (int key = tile.last_block - block_keys; key >= tile.first_block; key -= block_keys) {
        Scores scores = multiply<true>(tile, key);
        await_values();
        if (softmax_.update_if_similar(scores, factor(), weights_)) continue;
        output_ *= softmax_.update(scores, factor());
        weights_ = kit::as_operand<Element>(scores);
      }
      const Softmax::Totals totals = softmax_.finish(factor(), problem_.sink_of(tile.head));
      const Tile finished = tile;
      tile = tiles_.next(number);
      if (tile.exists()) {
        begin<true>(tile);
      } else {
        start_values();
        await_values();
      }
      store(finished, totals);
    }
    if (index_ == 0) turn_of(0).arrive_and_wait();  // Takes the turn that was passed on last.
    if (__any_sync(~0U, is_spoiled_)) {
      tiles_.for_each([&](const Tile& tile) { redo_rows(problem_, tile, first_row_); });
    }
  }

 private:
  __device__ static kit::NamedBarrier turn_of(int consumer) {
    return {1 + consumer, 2 * kit::warpgroup_size};
  }

  // A tile's first step. The previous tile's last weights meet their values meanwhile.
  template <bool has_weights>
  __device__ void begin(const Tile& tile) {
    const int first = tile.first_query + first_row_;
    unmasked_ = scale_ > 0 ? tiles_.band.keys_of_all({first, first + 16}) : Range{};
    query_rows_ = kit::rows_of(queries_.acquire());
    Scores scores = multiply<has_weights>(tile, tile.last_block);
    softmax_ = {};
    softmax_.update(scores, factor());
    if (has_weights) await_values();
    weights_ = kit::as_operand<Element>(scores);
  }

  // Returns a block's masked scores, and starts adding the previous block's values to the output.
  template <bool has_weights>
  __device__ Scores multiply(const Tile& tile, int first_key) {
    Scores scores;
    const auto key_rows = kit::rows_of(keys_.acquire());
    turn_of(index_).arrive_and_wait();
    kit::wgmma<depth>(scores, query_rows_, key_rows, false);
    if (has_weights) start_values();
    turn_of(index_ == consumers - 1 ? 0 : index_ + 1).arrive();

    kit::wait_for<has_weights>(scores);
    keys_.release();
    if (first_key == tile.first_block) {
      queries_.release();
      queries_.skip(consumers - 1);
    }
    if (first_key < unmasked_.begin || first_key + block_keys > unmasked_.end) {
      mask(scores, tile.first_query + first_row_, first_key);
    }
    return scores;
  }

  __device__ void start_values() {
    kit::wgmma(output_, weights_, kit::columns_of(values_.acquire()), true);
  }

  __device__ void await_values() {
    kit::wait_for(output_);
    values_.release();
  }

  // Softmax needs a positive factor, so mask() applies any other scale, to every block.
  __device__ float factor() const { return scale_ > 0 ? scale_ : 1; }

  __device__ void mask(Scores& scores, int first_query, int first_key) const {
    if (!(scale_ > 0)) scores *= kit::filled<2>(scale_);
    const int origin = first_key + scores.first_column();
    kit::RowPair<int> begin, end;
    for (int half = 0; half < 2; ++half) {
      const Range keys = tiles_.band.keys_of(first_query + kit::row_of(half));
      begin[half] = keys.begin - origin;
      end[half] = keys.end - origin;
    }
    scores.for_each([&](float& score, int half, int offset) {
      if (offset >= end[half]) score = -infinity;
    });
    if (first_key >= unmasked_.begin && scale_ > 0) return;
    scores.for_each([&](float& score, int half, int offset) {
      if (offset < begin[half]) score = -infinity;
    });
  }

  __device__ void store(const Tile& tile, const Softmax::Totals& totals) {
    const int first = tile.first_query + first_row_, rows = tiles_.band.q_len - first;
    output_ *= totals.inverse;
    const bool has_no_weight = totals.inverse[0] == 0 || totals.inverse[1] == 0;
    if (tiles_.hides_keys() || has_no_weight) is_spoiled_ |= kit::has_non_finite(output_);
    kit::store_rows(problem_.o.at(tile.batch, tile.head, first), problem_.o.row_stride,
                    kit::as_operand<Element>(output_), rows, problem_.scale.head_dim);
    const int half = kit::lane_index() % 4, row = kit::row_of(half);
    if (problem_.lse.data != nullptr && half < 2 && row < rows) {
      *problem_.lse.at(tile.batch, tile.head, first + row) =
          half == 0 ? totals.log_sum[0] : totals.log_sum[1];
    }
    output_ = {};
  }

  const Problem<Element>& problem_;
  const Tiles& tiles_;
  const int index_, first_row_;  // The warpgroup's number, and the warp's place in a tile.
  const float scale_;
  kit::Ring<QueryTile, query_stages> queries_;
  kit::Ring<KeyTile, stages> keys_, values_;

  kit::TileOperand<Element, 64, false> query_rows_;
  Range unmasked_;  // The keys that all the warp's queries see.
  Softmax softmax_;
  kit::Operand<Element, block_keys> weights_;
  kit::Fragment<depth> output_{};
  bool is_spoiled_ = false;
};

}  // namespace
}  // namespace attention

__global__ __launch_bounds__(128 * (CONSUMERS + 1), 1) void KERNEL(KERNEL_PARAMETERS) {
  using namespace attention;
  const Arguments arguments = KERNEL_ARGUMENTS;
  Shared& shared = kit::shared_memory<Shared>();
  static_assert(sizeof(Shared) <= SHARED_BYTES);
  const int warp = kit::warp_index();
  if (threadIdx.x == 0) {
    shared.query_barriers.initialize(4);
    shared.key_barriers.initialize(4 * consumers);
    shared.value_barriers.initialize(4 * consumers);
  } else if (threadIdx.x == 32) {
    arguments.q_map->prefetch();
    arguments.k_map->prefetch();
    arguments.v_map->prefetch();
  }
  kit::publish_barriers();
  kit::wait_for_previous_kernel();

  if (warp >= 4) {
    kit::grow_to_registers<consumers == 2 ? 232 : 160>();
    Consumer(arguments, shared, warp - 4).run();
  } else {
    kit::shrink_to_registers<consumers == 2 ? 40 : 32>();
    if (!kit::elect_one()) return;
    if (warp == 0) load_queries(arguments, shared);
    if (warp == 1) load_blocks(arguments, arguments.k_map, {shared.keys, shared.key_barriers});
    if (warp == 2) load_blocks(arguments, arguments.v_map, {shared.values, shared.value_barriers});
  }
}
