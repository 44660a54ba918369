#include "emulator/reports/counts.hpp"

#include <algorithm>
#include <atomic>

namespace warpwright::emulator {
namespace {

using Use = Traffic::Use;

constexpr uint32_t banks = 32, bank_bytes = 4, line_bytes = 128;

// Calls `visit` with each group of lanes whose addresses lie in one aligned unit of memory.
template <typename Visit>
void for_each_unit(const WideLanes& addresses, LaneMask lanes, uint32_t unit, Visit visit) {
  while (lanes != 0) {
    const uint64_t first = addresses[first_lane(lanes)];
    const LaneMask group =
        lanes & lanes_where([&](uint64_t each) { return (each ^ first) < unit; }, addresses);
    visit(group);
    lanes &= ~group;
  }
}

uint32_t count_units(const WideLanes& addresses, LaneMask lanes, uint32_t unit) {
  uint32_t count = 0;
  for_each_unit(addresses, lanes, unit, [&](LaneMask) { ++count; });
  return count;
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
  std::array<uint32_t, banks> visits{};
  for_each_unit(traffic.addresses, lanes, std::max(traffic.bytes, bank_bytes), [&](LaneMask group) {
    visits[traffic.addresses[first_lane(group)] / bank_bytes % banks] +=
        traffic.use == Use::atomic ? std::popcount(group) : 1;
  });
  return std::ranges::max(visits);
}

// A sector is requested again for each further lane that updates one of its words atomically. When
// the lanes span more than four cache lines, a GPU at times makes one more request than this.
uint32_t requests_for_sector(const Traffic& traffic, LaneMask lanes) {
  if (traffic.use != Use::atomic) return 1;
  int most = 0;
  for_each_unit(traffic.addresses, lanes, traffic.bytes,
                [&](LaneMask group) { most = std::max(most, std::popcount(group)); });
  return most;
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
  if (lanes == 0) return;
  uint32_t sectors = 0;
  for_each_unit(traffic.addresses, lanes, sector_bytes,
                [&](LaneMask group) { sectors += requests_for_sector(traffic, group); });
  counts.add(Counts::sectors, sectors);
  counts.add(Counts::bytes_used,
             count_units(traffic.addresses, lanes, traffic.bytes) * traffic.bytes);
}

// Each cache line that is read takes a request, whose sectors are those that it fills in shared
// memory.
void count_bypass(Counts& counts, const Traffic& source, const WideLanes& targets, LaneMask lanes) {
  uint32_t sectors = 0;
  for_each_unit(source.addresses, lanes, line_bytes,
                [&](LaneMask group) { sectors += count_units(targets, group, sector_bytes); });
  counts.add(Counts::sectors, sectors);
  counts.add(Counts::bytes_used, count_units(source.addresses, lanes, source.bytes) * source.bytes);
}

}  // namespace warpwright::emulator
