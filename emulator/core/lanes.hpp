// Values and masks that span the 32 lanes of a warp.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

// Compiles a function for several vector extensions; the loader picks the best that the CPU has.
// It picks before ThreadSanitizer has started, which instrumented code does not survive.
#if !defined(__x86_64__) || defined(__SANITIZE_THREAD__)
#define WW_VECTORIZED
#elif !defined(__clang__)
#define WW_VECTORIZED [[gnu::target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")]]
#else
#define WW_VECTORIZED [[gnu::target_clones("avx512f", "fma", "default")]]
#endif

namespace warpwright::emulator {

inline constexpr int warp_size = 32;
inline constexpr int warps_per_warpgroup = 4;

using LaneMask = uint32_t;
inline constexpr LaneMask all_lanes = ~0U;

using Lanes = std::array<uint32_t, warp_size>;
using WideLanes = std::array<uint64_t, warp_size>;

constexpr bool has_lane(LaneMask mask, int lane) { return (mask >> lane & 1) != 0; }
constexpr LaneMask lane_bit(int lane) { return LaneMask{1} << lane; }
constexpr int first_lane(LaneMask mask) { return std::countr_zero(mask); }

// For `for (int lane : LanesOf(mask))`.
class LanesOf {
 public:
  explicit constexpr LanesOf(LaneMask mask) : rest_(mask) {}
  constexpr LanesOf begin() const { return *this; }
  constexpr LanesOf end() const { return LanesOf(0); }
  constexpr int operator*() const { return first_lane(rest_); }
  constexpr void operator++() { rest_ &= rest_ - 1; }
  constexpr bool operator==(const LanesOf&) const = default;

 private:
  LaneMask rest_;
};

inline Lanes broadcast(uint32_t value) {
  Lanes lanes;
  lanes.fill(value);
  return lanes;
}

// The function's result in each lane, given that lane of each input.
template <typename Result = Lanes, typename Function, typename... Inputs>
Result each_lane(Function function, const Inputs&... inputs) {
  Result result;
  for (int lane = 0; lane < warp_size; ++lane) result[lane] = function(inputs[lane]...);
  return result;
}

template <typename Test, typename... Inputs>
LaneMask lanes_where(Test test, const Inputs&... inputs) {
  LaneMask mask = 0;
  for (int lane = 0; lane < warp_size; ++lane) {
    mask |= static_cast<LaneMask>(test(inputs[lane]...)) << lane;
  }
  return mask;
}

// 1 in the lanes of the mask and 0 in the others.
inline Lanes ones_in(LaneMask mask) {
  Lanes lanes;
  for (int lane = 0; lane < warp_size; ++lane) lanes[lane] = mask >> lane & 1;
  return lanes;
}

constexpr LaneMask blend(LaneMask mask, LaneMask inside, LaneMask outside) {
  return (inside & mask) | (outside & ~mask);
}

inline float as_float(uint32_t bits) { return std::bit_cast<float>(bits); }
inline double as_double(uint64_t bits) { return std::bit_cast<double>(bits); }
inline uint32_t bits_of(float value) { return std::bit_cast<uint32_t>(value); }
inline uint64_t bits_of(double value) { return std::bit_cast<uint64_t>(value); }

}  // namespace warpwright::emulator
