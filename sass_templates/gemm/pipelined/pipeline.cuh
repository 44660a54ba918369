// The ring of stages of gemm_wgmma_lean and gemm_wgmma_pingpong, with its loads and its products.
//
// The number of stages, their size, the layouts and the multicast are launch arguments, which
// pipeline.py computes. Nothing here divides. Blocks that share a factor take turns to load a step
// of it for all, so a stage is free once the consumers of all of them have released it.
#pragma once

#include "gemm/pipelined/factor.cuh"
#include "products/loops/by_blocks.cuh"
#include "products/loops/from_shared.cuh"

namespace pipelined {

constexpr int most_stages = 16;
using Barriers = kit::RingBarriers<most_stages>;

// Which factor the blocks that share their loads have in common.
enum Sharing : uint32_t { shares_none, shares_first, shares_second };

// Where a tile starts: its first row of each factor, and its matrix.
struct Corner {
  int first, second, matrix;
};

// The first factor gives wgmma its 64 rows, and the second its `Width` columns.
template <class Element, int Width>
struct Pipeline {
  using First = Factor<Element, 128>;
  using Second = Factor<Element, Width>;

  // The block's first eight warps call it, and then all call kit::publish_barriers(). `readers` are
  // the warps that multiply each stage. mbarrier.init is a uniform instruction, so lanes with a
  // barrier each would run one after another, with a fence between them.
  __device__ void initialize(Barriers& barriers, int warp, int readers) const {
    if (warp >= 8 || !kit::elect_one()) return;
    if (warp == 0) {
      first_map->prefetch();
      second_map->prefetch();
    }
#pragma unroll
    for (int stage = 0; stage < most_stages; stage += 8) {
      barriers.full[stage + warp].initialize(1);
      barriers.empty[stage + warp].initialize(readers * sharers);
    }
  }

  // Calls use(sharing) with a constant, so that a loop of loads need not branch on it.
  template <class Use>
  __device__ void with_sharing(Use use) const {
    if (sharing == shares_none) return use(std::integral_constant<Sharing, shares_none>());
    if (sharing == shares_first) return use(std::integral_constant<Sharing, shares_first>());
    use(std::integral_constant<Sharing, shares_second>());
  }

  // The maps come first, so that the other arguments share a few lines of the constant cache.
  const kit::TensorMap *first_map, *second_map;
  First first;
  Second second;
  uint32_t stages, stage_bytes, second_offset, loaded_bytes;
  uint32_t sharing, sharers;  // The second is a power of two. They have neighbouring ranks.
};

// One thread's place in a pipeline's ring.
template <class Element, int Width>
class Cursor {
 public:
  using Sums = kit::Fragment<Width>;

  __device__ Cursor(const Pipeline<Element, Width>& pipeline, Barriers& barriers,
                    unsigned char* ring, uint32_t first_stage = 0)
      : pipeline_(pipeline), barriers_(barriers), ring_(ring), index_(first_stage) {}

  // Moves on by at most a whole ring. Returns the index of the stage that it leaves.
  __device__ uint32_t advance(uint32_t count = 1) {
    const uint32_t left = index_;
    index_ += count;
    if (index_ < pipeline_.stages) return left;
    index_ -= pipeline_.stages;
    parity_ ^= 1;
    return left;
  }

  // Passes over stages that others read.
  __device__ void skip(uint32_t laps, uint32_t count) {
    parity_ ^= laps % 2;
    advance(count);
  }

  // Also how a loader keeps its block alive until other blocks' last releases have come.
  __device__ void wait_until_empty() const { barriers_.empty[index_].wait(parity_ ^ 1); }

  // One thread fills the current stage.
  template <Sharing Shared>
  __device__ void load(Corner corner, int step, std::integral_constant<Sharing, Shared>) const {
    const Pipeline<Element, Width>& p = pipeline_;
    wait_until_empty();
    barriers_.full[index_].arrive_expecting(p.loaded_bytes);
    p.first.for_each_box(corner.first, step, corner.matrix,
                         copier<Shared == shares_first>(p.first_map, stage(), step));
    p.second.for_each_box(corner.second, step, corner.matrix,
                          copier<Shared == shares_second>(p.second_map, second_stage(), step));
  }

  // The shared addresses of a stage's two factors.
  struct Stage {
    uint32_t first, second;
  };

  __device__ Stage acquire() const {
    const Stage addresses{kit::shared_address(stage()), kit::shared_address(second_stage())};
    barriers_.full[index_].wait(parity_);
    return addresses;
  }

