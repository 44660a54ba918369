// dQ, dK and dV in five products, up to a head size of 128: a persistent, warp-specialised kernel.
//
//   warpgroups 0 and 1   S = K Q', dP = V dO', dV += P dO and dK += dS Q, each for 64 keys
//   warpgroup 2          dQ = dS' K for all 128, in pieces of 64 queries by up to 96 columns
//   warpgroup 3          one thread takes tickets and loads; a few others, the couriers, carry the
//                        pieces to their f32 sums in global memory
//
// Key tiles take turns at a piece's sum, so results repeat. The first stores instead of adding, and
// the last fetches the sum and writes dq. The warpgroups meet only in rings, and so drift apart
// until the tensor cores work for one while another takes exponentials.
#include "attention/hopper_backward/key_jobs.cuh"
#include "common/dependent.cuh"

namespace attention {
namespace {

constexpr int piece_columns = PIECE_COLUMNS, strip_pieces = depth / piece_columns;
constexpr int couriers = COURIERS;

using ScoreTile = kit::SharedTile<Element, tile_keys, tile_queries>;
using Piece = Parcel<piece_columns>;

struct Shared {
  InputTiles tiles;
  ScoreTile score_gradients[SCORE_STAGES];
  Piece pieces[couriers];
  InputControls controls;
  kit::RingBarriers<SCORE_STAGES> score_barriers;
  kit::RingBarriers<couriers> piece_barriers;
  kit::Barrier fetched[couriers];
};
static_assert(sizeof(Shared) <= SHARED_BYTES);

struct Arguments {
  KeyArguments keys;
  Piece* sums;
};

// A warpgroup's keys or values as a first operand. Registers spare shared memory's bandwidth.
__device__ auto operand_of(KeyTile& tile, int warp) {
  if constexpr (depth <= 64) {
    return kit::load_operand(tile, 16 * warp);
  } else {
    return kit::rows_of(tile, warp / 4 * strip_rows);
  }
}

__device__ void sum_dk_and_dv(const Backward<Element>& problem, Shared& shared, int warp) {
  // ptxas keeps accumulators out of the first 24 registers. At a depth of 128, dP must therefore
  // take the place of S, and P takes all the registers that are left.
  constexpr bool has_room = depth < 128;
  Inputs inputs(shared.tiles, shared.controls);
  kit::Ring score_gradients(shared.score_gradients, shared.score_barriers);
  const float scale = problem.scale.value();
  inputs.for_each_job([&](const Job& job) {
    const KeyRows rows(problem, job, 16 * warp);
    kit::Fragment<depth> dk{}, dv{};
    if (job.has_steps()) {
      auto keys = operand_of(inputs.keys.acquire(), warp);
      auto values = operand_of(inputs.values.acquire(), warp);
      job.for_each_step([&](int tile, int) {
        const QueryTile& queries = inputs.queries.acquire();
        const LaneNumbers offsets(inputs.offsets());
        Scores weights, gradients;
        kit::wgmma<depth>(weights, keys, kit::rows_of(queries), false);
        const QueryTile& o_gradients = inputs.o_gradients.acquire();
        if (has_room) kit::wgmma<depth>(gradients, values, kit::rows_of(o_gradients), false);
        kit::wait_for<has_room>(weights);
        rows.to_exponents(weights, offsets, scale, tile);
        if (!has_room) kit::wgmma<depth>(gradients, values, kit::rows_of(o_gradients), false);
        LaneNumbers deltas;
        if (has_room) deltas = LaneNumbers(inputs.deltas());
        exponentiate(weights);
        // This wait's loop keeps ptxas from hoisting the next one above the exponentials.
        ScoreTile& stage = score_gradients.reserve();
        kit::wait_for(gradients);
        if (!has_room) deltas = LaneNumbers(inputs.deltas());
        deltas.for_each(gradients, [](float& gradient, float delta) { gradient -= delta; });
        for (int i = 0; i < Scores::size; ++i) gradients[i] *= weights[i];

        auto p = kit::as_operand<Element>(weights), ds = kit::as_operand<Element>(gradients);
        kit::wgmma<tile_queries>(dv, p, kit::columns_of(o_gradients), true);
        kit::store_operand(stage, 16 * warp, ds);
        kit::wgmma<tile_queries>(dk, ds, kit::columns_of(queries), true);
        kit::fence_for_async_readers();
        score_gradients.publish();
        kit::wait_for<1>(dv);
        inputs.o_gradients.release();
        kit::wait_for(dk);
        inputs.queries.release();
      });
      inputs.values.release();
      inputs.keys.release();
    }
    rows.store(dv, true, 1);
    rows.store(dk, false, scale);
  });
}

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

__device__ void sum_dq(const Backward<Element>& problem, Shared& shared, int warp) {
  Inputs inputs(shared.tiles, shared.controls);
  kit::Ring score_gradients(shared.score_gradients, shared.score_barriers);
  kit::Ring pieces(shared.pieces, shared.piece_barriers);
  const float scale = problem.scale.value();
  uint32_t fetch_parities = 0;  // A bit for each courier.
  inputs.for_each_job([&](const Job& job) {
    if (!job.has_steps()) return;
    const KeyTile& keys = inputs.keys.acquire();
    job.for_each_step([&](int tile, int head) {
      const Turn turn(problem.band, job, tile);
      const ScoreTile& gradients = score_gradients.acquire();
#pragma unroll 1
      for (int piece = 0; piece < strip_pieces; ++piece) {
        const int column = piece * piece_columns;
        kit::Fragment<piece_columns> dq;
        kit::wgmma<tile_keys>(dq, kit::columns_of(gradients), kit::columns_of(keys, column), false);
        kit::wait_for(dq);
        if (piece == strip_pieces - 1) score_gradients.release();
        if (!turn.is_last) {
          pieces.reserve().put(dq);
          kit::fence_for_async_readers();
          pieces.publish();
          continue;
        }
        if (!turn.is_alone()) {
          const uint32_t courier = pieces.index();
          shared.fetched[courier].wait(fetch_parities >> courier & 1);
          fetch_parities ^= 1 << courier;
          pieces.reserve().merge_into(dq, [](float& own, float earlier) { own += earlier; });
          kit::fence_for_async_readers();
          pieces.publish();
        }
        problem.store_dq(dq, scale, job.batch, head, tile * tile_queries + 16 * warp, column);
      }
    });
    inputs.keys.release();
  });
}

// Returns once `number` key tiles have had their turn, and TMA will see what they added.
__device__ void wait_for_turn(const int* turn, int number) {
  for (int taken = -1; taken != number;) {
    asm volatile("ld.acquire.gpu.global.b32 %0, [%1];" : "=r"(taken) : "l"(turn) : "memory");
  }
  asm volatile("fence.proxy.async.global;" ::: "memory");
}

// The wait for TMA's writes is not enough: on an H200, a relaxed store overtook them.
__device__ void end_turn(int* turn, int number) {
  asm volatile("fence.proxy.async.global;" ::: "memory");
  asm volatile("st.release.gpu.global.b32 [%0], %1;" ::"l"(turn), "r"(number + 1) : "memory");
}

// A turn takes several trips to L2, so each stage of the ring of pieces has a courier of its own.
__device__ void carry_pieces(const Arguments& arguments, Shared& shared, int courier) {
  const Backward<Element>& problem = arguments.keys.problem;
  Piece& stage = shared.pieces[courier];
  uint32_t parity = 0, job_number = 0;
  int piece = courier;
  for (;; ++job_number) {
    shared.controls.job_barriers.full[job_number % job_stages].wait(job_number / job_stages % 2);
    const Job& job = shared.controls.jobs[job_number % job_stages];
    if (!job.exists()) return;
    job.for_each_step([&](int tile, int head) {
      const Turn turn(problem.band, job, tile);
      if (turn.is_alone()) return;
      for (; piece < strip_pieces; piece += couriers, parity ^= 1) {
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
      piece -= strip_pieces;
    });
    shared.controls.job_barriers.empty[job_number % job_stages].arrive();
  }
}

}  // namespace
}  // namespace attention

__global__ __launch_bounds__(512, 1) void KERNEL(KERNEL_PARAMETERS) {
  using namespace attention;
  const Arguments arguments = KERNEL_ARGUMENTS;
  Shared& shared = kit::shared_memory<Shared>();
  const int warp = kit::warp_index();
  if (threadIdx.x == 0) {
    shared.controls.initialize(12, 8, 12 + couriers);
    shared.score_barriers.initialize(4, 8);
    shared.piece_barriers.initialize(1, 4);
    for (kit::Barrier& barrier : shared.fetched) barrier.initialize(1);
  }
  kit::publish_barriers();
  kit::wait_for_previous_kernel();

  constexpr int key_registers = depth == 96 ? 200 : 208, loader_registers = 32;
  if (warp < 8) {
    kit::grow_to_registers<key_registers>();
    sum_dk_and_dv(arguments.keys.problem, shared, warp);
  } else if (warp < 12) {
    kit::shrink_to_registers<512 - 2 * key_registers - loader_registers>();
    sum_dq(arguments.keys.problem, shared, warp - 8);
  } else {
    kit::shrink_to_registers<loader_registers>();
    if (warp == 12) {
      if (kit::elect_one()) load(arguments.keys, {shared.tiles, shared.controls});
    } else if (warp - 13 < couriers) {
      if (kit::elect_one()) carry_pieces(arguments, shared, warp - 13);
    }
  }
}
