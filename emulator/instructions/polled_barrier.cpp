#include "emulator/instructions/polled_barrier.hpp"

#include "emulator/instructions/addressing.hpp"

namespace warpwright::emulator {
namespace {

constexpr uint32_t state_bytes = 8, polled_offset = 4;
constexpr uint32_t phase_bit = 1U << 31, count_bits = (1U << 30) - 1;

// Returns the state before the arrival.
uint64_t arrive(Place place, PolledBarrier& barrier) {
  if (!place.is_defined(state_bytes))
    throw Fault{Kind::uninitialized, "the mbarrier has not been initialized"};
  std::array<uint32_t, 2> words{};
  std::memcpy(words.data(), place.data, state_bytes);
  const auto before = std::bit_cast<uint64_t>(words);
  if ((++words[1] & ~phase_bit) == 0) {
    words[1] |= (words[0] | ~count_bits) & ~phase_bit;
    barrier.completed = barrier.arrivals;
  }
  place.assign(words.data(), state_bytes);
  return before;
}

}  // namespace

Handler arrive_at_polled_barrier(Decoder& decoder, bool after_copies) {
  decoder.require({"64"});
  const Slot token = after_copies ? Slot() : decoder.destination();
  const Address address = decoder.address();
  return [=](Step& step) {
    Warp& warp = step.warp;
    const WideLanes addresses = step.addresses(address);
    Accessor accessor(step, false);
    WideLanes tokens{};
    for (const int lane : LanesOf(step.lanes)) {
      step.lane = lane;
      const Place place = accessor.at(Space::shared, addresses[lane], state_bytes);
      PolledBarrier& barrier = step.block().polled_barriers[addresses[lane] + polled_offset];
      if (after_copies) {
        barrier.arrivals.see(warp.copies);
      } else {
        barrier.arrivals.join(warp.clock);
      }
      tokens[lane] = arrive(place, barrier);
    }
    if (after_copies) {
      ++warp.copies.epoch;
    } else {
      warp.start_epoch();
    }
    ++step.cluster().events;
    step.write_wide(token, tokens);
  };
}

void observe_polled_barriers(Step& step, const WideLanes& addresses) {
  for (const auto& [polled, barrier] : step.block().polled_barriers) {
    const LaneMask readers = lanes_where(std::equal_to(), addresses, broadcast(polled));
    if ((readers & step.lanes) != 0) step.warp.clock.join(barrier.completed);
  }
}

}  // namespace warpwright::emulator