  __device__ void release(uint32_t index, bool is_due = true) const {
    const uint32_t lane = kit::lane_index();
    if (is_due && lane < pipeline_.sharers)
      barriers_.empty[index].arrive_at(kit::cluster_rank() ^ lane);
  }

  // A warpgroup multiplies `steps` stages, at least one. sums[i] gets the 64 rows of the first
  // factor from first_row + 64 i on. It calls meanwhile(step) once it has started that step.
  template <int Count, class Meanwhile>
  __device__ __forceinline__ void multiply(Sums (&sums)[Count], int first_row, int steps,
                                           Meanwhile meanwhile) {
    if constexpr (sizeof(Element) == 1) {
      multiply_by_blocks(sums, first_row, steps, meanwhile);
    } else if (pipeline_.first.is_k_major) {
      pipeline_.second.is_k_major ? multiply<true, true>(sums, first_row, steps, meanwhile)
                                  : multiply<true, false>(sums, first_row, steps, meanwhile);
    } else {
      pipeline_.second.is_k_major ? multiply<false, true>(sums, first_row, steps, meanwhile)
                                  : multiply<false, false>(sums, first_row, steps, meanwhile);
    }
    // Without this, the compiler merges the loops' sums once as floats and once more as bits.
#pragma unroll
    for (int i = 0; i < Count; ++i) kit::pin(sums[i]);
  }

 private:
  using First = Pipeline<Element, Width>::First;
  using Second = Pipeline<Element, Width>::Second;

  __device__ unsigned char* stage() const { return ring_ + index_ * pipeline_.stage_bytes; }
  __device__ unsigned char* second_stage() const { return stage() + pipeline_.second_offset; }

  template <bool IsShared>
  __device__ auto copier(const kit::TensorMap* map, unsigned char* to, int step) const {
    return [=, this](uint32_t offset, int3 at) {
      if constexpr (IsShared) {
        const uint32_t last = pipeline_.sharers - 1, rank = kit::cluster_rank();
        const uint16_t ranks = ((2 << last) - 1) << (rank & ~last);
        if (((step ^ rank) & last) != 0) return;
        kit::multicast_box(to + offset, map, at, barriers_.full[index_], ranks);
      } else {
        kit::load_box(to + offset, map, at, barriers_.full[index_]);
      }
    };
  }

  // Starts a stage's products as one group.
  template <bool FirstIsKMajor, bool SecondIsKMajor, int Count>
  __device__ __forceinline__ static void start(Sums* sums, Stage stage, int first_row,
                                               bool accumulate) {
    const uint32_t first = stage.first + first_row * step_bytes;
#pragma unroll
    for (int i = 1; i < Count; ++i) kit::pin(sums[i]);
    kit::detail::issue_group<step_bytes>(sums[0], [&](int slice) {
#pragma unroll
      for (int i = 0; i < Count; ++i) {
        kit::detail::wgmma_step<Element, !FirstIsKMajor, !SecondIsKMajor>(
            sums[i],
            First::template descriptor<FirstIsKMajor>(first, slice) + i * 64 * step_bytes / 16,
            Second::template descriptor<SecondIsKMajor>(stage.second, slice),
            accumulate || slice > 0);
      }
    });
  }

  template <bool FirstIsKMajor, bool SecondIsKMajor, int Count, class Meanwhile>
  __device__ __forceinline__ void multiply(Sums (&sums)[Count], int first_row, int steps,
                                           Meanwhile meanwhile) {
    const auto start_stage = [&](Stage stage, bool accumulate) {
      start<FirstIsKMajor, SecondIsKMajor, Count>(sums, stage, first_row, accumulate);
    };
    loops::multiply_from_shared<loops::inside_loop>(sums, *this, steps, start_stage, meanwhile);
  }

  template <class Meanwhile>
  __device__ __forceinline__ void multiply_by_blocks(Sums (&sums)[1], int first_row, int steps,
                                                     Meanwhile meanwhile) {
    const auto start_block = [&](Sums& block, Stage stage, int) {
      start<true, true, 1>(&block, stage, first_row, false);
      return [](float sum, float term, int) { return sum + term; };
    };
    sums[0] = {};
    loops::multiply_by_blocks<1>(sums, *this, steps, start_block, meanwhile);
  }

  const Pipeline<Element, Width>& pipeline_;
  Barriers& barriers_;
  unsigned char* const ring_;
  uint32_t index_, parity_ = 0;
};

}  // namespace pipelined
