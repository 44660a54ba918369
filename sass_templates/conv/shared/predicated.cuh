// Accesses of global memory under a predicate, to packets of 2 to 16 bytes.
//
// Given an `if`, the compiler moves the address's arithmetic under it, access by access. It also
// splits a store into words, where that lets the branches for several types share code.
#pragma once

#include "common/packet.cuh"

namespace conv {

#define CONV_IF(access) "{ .reg .pred p; setp.ne.u32 p, %0, 0; @p " access "; }"

// Zeros, unless it `is_wanted`. No thread of the kernel may write there.
template <int N, class T>
__device__ kit::Packet<T, N> load_if(const T* from, uint32_t is_wanted) {
  kit::detail::Unit<N * sizeof(T)> u{};
  if constexpr (sizeof u == 2) {
    asm(CONV_IF("ld.global.nc.b16 %1, [%2]") : "+r"(is_wanted), "+h"(u) : "l"(from));
  } else if constexpr (sizeof u == 4) {
    asm(CONV_IF("ld.global.nc.b32 %1, [%2]") : "+r"(is_wanted), "+r"(u) : "l"(from));
  } else if constexpr (sizeof u == 8) {
    asm(CONV_IF("ld.global.nc.v2.b32 {%1, %2}, [%3]")
        : "+r"(is_wanted), "+r"(u.x), "+r"(u.y)
        : "l"(from));
  } else {
    asm(CONV_IF("ld.global.nc.v4.b32 {%1, %2, %3, %4}, [%5]")
        : "+r"(is_wanted), "+r"(u.x), "+r"(u.y), "+r"(u.z), "+r"(u.w)
        : "l"(from));
  }
  return kit::bit_cast<kit::Packet<T, N>>(u);
}

template <int N, class T>
__device__ void store_if(T* to, const kit::Packet<T, N>& packet, uint32_t is_wanted) {
  const auto u = kit::bit_cast<kit::detail::Unit<sizeof packet>>(packet);
  if constexpr (sizeof u == 2) {
    asm volatile(CONV_IF("st.global.b16 [%1], %2")::"r"(is_wanted), "l"(to), "h"(u));
  } else if constexpr (sizeof u == 4) {
    asm volatile(CONV_IF("st.global.b32 [%1], %2")::"r"(is_wanted), "l"(to), "r"(u));
  } else if constexpr (sizeof u == 8) {
    asm volatile(CONV_IF("st.global.v2.b32 [%1], {%2, %3}")::"r"(is_wanted), "l"(to), "r"(u.x),
                 "r"(u.y));
  } else {
    asm volatile(CONV_IF("st.global.v4.b32 [%1], {%2, %3, %4, %5}")::"r"(is_wanted), "l"(to),
                 "r"(u.x), "r"(u.y), "r"(u.z), "r"(u.w));
  }
}

#undef CONV_IF

}  // namespace conv
