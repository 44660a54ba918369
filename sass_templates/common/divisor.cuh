// Division by a number that is known only at launch, with a multiplication in its place.
#pragma once

#include <cstdint>

namespace kit {

// A step passes the two members with divisor() of divisor.py. Index is uint32_t or uint64_t.
template <class Index>
struct Divisor {
  struct Division {
    Index quotient;
    uint32_t remainder;
  };

  // The dividend's top bit must be clear. The first estimate is then at most 1 short.
  __device__ Division divide(Index dividend) const {
    const Index estimate = high_half(2 * inverse, dividend);
    const uint32_t rest = uint32_t(dividend) - uint32_t(estimate) * value;
    return rest < value ? Division{estimate, rest} : Division{estimate + 1, rest - value};
  }

  // Divides `index` in place and returns the remainder, which takes a coordinate off a flat index.
  __device__ uint32_t take_from(Index& index) const {
    const Division division = divide(index);
    index = division.quotient;
    return division.remainder;
  }

  uint32_t value;  // From 1 to 2^31 - 1.
  Index inverse;

 private:
  __device__ static uint32_t high_half(uint32_t a, uint32_t b) { return __umulhi(a, b); }
  __device__ static uint64_t high_half(uint64_t a, uint64_t b) { return __umul64hi(a, b); }
};

}  // namespace kit
