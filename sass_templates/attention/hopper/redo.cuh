// Keeps values out of the output if their keys are hidden, or if their row has only scores of -Inf.
//
// The tensor cores multiply a hidden key's value by a weight of 0, which is NaN if that value is
// Inf or NaN. So a warp that has stored such an output goes over its rows again when it has
// finished, and adds each spoiled one up from its visible keys alone.
#pragma once

#include "attention/hopper/tiles.cuh"
#include "attention/shared/softmax.cuh"

namespace attention {

template <class T>
struct Problem {
  __device__ int kv_head_of(int head) const {
    return static_cast<int>(group.divide(head).quotient);
  }
  __device__ float sink_of(int head) const { return sinks != nullptr ? sinks[head] : -infinity; }

  View<const T> q, k, v;
  View<T> o;
  View<float> lse;
  const float* sinks;
  Scale scale;
  Band band;
  kit::Divisor<uint32_t> group;  // The query heads of one key head.
};

// The warp does one row at a time, and each lane 8 of its columns.
template <class T>
__device__ void redo_rows(const Problem<T>& problem, const Tile& tile, int first_row) {
  const int column = 8 * kit::lane_index(), kv_head = problem.kv_head_of(tile.head);
  const bool has_columns = column < problem.scale.head_dim;
  const auto load = [&](const T* row) { return kit::widen(kit::load(row + column, has_columns)); };
  const int first = tile.first_query + first_row;
  __syncwarp();  // Other lanes stored these rows.
#pragma unroll 1
  for (int query = first; query < min(first + 16, problem.band.q_len); ++query) {
    T* const row = problem.o.at(tile.batch, tile.head, query);
    bool is_spoiled = false;
    for (const float value : load(row).elements) is_spoiled |= isnan(value);
    if (!__any_sync(~0U, is_spoiled)) continue;

    const auto factors = load(problem.q.at(tile.batch, tile.head, query));
    const Range keys = problem.band.keys_of(query);
    float greatest = problem.sink_of(tile.head), total = greatest == -infinity ? 0 : 1;
    kit::Packet<float, 8> sums{};
    bool has_weight = false;
#pragma unroll 1
    for (int key = keys.begin; key < keys.end && !isnan(total); ++key) {
      const auto others = load(problem.k.at(tile.batch, kv_head, key));
      const auto values = load(problem.v.at(tile.batch, kv_head, key));
      float score = 0;
      for (int i = 0; i < 8; ++i) score = fmaf(factors[i], others[i], score);
      score = __fmul_rn(kit::warp_sum(score), problem.scale.value());
      const float offset = fmaxf(greatest, score), subtracted = offset == -infinity ? 0 : offset;
      const float shrink = __expf(greatest - subtracted), weight = __expf(score - subtracted);
      for (int i = 0; i < 8; ++i) sums[i] = fmaf(weight, values[i], sums[i] * shrink);
      total = fmaf(total, shrink, weight);
      greatest = offset;
      has_weight |= score != -infinity;
    }
    for (float& sum : sums.elements) sum = has_weight ? sum * __fdividef(1, total) : 0;
    if (has_columns) kit::store(row + column, kit::narrow<T>(sums));
  }
}

}  // namespace attention
