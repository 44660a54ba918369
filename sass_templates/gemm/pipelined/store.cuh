// A store behind a bounds check.
#pragma once

#include "common/packet.cuh"

namespace pipelined {

// One predicated instruction of 16 bytes. Behind a bounds check, nvcc 13.0 cuts kit::store() into
// words.
template <class T>
__device__ void store_if(bool is_inside, T* to, const kit::Packet<T>& packet) {
  const auto words = kit::bit_cast<uint4>(packet);
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %0, 0; @p st.global.v4.b32 [%1], {%2, %3, %4, %5}; }" ::"r"(
          uint32_t{is_inside}),
      "l"(__cvta_generic_to_global(to)), "r"(words.x), "r"(words.y), "r"(words.z), "r"(words.w));
}

}  // namespace pipelined
