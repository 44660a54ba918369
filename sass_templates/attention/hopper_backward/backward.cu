// Attention's backward pass on Hopper: a persistent, warp-specialised kernel.
//
// A block keeps a job's keys and values, and walks its queries with five products in each step.
// Scores have keys as their rows, so that P and dS feed the next products from registers.
//
//   warpgroups 0 and 1   S = K Q', dP = V dO', dV += P dO and dK += dS Q. Each has 64 of the keys.
//                        Above a head size of 128 they share 64 keys: one has S and dV, one the
//                        rest
//   warpgroup 2          dQ = dS' K, in pieces of 64 queries
//   warpgroup 3          one thread takes tickets and loads; a few others, the couriers, each carry
//                        pieces of dQ to their f32 sums in global memory
//
// Key tiles take turns at a piece's sum, so results repeat. The first stores instead of adding, and
// the last fetches the sum and writes dq. The warpgroups meet only in rings, and so drift apart
// until the tensor cores work for one while another takes exponentials.
#include "attention/hopper_backward/jobs.cuh"
#include "attention/hopper_backward/problem.cuh"
#include "attention/shared/softmax.cuh"
#include "common/dependent.cuh"
#include "common/wgmma.cuh"

namespace attention {
namespace {

using Element = ELEMENT;
constexpr int depth = DEPTH;  // The head size, padded with zeros.
constexpr int tile_queries = QUERIES, tile_keys = KEYS, piece_columns = PIECE_COLUMNS;
constexpr int tile_strips = tile_queries / strip_rows, strip_pieces = depth / piece_columns;
constexpr bool shares_keys = tile_keys == strip_rows;
constexpr int couriers = COURIERS, job_stages = 4;

using KeyTile = kit::SharedTile<Element, tile_keys, depth>;
using QueryTile = kit::SharedTile<Element, tile_queries, depth>;
using ScoreTile = kit::SharedTile<Element, tile_keys, tile_queries>;
using Scores = kit::Fragment<tile_queries>;

struct TileNumbers {
  // Calls visit(score, number) for each of the lane's scores and the number of its query.
  template <class Visit>
  __device__ void for_each(Scores& scores, Visit visit) const {
#pragma unroll
    for (int first = 0; first < Scores::size; first += 8) {
      const auto numbers = kit::load(strips[0].values + 2 * first + kit::lane_index() % 4 * 4);
      for (int i = 0; i < 8; ++i) visit(scores[first + i], numbers[i / 4 * 2 + i % 2]);
    }
  }

  StripNumbers strips[tile_strips];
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

using Piece = Parcel<piece_columns>;

struct Shared {
  KeyTile keys[KEY_STAGES], values[VALUE_STAGES];
  QueryTile queries[QUERY_STAGES], o_gradients[GRADIENT_STAGES];
  ScoreTile score_gradients[SCORE_STAGES];
  Piece pieces[couriers];
  Parcel<tile_queries> weights[shares_keys];
  TileNumbers offsets[QUERY_STAGES], deltas[GRADIENT_STAGES];
  Job jobs[job_stages];

  kit::RingBarriers<KEY_STAGES> key_barriers;
  kit::RingBarriers<VALUE_STAGES> value_barriers;
  kit::RingBarriers<QUERY_STAGES> query_barriers;
  kit::RingBarriers<GRADIENT_STAGES> gradient_barriers;
  kit::RingBarriers<SCORE_STAGES> score_barriers;
  kit::RingBarriers<couriers> piece_barriers;
  kit::RingBarriers<1> weight_barriers;
  kit::RingBarriers<job_stages> job_barriers;
  kit::Barrier fetched[couriers];
};
static_assert(sizeof(Shared) <= SHARED_BYTES);

struct Arguments {
  const kit::TensorMap *q_map, *k_map, *v_map, *o_gradient_map;
  Backward<Element> problem;
  JobOrder<tile_queries, tile_keys> jobs;
  Piece* sums;
};

// One thread's place in each of the rings.
struct Rings {
  __device__ explicit Rings(Shared& shared)
      : shared(shared),
        keys(shared.keys, shared.key_barriers),
        values(shared.values, shared.value_barriers),
        queries(shared.queries, shared.query_barriers),
        o_gradients(shared.o_gradients, shared.gradient_barriers),
        score_gradients(shared.score_gradients, shared.score_barriers),
        pieces(shared.pieces, shared.piece_barriers),
        jobs(shared.jobs, shared.job_barriers) {}

