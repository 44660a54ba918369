// The backward pass on mma.sync, for every option. A block owns 64 rows of one gradient, and walks
// over the other side of the score matrix, STEP rows at a time. No two blocks add to one result.
//
//   gradient   own tiles   other tiles   sum
//   dq         q, do       k, v          ds * k      It runs first, and leaves the Statistics.
//   dk         k, v        q, do         ds' * q     FOR_KEYS, over all the key head's query heads.
//   dv         k           q, do         p' * do     Likewise, where blockIdx.y is 1.
//
// So the scores are always own[0] * other[0]', and the probabilities' gradient own[1] * other[1]'.
#include "attention/general/scoring.cuh"
#include "attention/general/slice.cuh"
#include "attention/mma_backward/statistics.cuh"
#include "common/barrier.cuh"
#include "common/divisor.cuh"

using namespace attention;

using Element = ELEMENT;
constexpr int warps = 4, threads = 32 * warps, tile_rows = 16 * warps, slices = DEPTH / 8;
using OwnTile = kit::Tile<Element, tile_rows, DEPTH>;
using OtherTile = kit::Tile<Element, STEP, DEPTH>;

struct Side {
  View<const Element> first, second;
};

struct Arguments {
  Side own, other;
  View<Element> gradient, dv;
  View<const Element> o;
  View<const float> lse;
  View<Statistics> statistics;
  Sequences sequences;
  Scoring scoring;
  int head_dim, is_aligned, group;
  kit::Divisor<uint32_t> tiles_of_head;
};

union Shared {
  char tiles[2 * OwnTile::bytes + 4 * OtherTile::bytes];  // The other side has two stages.
  Staging<warps, DEPTH> sums;
};
static_assert(sizeof(Shared) == SHARED_BYTES);

// The block's rows, and what they meet. Rows count from their sequence's first.
struct Block {
  __device__ explicit Block(const Arguments& arguments) : a(arguments) {
    // Under a causal mask, late queries and early keys have the most work. They go first.
    uint32_t rest = FOR_KEYS ? blockIdx.x : gridDim.x - 1 - blockIdx.x;
    const Packing& packing = FOR_KEYS ? a.sequences.keys : a.sequences.queries;
    const auto tile = packing.tile(a.tiles_of_head.take_from(rest), tile_rows);
    head = rest;
    index = tile.sequence;
    sequence = a.sequences[index];
    const Band& band = sequence.band;
    written =
        Band::within(tile.first, tile.first + tile_rows, FOR_KEYS ? sequence.key_rows : band.q_len);
    rows = Band::within(written.begin, written.end, FOR_KEYS ? band.kv_len : band.q_len);
    other_heads = FOR_KEYS ? Range{head * a.group, (head + 1) * a.group}
                           : Range{head / a.group, head / a.group + 1};
  }

  template <bool IsKey, class T>
  __device__ T* at(const View<T>& view, int head, int row) const {
    return IsKey ? view.at(sequence.kv_entry, head, sequence.first_key + row)
                 : view.at(sequence.q_entry, head, sequence.first_query + row);
  }
  template <class T>
  __device__ T* own(const View<T>& view, int row) const {
    return at<FOR_KEYS>(view, head, row);
  }
  template <class T>
  __device__ T* other(const View<T>& view, int other_head, int row) const {
    return at<!FOR_KEYS>(view, other_head, row);
  }

  __device__ Range met_by_any(Range own) const {
    if (own.size() == 0) return {};
    return FOR_KEYS ? sequence.band.queries_of_any(own) : sequence.band.keys_of_any(own);
  }
  __device__ Range met_by(int row) const { return met_by_any({row, row + rows.contains(row)}); }
  __device__ Range met_by_all() const {
    return FOR_KEYS ? sequence.band.queries_of_all(rows) : sequence.band.keys_of_all(rows);
  }

  __device__ Pair pair(int row, int other_head, int other_row) const {
    return FOR_KEYS ? Pair{other_head, other_row, row} : Pair{head, row, other_row};
  }
  __device__ Statistics& statistics(Pair pair) const {
    return *at<false>(a.statistics, pair.head, pair.query);
  }

  const Arguments& a;
  const bool is_dv = FOR_KEYS && blockIdx.y == 1;
  int index, head;
  Sequence sequence;
  Range written, rows;  // Keys past the sequence's length are among the first only.
  Range other_heads;
};

__device__ void write_statistics(const Arguments& a, const Block& block) {
  const Slice<slices> slice{a.head_dim, a.is_aligned};
#pragma unroll 2
  for (int row = block.rows.begin + threadIdx.x / slices; row < block.rows.end;
       row += threads / slices) {
    const float log_sum = *block.own(a.lse, row);
    const float row_sum =
        slice.dot(slice.load(block.own(a.own.second, row)), slice.load(block.own(a.o, row)));
    const bool is_idle = log_sum == -infinity || block.sequence.band.kv_len == 0;
    if (slice.index() == 0)
      *block.own(a.statistics, row) = is_idle ? Statistics::idle() : Statistics{log_sum, row_sum};
  }
}

