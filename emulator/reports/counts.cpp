#include "emulator/reports/counts.hpp"

#include <algorithm>
#include <atomic>

namespace warpwright::emulator {
namespace {

using Use = Traffic::Use;

constexpr uint32_t banks = 32, bank_bytes = 4;

// The lanes that are the first to touch their unit of memory.
LaneMask first_in_unit(const WideLanes& addresses, LaneMask lanes, uint32_t unit) {
  const int shift = std::countr_zero(unit);
  for (LaneMask rest = lanes; rest != 0; rest &= rest - 1) {
    const int lane = first_lane(rest);
    const auto shares = [&](uint64_t address) { return (address ^ addresses[lane]) >> shift == 0; };
    const LaneMask later = lanes_where(shares, addresses) & rest & ~lane_bit(lane);
    lanes &= ~later;
    rest &= ~later;
  }
  return lanes;
}

// Whether each lane has the address of its partner, unless that is inactive.
bool is_paired(const WideLanes& addresses, LaneMask lanes, int distance) {
  for (const int lane : LanesOf(lanes)) {
    const int partner = lane ^ distance;
    if (has_lane(lanes, partner) && addresses[partner] != addresses[lane]) return false;
  }
  return true;
}

// A wavefront carries 128 bytes, so wide accesses are served a half or a quarter of a warp at a
// time. A load in which neighbours read the same address serves twice as many lanes.
int lanes_per_phase(const Traffic& traffic, LaneMask lanes) {
  const int plain = banks * bank_bytes / std::max(traffic.bytes, bank_bytes);
  const bool doubles =
      traffic.use == Use::load && plain < warp_size &&
      (is_paired(traffic.addresses, lanes, 1) || is_paired(traffic.addresses, lanes, 2));
  return doubles ? 2 * plain : plain;
}

// The busiest bank decides. Lanes share a word's access, unless they update it atomically.
uint32_t wavefronts_of_phase(const Traffic& traffic, LaneMask lanes) {
  const uint32_t unit = std::max(traffic.bytes, bank_bytes);
  if (traffic.use != Use::atomic) lanes = first_in_unit(traffic.addresses, lanes, unit);
  std::array<uint32_t, banks> visits{};
  for (const int lane : LanesOf(lanes)) ++visits[traffic.addresses[lane] / bank_bytes % banks];
  return std::ranges::max(visits);
}

}  // namespace

void Counts::add(Counter counter, uint64_t amount) {
  std::atomic_ref(values[counter]).fetch_add(amount, std::memory_order_relaxed);
}

Counts& Counts::operator+=(const Counts& other) {
  std::ranges::transform(values, other.values, values.begin(), std::plus());
  return *this;
}

void count_shared(Counts& counts, const Traffic& traffic, LaneMask lanes) {
  const int width = lanes_per_phase(traffic, lanes);
  for (int first = 0; first < warp_size; first += width) {
    const LaneMask phase = lanes & all_lanes >> (warp_size - width) << first;
    if (phase == 0) continue;
    const uint32_t wavefronts = wavefronts_of_phase(traffic, phase);
    counts.add(Counts::wavefronts, wavefronts);
    counts.add(Counts::bank_conflicts, wavefronts - 1);
  }
}

void count_global(Counts& counts, const Traffic& traffic, LaneMask lanes) {
  const LaneMask distinct = first_in_unit(traffic.addresses, lanes, traffic.bytes);
  counts.add(Counts::bytes_used, std::popcount(distinct) * traffic.bytes);
  counts.add(Counts::sectors,
             std::popcount(first_in_unit(traffic.addresses, distinct, sector_bytes)));
}

}  // namespace warpwright::emulator
