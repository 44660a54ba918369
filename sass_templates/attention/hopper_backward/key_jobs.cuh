// What the two kernels share that keep a job's keys and values, and walk its queries.
//
// Their scores have keys as rows, so that P and dS feed the sums for dV and dK from registers.
#pragma once

#include "attention/hopper_backward/jobs.cuh"
#include "attention/hopper_backward/problem.cuh"
#include "attention/shared/softmax.cuh"
#include "common/wgmma.cuh"

namespace attention {

using Element = ELEMENT;
constexpr int depth = DEPTH;  // The head size, padded with zeros.
constexpr int tile_queries = strip_rows, tile_keys = KEYS, job_stages = 4;

using KeyTile = kit::SharedTile<Element, tile_keys, depth>;
using QueryTile = kit::SharedTile<Element, tile_queries, depth>;
using Scores = kit::Fragment<tile_queries>;

struct KeyArguments {
  const kit::TensorMap *q_map, *k_map, *v_map, *o_gradient_map;
  Backward<Element> problem;
  JobOrder<tile_queries, tile_keys> jobs;
};

// The numbers of a lane's queries. Their loads queue behind wgmma's, so they are read well ahead.
class LaneNumbers {
 public:
  LaneNumbers() = default;
  __device__ explicit LaneNumbers(const StripNumbers& strip) {
    for (int i = 0; i < 4; ++i)
      quads_[i] = kit::load(strip.values + 16 * i + kit::lane_index() % 4 * 4);
  }

  // Calls visit(score, its query's number).
  template <class Visit>
  __device__ void for_each(Scores& scores, Visit visit) const {
#pragma unroll
    for (int i = 0; i < Scores::size; ++i) visit(scores[i], quads_[i / 8][i / 4 % 2 * 2 + i % 2]);
  }

 private:
  kit::Packet<float> quads_[4];
};

// A warpgroup's fragments in the order of their registers, which has no bank conflicts.
template <int Columns>
struct alignas(128) Parcel {
  __device__ void put(const kit::Fragment<Columns>& fragment) {
#pragma unroll
    for (int i = 0; i < fragment.size; i += 4) {
      quads[i / 4][threadIdx.x % 128] = {fragment[i], fragment[i + 1], fragment[i + 2],
                                         fragment[i + 3]};
    }
  }

  // Calls combine(value, the parcel's value) for each of the lane's values.
  template <class Combine>
  __device__ void merge_into(kit::Fragment<Columns>& fragment, Combine combine) const {
#pragma unroll
    for (int i = 0; i < fragment.size; i += 4) {
      const auto quad = kit::load(&quads[i / 4][threadIdx.x % 128].x);
      for (int j = 0; j < 4; ++j) combine(fragment[i + j], quad[j]);
    }
  }

  float4 quads[Columns / 8][kit::warpgroup_size];
};

struct InputTiles {
  KeyTile keys[KEY_STAGES], values[VALUE_STAGES];
  QueryTile queries[QUERY_STAGES], o_gradients[QUERY_STAGES];
};

// The small parts of the same rings, which the tiles' alignment would pad.
struct InputControls {
  // Takes the number of warps that read each of these.
  __device__ void initialize(int key_warps, int value_warps, int job_warps) {
    key_barriers.initialize(key_warps);
    value_barriers.initialize(value_warps);
    query_barriers.initialize(8);
    gradient_barriers.initialize(8);
    job_barriers.initialize(job_warps);
  }

  StripNumbers offsets[QUERY_STAGES], deltas[QUERY_STAGES];
  Job jobs[job_stages];
  kit::RingBarriers<KEY_STAGES> key_barriers;
  kit::RingBarriers<VALUE_STAGES> value_barriers;
  kit::RingBarriers<QUERY_STAGES> query_barriers, gradient_barriers;
  kit::RingBarriers<job_stages> job_barriers;
};

// One thread's place in each of those rings.
struct Inputs {
  __device__ Inputs(InputTiles& tiles, InputControls& controls)
      : controls(controls),
        keys(tiles.keys, controls.key_barriers),
        values(tiles.values, controls.value_barriers),
        queries(tiles.queries, controls.query_barriers),
        o_gradients(tiles.o_gradients, controls.gradient_barriers),
        jobs(controls.jobs, controls.job_barriers) {}

  // These travel with the queries and with o_gradient. A release can overtake the loads before it,
  // so a reader calls kit::fence_for_async_readers() in between.
  __device__ StripNumbers& offsets() const { return controls.offsets[queries.index()]; }
  __device__ StripNumbers& deltas() const { return controls.deltas[o_gradients.index()]; }

  template <class Run>
  __device__ void for_each_job(Run run) {
    for (; jobs.acquire().exists(); jobs.release()) run(controls.jobs[jobs.index()]);
  }

