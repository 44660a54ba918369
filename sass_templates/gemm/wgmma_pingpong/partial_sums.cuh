// How the warps that have the same rows of a shared tile add up their sums.
//
// Each saves its sums in the workspace and counts itself, and the one that comes last adds them up.
// So no block waits for another. The order is always that of k, so results repeat.
#pragma once

#include "common/fragment.cuh"

template <int Width, int Halves>
class PartialSums {
 public:
  using Sums = kit::Fragment<Width>[Halves];
  static constexpr int warps = 8 / Halves;                          // Of a tile.
  static constexpr int quads = Halves * Width / 8, in_flight = 16;  // A lane's accesses.
  static constexpr int warp_quads = 32 * quads;

  // `saved` has room for the sums of `count` warps, and `arrivals` starts at 0.
  __device__ PartialSums(float4* saved, uint32_t* arrivals, uint32_t count)
      : saved_(saved + kit::lane_index()), arrivals_(arrivals), count_(count) {}

  // Returns whether this warp is the last. Its sums are then the totals.
  __device__ __forceinline__ bool gather(Sums& sums, uint32_t own) const {
    static_assert(quads % in_flight == 0);
    // The first addition commutes, so either of its terms may stay in registers.
    const bool stays = own < 2;
    if (!stays || !have_others_arrived()) {
      for_each_quad(sums, [&](float* x, int quad) {
        __stcg(saved_ + own * warp_quads + 32 * quad, {x[0], x[1], x[2], x[3]});
      });
      if (!arrives_last()) return false;
    }
    // Adding to -0 changes no value, not even a zero's sign.
    for (auto& half : sums) half.for_each([&](float& x, int, int) { x = stays ? x : -0.0F; });
#pragma unroll 1
    for (uint32_t other = 0; other < count_; ++other) {
      if (stays && other == own) continue;
      float4 terms[in_flight];
      for_each_quad(sums, [&](float* x, int quad) {
        if (quad % in_flight == 0) {
#pragma unroll
          for (int i = 0; i < in_flight; ++i)
            terms[i] = __ldcg(saved_ + other * warp_quads + 32 * (quad + i));
        }
        const float4 term = terms[quad % in_flight];
        x[0] += term.x, x[1] += term.y, x[2] += term.z, x[3] += term.w;
      });
    }
    return true;
  }

 private:
  template <class Visit>
  __device__ __forceinline__ static void for_each_quad(Sums& sums, Visit visit) {
#pragma unroll
    for (int quad = 0; quad < quads; ++quad)
      visit(&sums[quad / (Width / 8)][quad % (Width / 8) * 4], quad);
  }

  __device__ bool have_others_arrived() const {
    uint32_t arrived;
    asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(arrived) : "l"(arrivals_) : "memory");
    return __all_sync(~0U, arrived == count_ - 1);
  }

  __device__ bool arrives_last() const {
    uint32_t earlier = 0;
    __syncwarp();
    if (kit::lane_index() == 0) {
      asm volatile("atom.acq_rel.gpu.global.add.u32 %0, [%1], 1;"
                   : "=r"(earlier)
                   : "l"(arrivals_)
                   : "memory");
    }
    __syncwarp();
    return __any_sync(~0U, earlier == count_ - 1);
  }

  float4* saved_;
  uint32_t* arrivals_;
  uint32_t count_;  // At least 2.
};
