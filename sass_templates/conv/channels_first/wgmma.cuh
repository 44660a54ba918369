// wgmma for one turn, half a step, with A in registers. The kit has no tf32.
#pragma once

#include "common/wgmma.cuh"

namespace channels_first {

// A lane's share of 16 rows by 64 bytes, which is two instructions' worth.
using Words = kit::Operand<kit::f16, 32>;

#define WGMMA_TF32(n, a0, a1, a2, a3, b)                                                   \
  __device__ inline void add_tf32(kit::Fragment<n>& d, const uint32_t* a, uint64_t tile) { \
    asm volatile("wgmma.mma_async.sync.aligned.m64n" #n "k8.f32.tf32.tf32 {" KIT_NAMES_##n \
                 "}, {%" #a0 ", %" #a1 ", %" #a2 ", %" #a3 "}, %" #b ", 1, 1, 1;"          \
                 : KIT_VALUES_##n(d)                                                       \
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "l"(tile));                 \
  }

WGMMA_TF32(16, 8, 9, 10, 11, 12)
WGMMA_TF32(32, 16, 17, 18, 19, 20)
WGMMA_TF32(64, 32, 33, 34, 35, 36)
WGMMA_TF32(96, 48, 49, 50, 51, 52)
WGMMA_TF32(128, 64, 65, 66, 67, 68)
WGMMA_TF32(160, 80, 81, 82, 83, 84)
WGMMA_TF32(192, 96, 97, 98, 99, 100)
WGMMA_TF32(256, 128, 129, 130, 131, 132)

#undef WGMMA_TF32

// Starts sums += a b in the type T, over half `turn` of the terms of b.
template <class T, int Columns, class Tile>
__device__ void start_turn(kit::Fragment<Columns>& sums, Words& a, Tile b, int turn) {
  kit::pin(a);
  kit::detail::issue_group<64>(sums, [&](int slice) {
    const uint64_t tile = b.descriptor(2 * turn + slice);
    if constexpr (sizeof(T) == 4) {
      add_tf32(sums, a.words + 4 * slice, tile);
    } else {
      kit::detail::wgmma_step<T, false>(sums, a.words + 4 * slice, tile, true);
    }
  });
}

}  // namespace channels_first