  InputControls& controls;
  kit::Ring<KeyTile, KEY_STAGES> keys;
  kit::Ring<KeyTile, VALUE_STAGES> values;
  kit::Ring<QueryTile, QUERY_STAGES> queries, o_gradients;
  kit::Ring<Job, job_stages> jobs;
};

template <int Stages>
__device__ void load_rows(kit::Ring<QueryTile, Stages>& ring, const kit::TensorMap* map,
                          kit::Corner corner, StripNumbers& numbers, const StripNumbers* from) {
  const auto [stage, full] = ring.claim(sizeof(QueryTile) + sizeof(StripNumbers));
  kit::load_tile(stage, map, corner, full);
  kit::load_bulk(numbers, from, full);
}

template <int Stages>
__device__ void load_keys(kit::Ring<KeyTile, Stages>& ring, const kit::TensorMap* map,
                          const Job& job) {
  const auto [stage, full] = ring.claim();
  kit::load_tile(stage, map, {job.key_tile * tile_keys, job.kv_head, job.batch}, full);
}

__device__ inline void load(const KeyArguments& arguments, Inputs inputs) {
  const Backward<Element>& problem = arguments.problem;
  for (;;) {
    Job& job = inputs.jobs.reserve();
    job = arguments.jobs[atomicAdd(&problem.status->next_ticket, 1)];
    inputs.jobs.claim(0);  // No copy follows, so this publishes it.
    if (!job.exists()) return;
    // The previous job holds its keys to its end, so L2 is asked for these meanwhile.
    const kit::Corner keys = {job.key_tile * tile_keys, job.kv_head, job.batch};
    if (KEY_STAGES == 1) kit::prefetch_tile<KeyTile>(arguments.k_map, keys);
    if (VALUE_STAGES == 1) kit::prefetch_tile<KeyTile>(arguments.v_map, keys);
    bool is_first = true;
    job.for_each_step([&](int tile, int head) {
      const kit::Corner corner = {tile * tile_queries, head, job.batch};
      const int64_t strip = problem.strip_of(job.batch, head, corner.row);
      load_rows(inputs.queries, arguments.q_map, corner, inputs.offsets(), problem.offsets + strip);
      load_rows(inputs.o_gradients, arguments.o_gradient_map, corner, inputs.deltas(),
                problem.deltas + strip);
      if (!is_first) return;
      is_first = false;
      load_keys(inputs.values, arguments.v_map, job);
      load_keys(inputs.keys, arguments.k_map, job);
    });
  }
}

// One warp's 16 keys of a job.
class KeyRows {
 public:
  __device__ KeyRows(const Backward<Element>& problem, const Job& job, int first_row)
      : problem_(problem), job_(job), first_key_(job.key_tile * tile_keys + first_row) {
    const Range keys = {first_key_, first_key_ + 16};
    const Range plain = problem.band.queries_of_all(keys);
    // Queries past the end need no mask, since their offsets give them weights of zero.
    const int end = plain.end == problem.band.q_len ? plain.end + tile_queries - 1 : plain.end;
    const int first_tile = (plain.begin + tile_queries - 1) / tile_queries;
    const int end_tile = keys.end <= problem.band.kv_len ? end / tile_queries : 0;
    // Without the shuffles, ptxas works these out again in every step.
    plain_tiles_ = {__shfl_sync(~0U, first_tile, 0), __shfl_sync(~0U, end_tile, 0)};
  }

  // Turns S into the logarithm of P in base 2.
  __device__ void to_exponents(Scores& scores, const LaneNumbers& offsets, float scale,
                               int tile) const {
    const float factor = scale * log2_e;
    offsets.for_each(scores,
                     [&](float& score, float offset) { score = fmaf(score, factor, -offset); });
    if (plain_tiles_.contains(tile)) return;
    const int first_query = tile * tile_queries + Scores::first_column();
    kit::RowPair<Range> seen;
    for (int half = 0; half < 2; ++half) {
      const int key = first_key_ + kit::row_of(half);
      const int end = key < problem_.band.kv_len ? key - problem_.band.lowest + 1 : 0;
      seen[half] = {key - problem_.band.highest - first_query, end - first_query};
    }
    scores.for_each([&](float& exponent, int half, int column) {
      if (!seen[half].contains(column)) exponent = -infinity;
    });
  }

  __device__ void store(kit::Fragment<depth>& sums, bool is_dv, float factor) const {
    sums *= kit::filled<2>(factor);
    if (kit::has_non_finite(sums)) problem_.status->is_spoiled = 1;
    const int rows = problem_.band.kv_len - first_key_, columns = problem_.scale.head_dim;
    if (problem_.parts == 1) {
      const View<Element>& result = is_dv ? problem_.dv : problem_.dk;
      return kit::store_rows(result.at(job_.batch, job_.kv_head, first_key_), result.row_stride,
                             kit::as_operand<Element>(sums), rows, columns);
    }
    for (int half = 0; half < 2; ++half) {
      if (kit::row_of(half) >= rows) continue;
      const int key = first_key_ + kit::row_of(half);
      float* row = problem_.partial_row(is_dv, job_.part, job_.batch, job_.kv_head, key);
#pragma unroll
      for (int column = 0; column < depth; column += 8) {
        const kit::Packet<float, 2> pair = {sums[column / 2 + 2 * half],
                                            sums[column / 2 + 2 * half + 1]};
        if (column < columns) kit::store(row + column + sums.first_column(), pair);
      }
    }
  }

 private:
  const Backward<Element>& problem_;
  const Job& job_;
  int first_key_;
  Range plain_tiles_;  // Those that need no mask.
};

}  // namespace attention