  __device__ TileNumbers& offsets() const { return shared.offsets[queries.index()]; }
  __device__ TileNumbers& deltas() const { return shared.deltas[o_gradients.index()]; }

  template <class Run>
  __device__ void for_each_job(Run run) {
    for (; jobs.acquire().exists(); jobs.release()) run(shared.jobs[jobs.index()]);
  }

  Shared& shared;
  kit::Ring<KeyTile, KEY_STAGES> keys;
  kit::Ring<KeyTile, VALUE_STAGES> values;
  kit::Ring<QueryTile, QUERY_STAGES> queries;
  kit::Ring<QueryTile, GRADIENT_STAGES> o_gradients;
  kit::Ring<ScoreTile, SCORE_STAGES> score_gradients;
  kit::Ring<Piece, couriers> pieces;
  kit::Ring<Job, job_stages> jobs;
};

// ---- Loading

template <int Stages>
__device__ void load_rows(kit::Ring<QueryTile, Stages>& ring, const kit::TensorMap* map,
                          kit::Corner corner, TileNumbers& numbers, const StripNumbers* from) {
  const auto [stage, full] = ring.claim(sizeof(QueryTile) + sizeof(TileNumbers));
  kit::load_tile(stage, map, corner, full);
  kit::load_bulk(numbers, reinterpret_cast<const TileNumbers*>(from), full);
}

template <int Stages>
__device__ void load_keys(kit::Ring<KeyTile, Stages>& ring, const kit::TensorMap* map,
                          const Job& job) {
  const auto [stage, full] = ring.claim();
  kit::load_tile(stage, map, {job.key_tile * tile_keys, job.kv_head, job.batch}, full);
}

__device__ void load(const Arguments& arguments, Rings rings) {
  const Backward<Element>& problem = arguments.problem;
  for (;;) {
    Job& job = rings.jobs.reserve();
    job = arguments.jobs[atomicAdd(&problem.status->next_ticket, 1)];
    rings.jobs.claim(0);  // No copy follows, so this publishes it.
    if (!job.exists()) return;
    // The last job holds its keys to its end, so L2 is asked for these meanwhile.
    const kit::Corner keys = {job.key_tile * tile_keys, job.kv_head, job.batch};
    if (KEY_STAGES == 1) kit::prefetch_tile<KeyTile>(arguments.k_map, keys);
    if (VALUE_STAGES == 1) kit::prefetch_tile<KeyTile>(arguments.v_map, keys);
    bool is_first = true;
    job.for_each_step([&](int tile, int head) {
      const kit::Corner corner = {tile * tile_queries, head, job.batch};
      const int64_t strip = problem.strip_of(job.batch, head, corner.row);
      load_rows(rings.queries, arguments.q_map, corner, rings.offsets(), problem.offsets + strip);
      if (GRADIENT_STAGES == 1) kit::prefetch_tile<QueryTile>(arguments.o_gradient_map, corner);
      load_rows(rings.o_gradients, arguments.o_gradient_map, corner, rings.deltas(),
                problem.deltas + strip);
      if (!is_first) return;
      is_first = false;
      load_keys(rings.values, arguments.v_map, job);
      load_keys(rings.keys, arguments.k_map, job);
    });
  }
}

// ---- dK and dV

__device__ void exponentiate(Scores& scores) {
  kit::pin(scores);
  scores.for_each([](float& score, int, int) { score = fast_exp2(score); });
  kit::pin(scores);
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
  __device__ void to_exponents(Scores& scores, const TileNumbers& offsets, float scale,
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

  template <int Columns>
  __device__ void store(kit::Fragment<Columns>& sums, bool is_dv, float factor,
                        int first_column = 0) const {
    sums *= kit::filled<2>(factor);
    if (kit::has_non_finite(sums)) problem_.status->is_spoiled = 1;
    const int rows = problem_.band.kv_len - first_key_,
              columns = problem_.scale.head_dim - first_column;
    if (problem_.parts == 1) {
      const View<Element>& result = is_dv ? problem_.dv : problem_.dk;
      return kit::store_rows(result.at(job_.batch, job_.kv_head, first_key_) + first_column,
                             result.row_stride, kit::as_operand<Element>(sums), rows, columns);
    }
    for (int half = 0; half < 2; ++half) {
      if (kit::row_of(half) >= rows) continue;
      const int key = first_key_ + kit::row_of(half);
      float* row =
          problem_.partial_row(is_dv, job_.part, job_.batch, job_.kv_head, key) + first_column;
#pragma unroll
      for (int column = 0; column < Columns; column += 8) {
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

__device__ void pass_on(Rings& rings, ScoreTile& stage,
                        const kit::Operand<Element, tile_queries>& gradients, int first_row) {
  kit::store_operand(stage, first_row, gradients);
  kit::fence_for_async_readers();
  rings.score_gradients.publish();
}

#if KEYS == 128
// A warpgroup's keys or values as a first operand. In registers they spare shared memory's
// bandwidth.
template <int Stages>
__device__ auto operand_of(kit::Ring<KeyTile, Stages>& ring, int warp) {
  if constexpr (HOLDS_OPERANDS) {
    const auto operand = kit::load_operand(ring.acquire(), 16 * warp);
    return operand;
  } else {
    return kit::rows_of(ring.acquire(), warp / 4 * strip_rows);
  }
}

__device__ void sum_dk_and_dv(const Backward<Element>& problem, Rings rings, int warp) {
  // ptxas keeps accumulators out of the first 24 registers, so S and dP may not both fit as such.
  constexpr bool overlaps = depth + tile_queries + 26 <= KEY_REGISTERS;
  const float scale = problem.scale.value();
  rings.for_each_job([&](const Job& job) {
    const KeyRows rows(problem, job, 16 * warp);
    kit::Fragment<depth> dk{}, dv{};
    if (job.has_steps()) {
      auto keys = operand_of(rings.keys, warp), values = operand_of(rings.values, warp);
      job.for_each_step([&](int tile, int) {
        Scores weights, gradients;
        const QueryTile& queries = rings.queries.acquire();
        kit::wgmma<depth>(weights, keys, kit::rows_of(queries), false);
        const QueryTile& o_gradients = rings.o_gradients.acquire();
        if (overlaps) kit::wgmma<depth>(gradients, values, kit::rows_of(o_gradients), false);
        kit::wait_for<overlaps>(weights);
        rows.to_exponents(weights, rings.offsets(), scale, tile);
        if (!overlaps) kit::wgmma<depth>(gradients, values, kit::rows_of(o_gradients), false);
        exponentiate(weights);
        // This wait's loop keeps ptxas from hoisting the next one above the exponentials.
        ScoreTile& stage = rings.score_gradients.reserve();
        kit::wait_for(gradients);
        rings.deltas().for_each(gradients, [](float& gradient, float delta) { gradient -= delta; });
        for (int i = 0; i < Scores::size; ++i) gradients[i] *= weights[i];
        auto p = kit::as_operand<Element>(weights), ds = kit::as_operand<Element>(gradients);
        kit::wgmma<tile_queries>(dv, p, kit::columns_of(o_gradients), true);
        kit::wgmma<tile_queries>(dk, ds, kit::columns_of(queries), true);
        pass_on(rings, stage, ds, 16 * warp);
        kit::wait_for<1>(dv);
        rings.o_gradients.release();
        kit::wait_for(dk);
        rings.queries.release();
      });
      rings.values.release();
      rings.keys.release();
    }
    rows.store(dv, true, 1);
    rows.store(dk, false, scale);
  });
}
#else
// ptxas refuses a wgmma of 256 columns in a block of this size, so dK or dV is two fragments.
struct WideSums {
  __device__ void add(kit::Operand<Element, tile_queries>& factors, const QueryTile& rows) {
    kit::wgmma<tile_queries>(low, factors, kit::columns_of(rows), true);
    kit::wgmma<tile_queries>(high, factors, kit::columns_of(rows, 128), true);
  }
  __device__ void wait() { kit::wait_for(low, high); }
  __device__ void store(const KeyRows& rows, bool is_dv, float factor) {
    rows.store(low, is_dv, factor);
    rows.store(high, is_dv, factor, 128);
  }

  kit::Fragment<128> low{};
  kit::Fragment<depth - 128> high{};
};

__device__ void sum_dv(const Backward<Element>& problem, Rings rings, int warp) {
  kit::Ring handed_over(rings.shared.weights, rings.shared.weight_barriers);
  const float scale = problem.scale.value();
  rings.for_each_job([&](const Job& job) {
    const KeyRows rows(problem, job, 16 * warp);
    WideSums dv;
    if (job.has_steps()) {
      const auto keys = kit::rows_of(rings.keys.acquire());
      job.for_each_step([&](int tile, int) {
        Scores weights;
        kit::wgmma<depth>(weights, keys, kit::rows_of(rings.queries.acquire()), false);
        kit::wait_for(weights);
        rows.to_exponents(weights, rings.offsets(), scale, tile);
        rings.queries.release();
        exponentiate(weights);
        handed_over.reserve().put(weights);
        handed_over.publish();
        auto p = kit::as_operand<Element>(weights);
        dv.add(p, rings.o_gradients.acquire());
        dv.wait();
        rings.o_gradients.release();
      });
      rings.keys.release();
    }
    dv.store(rows, true, 1);
  });
}

__device__ void sum_dk(const Backward<Element>& problem, Rings rings, int warp) {
  kit::Ring handed_over(rings.shared.weights, rings.shared.weight_barriers);
  rings.for_each_job([&](const Job& job) {
    WideSums dk;
    if (job.has_steps()) {
      const auto values = kit::rows_of(rings.values.acquire());
      job.for_each_step([&](int, int) {
        Scores gradients;
        kit::wgmma<depth>(gradients, values, kit::rows_of(rings.o_gradients.acquire()), false);
        kit::wait_for(gradients);
        rings.deltas().for_each(gradients, [](float& gradient, float delta) { gradient -= delta; });
        rings.o_gradients.release();
        handed_over.acquire().merge_into(gradients,
                                         [](float& gradient, float weight) { gradient *= weight; });
        handed_over.release();
        auto ds = kit::as_operand<Element>(gradients);
        dk.add(ds, rings.queries.acquire());
        pass_on(rings, rings.score_gradients.reserve(), ds, 16 * warp);
        dk.wait();
        rings.queries.release();
      });
      rings.values.release();
    }
    dk.store(KeyRows(problem, job, 16 * warp), false, problem.scale.value());
  });
}
#endif

// ---- dQ

// A job's place among the key tiles that add to a tile of queries.
struct Turn {
  __device__ Turn(const Band& band, const Job& job, int tile) {
    const int first = tile * tile_queries;
    const Range key_tiles = tiles_of<tile_keys>(band.keys_of_any({first, first + tile_queries}));
    number = job.key_tile - key_tiles.begin;
    is_last = job.key_tile == key_tiles.end - 1;
  }
  __device__ bool is_alone() const { return number == 0 && is_last; }

  int number;
  bool is_last;
};

__device__ void sum_dq(const Backward<Element>& problem, Rings rings, int warp) {
  const float scale = problem.scale.value();
  uint32_t fetch_parities = 0;  // A bit for each courier.
  rings.for_each_job([&](const Job& job) {
    if (!job.has_steps()) return;
    const KeyTile& keys = rings.keys.acquire();
    job.for_each_step([&](int tile, int head) {
      const Turn turn(problem.band, job, tile);
      const ScoreTile& gradients = rings.score_gradients.acquire();
#pragma unroll 1
      for (int piece = 0; piece < tile_strips * strip_pieces; ++piece) {
        const int row = piece / strip_pieces * strip_rows,
                  column = piece % strip_pieces * piece_columns;
        kit::Fragment<piece_columns> dq;
        kit::wgmma<tile_keys>(dq, kit::columns_of(gradients, row), kit::columns_of(keys, column),
                              false);
        kit::wait_for(dq);
        if (piece == tile_strips * strip_pieces - 1) rings.score_gradients.release();
        if (!turn.is_last) {
          rings.pieces.reserve().put(dq);
          kit::fence_for_async_readers();
          rings.pieces.publish();
          continue;
        }
        if (!turn.is_alone()) {
          const uint32_t courier = rings.pieces.index();
          rings.shared.fetched[courier].wait(fetch_parities >> courier & 1);
          fetch_parities ^= 1 << courier;
          rings.pieces.reserve().merge_into(dq, [](float& own, float earlier) { own += earlier; });
          rings.pieces.publish();
        }
        dq *= kit::filled<2>(scale);
        if (kit::has_non_finite(dq)) problem.status->is_spoiled = 1;
        const int query = tile * tile_queries + row + 16 * warp;
        kit::store_rows(problem.dq.at(job.batch, head, query) + column, problem.dq.row_stride,
                        kit::as_operand<Element>(dq), problem.band.q_len - query,
                        problem.scale.head_dim - column);
      }
    });
    rings.keys.release();
  });
}

// Returns once `number` key tiles have had their turn, and TMA will see what they added.
__device__ void wait_for_turn(const int* turn, int number) {
  for (int taken = -1; taken != number;) {
    asm volatile("ld.acquire.gpu.global.b32 %0, [%1];" : "=r"(taken) : "l"(turn) : "memory");
  }
  asm volatile("fence.proxy.async.global;" ::: "memory");
}

__device__ void end_turn(int* turn, int number) {
  asm volatile("st.release.gpu.global.b32 [%0], %1;" ::"l"(turn), "r"(number + 1) : "memory");
}

// A turn takes several trips to L2, so each stage of the ring of pieces has a courier of its own.
__device__ void carry_pieces(const Arguments& arguments, Shared& shared, int courier) {
  const Backward<Element>& problem = arguments.problem;
  Piece& stage = shared.pieces[courier];
  uint32_t parity = 0, job_number = 0;
  int piece = courier;
  for (;; ++job_number) {
    shared.job_barriers.full[job_number % job_stages].wait(job_number / job_stages % 2);
    const Job& job = shared.jobs[job_number % job_stages];
    if (!job.exists()) return;
    job.for_each_step([&](int tile, int head) {
      const Turn turn(problem.band, job, tile);
      if (turn.is_alone()) return;
      for (; piece < tile_strips * strip_pieces; piece += couriers, parity ^= 1) {
        const int64_t index =
            problem.strip_of(job.batch, head, tile * tile_queries) * strip_pieces + piece;
        if (turn.number > 0) wait_for_turn(problem.turns + index, turn.number);
        if (turn.is_last) {
          shared.fetched[courier].arrive_expecting(sizeof stage);
          kit::load_bulk(stage, arguments.sums + index, shared.fetched[courier]);
        }
        shared.piece_barriers.full[courier].wait(parity);
        if (!turn.is_last) {
          if (turn.number == 0) {
            kit::store_bulk(arguments.sums + index, stage);
          } else {
            kit::add_bulk(arguments.sums + index, stage);
          }
          kit::wait_for_bulk_writes();
        }
        shared.piece_barriers.empty[courier].arrive();
        if (!turn.is_last) end_turn(problem.turns + index, turn.number);
      }
      piece -= tile_strips * strip_pieces;
    });
    shared.job_barriers.empty[job_number % job_stages].arrive();
  }
}

__device__ void initialize(Shared& shared) {
  constexpr int key_warps = shares_keys ? 4 : 8;  // That compute S, or dS.
  shared.key_barriers.initialize(key_warps + 4);
  shared.value_barriers.initialize(key_warps);
  shared.query_barriers.initialize(8);
  shared.gradient_barriers.initialize(8);
  shared.score_barriers.initialize(4, key_warps);
  shared.piece_barriers.initialize(1, 4);
  shared.weight_barriers.initialize(4, 4);
  shared.job_barriers.initialize(12 + couriers);
  for (kit::Barrier& barrier : shared.fetched) barrier.initialize(1);
}

}  // namespace
}  // namespace attention

__global__ __launch_bounds__(512, 1) void KERNEL(KERNEL_PARAMETERS) {
  using namespace attention;
  const Arguments arguments = KERNEL_ARGUMENTS;
  Shared& shared = kit::shared_memory<Shared>();
  const int warp = kit::warp_index();
  if (threadIdx.x == 0) initialize(shared);
  kit::publish_barriers();
  kit::wait_for_previous_kernel();

  if (warp < 8) {
    kit::grow_to_registers<KEY_REGISTERS>();
#if KEYS == 64
    if (warp < 4) {
      sum_dv(arguments.problem, Rings(shared), warp);
    } else {
      sum_dk(arguments.problem, Rings(shared), warp - 4);
    }
#else
    sum_dk_and_dv(arguments.problem, Rings(shared), warp);
#endif
  } else if (warp < 12) {
    kit::shrink_to_registers<512 - 2 * KEY_REGISTERS - LOADER_REGISTERS>();
    sum_dq(arguments.problem, Rings(shared), warp - 8);
  } else {
    kit::shrink_to_registers<LOADER_REGISTERS>();
    if (warp == 12) {
      if (kit::elect_one()) load(arguments, Rings(shared));
    } else if (warp - 13 < couriers) {
      if (kit::elect_one()) carry_pieces(arguments, shared, warp - 13);
    }
  }
}
