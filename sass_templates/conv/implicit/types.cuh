// Element types that are chosen at launch.
#pragma once

#include <type_traits>

#include "common/elements.cuh"

namespace implicit {

// Calls visit() with a value of whichever of the Types has the number `type`.
template <class First, class... Others, class Visit>
__device__ void with_type(uint32_t type, Visit visit) {
  constexpr uint32_t number = std::is_same_v<First, kit::f32>   ? TYPE_F32
                              : std::is_same_v<First, kit::f16> ? TYPE_F16
                                                                : TYPE_BF16;
  if constexpr (sizeof...(Others) == 0) {
    visit(First{});
  } else {
    type == number ? visit(First{}) : with_type<Others...>(type, visit);
  }
}

}  // namespace implicit
