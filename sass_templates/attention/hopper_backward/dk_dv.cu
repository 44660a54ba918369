// dK and dV for head sizes above 128, where one of them fills a warpgroup's registers.
//
//   warpgroup 0   S = K Q' and dV += P dO for the job's 64 keys. It hands P over in f32
//   warpgroup 1   dP = V dO' and dK += dS Q for the same keys
//   warpgroup 2   one thread takes tickets and loads
//
// dq.cu works out S and dP again. Adding to dQ from so few keys would be bound by L2.
#include "attention/hopper_backward/key_jobs.cuh"
#include "common/dependent.cuh"

namespace attention {
namespace {

struct Shared {
  InputTiles tiles;
  Parcel<tile_queries> weights[2];
  InputControls controls;
  kit::RingBarriers<2> weight_barriers;
};
static_assert(sizeof(Shared) <= SHARED_BYTES);

__device__ void sum_dv(const Backward<Element>& problem, Shared& shared, int warp) {
  Inputs inputs(shared.tiles, shared.controls);
  kit::Ring handed_over(shared.weights, shared.weight_barriers);
  const float scale = problem.scale.value();
  inputs.for_each_job([&](const Job& job) {
    const KeyRows rows(problem, job, 16 * warp);
    kit::Fragment<depth> dv{};
    if (job.has_steps()) {
      const auto keys = kit::rows_of(inputs.keys.acquire());
      job.for_each_step([&](int tile, int) {
        const QueryTile& queries = inputs.queries.acquire();
        const LaneNumbers offsets(inputs.offsets());
        Scores weights;
        kit::wgmma<depth>(weights, keys, kit::rows_of(queries), false);
        kit::fence_for_async_readers();
        kit::wait_for(weights);
        inputs.queries.release();
        rows.to_exponents(weights, offsets, scale, tile);
        exponentiate(weights);
        handed_over.reserve().put(weights);
        handed_over.publish();
        auto p = kit::as_operand<Element>(weights);
        kit::wgmma<tile_queries>(dv, p, kit::columns_of(inputs.o_gradients.acquire()), true);
        kit::wait_for(dv);
        inputs.o_gradients.release();
      });
      inputs.keys.release();
    }
    rows.store(dv, true, 1);
  });
}

__device__ void sum_dk(const Backward<Element>& problem, Shared& shared, int warp) {
  Inputs inputs(shared.tiles, shared.controls);
  kit::Ring handed_over(shared.weights, shared.weight_barriers);
  inputs.for_each_job([&](const Job& job) {
    kit::Fragment<depth> dk{};
    if (job.has_steps()) {
      const auto values = kit::rows_of(inputs.values.acquire());
      job.for_each_step([&](int, int) {
        const QueryTile& o_gradients = inputs.o_gradients.acquire();
        const LaneNumbers deltas(inputs.deltas());
        Scores gradients;
        kit::wgmma<depth>(gradients, values, kit::rows_of(o_gradients), false);
        kit::fence_for_async_readers();
        kit::wait_for(gradients);
        inputs.o_gradients.release();
        deltas.for_each(gradients, [](float& gradient, float delta) { gradient -= delta; });
        handed_over.acquire().merge_into(gradients,
                                         [](float& gradient, float weight) { gradient *= weight; });
        handed_over.release();
        auto ds = kit::as_operand<Element>(gradients);
        kit::wgmma<tile_queries>(dk, ds, kit::columns_of(inputs.queries.acquire()), true);
        kit::wait_for(dk);
        inputs.queries.release();
      });
      inputs.values.release();
    }
    KeyRows(problem, job, 16 * warp).store(dk, false, problem.scale.value());
  });
}

}  // namespace
}  // namespace attention

__global__ __launch_bounds__(384, 1) void KERNEL(KERNEL_PARAMETERS) {
  using namespace attention;
  const KeyArguments arguments = KERNEL_ARGUMENTS;
  Shared& shared = kit::shared_memory<Shared>();
  const int warp = kit::warp_index();
  if (threadIdx.x == 0) {
    shared.controls.initialize(4, 4, 8);
    shared.weight_barriers.initialize(4, 4);
  }
  kit::publish_barriers();
  kit::wait_for_previous_kernel();

  if (warp < 8) {
    kit::grow_to_registers<232>();
    if (warp < 4) {
      sum_dv(arguments.problem, shared, warp);
    } else {
      sum_dk(arguments.problem, shared, warp - 4);
    }
  } else {
    kit::shrink_to_registers<40>();
    if (warp == 8 && kit::elect_one()) load(arguments, {shared.tiles, shared.controls});
  }
}