// The tensor cores multiply a hidden pair's rows by 0, which makes NaN of Inf and NaN. This leaves
// them out.
__device__ Values add_visible(const Arguments& a, const Block& block, int row) {
  const Slice<slices> slice{a.head_dim, a.is_aligned};
  const Range met = block.met_by(row);
  Values sums{};
  for (int head = block.other_heads.begin; head < block.other_heads.end; ++head) {
#pragma unroll 1
    for (int other = met.begin; other < met.end && !slice.is_all_nan(sums); ++other) {
      const Pair pair = block.pair(row, head, other);
      const Statistics query = block.statistics(pair);
      const float bias = a.scoring.bias(block.index, pair);
      if (bias == -infinity || query.is_idle()) continue;
      const Values first = slice.load(block.other(a.other.first, head, other));
      const Values second = slice.load(block.other(a.other.second, head, other));
      const float product = slice.dot(slice.load(block.own(a.own.first, row)), first);
      float weight = query.probability(a.scoring.score(product) + bias);
      if (!block.is_dv) {
        const float excess =
            slice.dot(slice.load(block.own(a.own.second, row)), second) - query.row_sum;
        weight *= excess * a.scoring.cap_slope(product);
      }
      for (int i = 0; i < sums.size; ++i) sums[i] += weight * (block.is_dv ? second[i] : first[i]);
    }
  }
  return sums;
}

__global__ void __launch_bounds__(threads, BLOCKS) KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  Shared& shared = kit::shared_memory<Shared>();
  const Block block(a);
  if (block.written.size() == 0) return;
  const Range met = block.met_by_any(block.rows), unhidden = block.met_by_all();

  const OwnTile own{kit::shared_address(shared.tiles)};
  const OtherTile stages{own.address + 2 * OwnTile::bytes};
  // Fills `tile` from the side's first tensor, and the tile after it from its second.
  const auto fetch = [&]<int Rows>(kit::Tile<Element, Rows, DEPTH> tile, const Side& side, int rows,
                                   auto start_in) {
#pragma unroll 1
    for (int which = 0; which < 2; ++which) {
      const View<const Element> view = which == 0 ? side.first : side.second;
      const Element* const start = start_in(view);
      kit::copy_async<threads>(tile.template part<Rows>(which), rows, a.head_dim, a.is_aligned,
                               [&](int row) { return start + row * view.row_stride; });
    }
  };
  fetch(own, a.own, block.rows.size(),
        [&](const auto& view) { return block.own(view, block.rows.begin); });
  if (!FOR_KEYS) write_statistics(a, block);

  // The next tile of the other side to be fetched.
  int next_head = met.size() > 0 ? block.other_heads.begin : block.other_heads.end;
  int next_first = met.begin;
  const auto fetch_next = [&](int stage) {
    if (next_head < block.other_heads.end) {
      fetch(stages.part<STEP>(2 * stage), a.other, met.end - next_first,
            [&](const auto& view) { return block.other(view, next_head, next_first); });
    }
    kit::commit_copies();
  };
  fetch_next(0);

  const int warp = kit::warp_index();
  const auto row_of = [&](int half) { return block.rows.begin + 16 * warp + kit::row_of(half); };
  kit::Fragment<DEPTH> sums{};
#pragma unroll 1
  for (int stage = 0; next_head < block.other_heads.end; stage ^= 1) {
    const int head = next_head, first = next_first;
    next_first += STEP;
    if (next_first >= met.end) {
      ++next_head;
      next_first = met.begin;
    }
    kit::wait_for_copies<0, threads>();
    fetch_next(stage ^ 1);

    using Scores = kit::Fragment<STEP>;
    const auto pair_of = [&](int half, int column) {
      return block.pair(min(row_of(half), block.rows.end - 1), head, min(column, met.end - 1));
    };
    Statistics queries[Scores::size];
    for (int i = 0; i < Scores::size; ++i) {
      const int column = first + Scores::first_column() + Scores::offset(i);
      queries[i] = block.statistics(pair_of(Scores::half(i), column));
    }

    const OtherTile other[2] = {stages.part<STEP>(2 * stage), stages.part<STEP>(2 * stage + 1)};
    Scores scores = kit::multiply_transposed(own.part<16>(warp), other[0]);
    Scores factors;  // What each probability is multiplied by.
    if (block.is_dv) {
      factors.for_each([](float& factor, int, int) { factor = 1; });
    } else {
      factors = kit::multiply_transposed(own.part<16>(warps + warp), other[1]);
      for (int i = 0; i < Scores::size; ++i) factors[i] -= queries[i].row_sum;
      if (a.scoring.has_softcap) {
        for (int i = 0; i < Scores::size; ++i) factors[i] *= a.scoring.cap_slope(scores[i]);
      }
    }
    a.scoring.score(scores);
    a.scoring.add_mask<!FOR_KEYS>(scores, block.index, {pair_of(0, first), pair_of(1, first)},
                                  met.end - first);
    if (first < unhidden.begin || first + STEP > unhidden.end) {
      hide_outside(scores, first, block.met_by(row_of(0)), block.met_by(row_of(1)));
    }
    for (int i = 0; i < Scores::size; ++i) {
      scores[i] = queries[i].probability(scores[i]) * factors[i];
    }
    kit::multiply_add(sums, kit::as_operand<Element>(scores), block.is_dv ? other[1] : other[0]);
  }

  kit::wait_for_copies<0, threads>();
  shared.sums.put(warp, sums);
  __syncthreads();
  const Slice<slices> slice{a.head_dim, a.is_aligned};
  const View<Element> gradient = block.is_dv ? a.dv : a.gradient;
  const float scale = block.is_dv ? 1 : a.scoring.scale.value();
#pragma unroll 1
  for (int row = block.written.begin + threadIdx.x / slices; row < block.written.end;
       row += threads / slices) {
    Values values = block.rows.contains(row) ? shared.sums.take(row - block.rows.begin) : Values{};
    if (!slice.is_finite(values)) [[unlikely]]
      values = add_visible(a, block, row);
    for (float& value : values.elements) value *= scale;
    slice.store(block.own(gradient, row), values);
  }
}
