// mbarrier instructions, and st.async.
#include "emulator/instructions/mbarrier.hpp"

#include <fmt/core.h>

#include "emulator/instructions/polled_barrier.hpp"

namespace warpwright::emulator {
namespace {

constexpr uint32_t barrier_bytes = 8;
constexpr int64_t count_limit = 1 << 20;

// A fresh barrier's words are its negated count, shifted left by 1 and by 11.
int64_t count_in(uint32_t lower_word) {
  return count_limit - (lower_word >> 1 & (count_limit - 1));
}

void set_up(Step& step, SharedAddress address, int64_t count) {
  address.block->transaction_barriers[address.offset] = {
      .expected = count, .pending = count, .transfers = step.cluster().new_agent().agent};
  std::memset(address.block->shared.at(address.offset).defined, 0, barrier_bytes);
}

// Using a barrier counts as reading it, so a use that may come before its initialization is a race.
TransactionBarrier& barrier_at(Step& step, SharedAddress address) {
  require_aligned(address.offset, barrier_bytes);
  const Place state = Accessor(step, false).shared(address, barrier_bytes);
  if (state.is_defined(barrier_bytes)) {  // ptxas also sets barriers up with ordinary stores.
    std::array<uint32_t, 2> words{};
    std::memcpy(words.data(), state.data, barrier_bytes);
    if (words[0] != 0 && words[1] == words[0] << 10) set_up(step, address, count_in(words[0]));
  }
  const auto found = address.block->transaction_barriers.find(address.offset);
  if (found != address.block->transaction_barriers.end()) return found->second;
  throw Fault{Kind::uninitialized,
              fmt::format("the mbarrier at shared address {:#x} of the cluster's block {} has not "
                          "been initialized",
                          address.offset, address.block->rank),
              {{"initialize it, and pass a barrier that includes all who use it"}}};
}

void update(TransactionBarrier& barrier, int64_t arrivals, int64_t bytes) {
  barrier.pending -= arrivals;
  barrier.bytes += bytes;
  if (barrier.pending < 0) {
    throw Fault{
        fmt::format("an mbarrier that expects {} arrivals gets more within one phase, which "
                    "still lacks {} bytes",
                    barrier.expected, barrier.bytes)};
  }
  if (std::abs(barrier.bytes) >= count_limit) {
    throw Fault{fmt::format("an mbarrier's byte count of {} is out of range", barrier.bytes)};
  }
  if (barrier.pending != 0 || barrier.bytes != 0) return;
  ++barrier.phase;
  barrier.pending = barrier.expected;
  barrier.completed = barrier.arrivals;
  barrier.completed.see({barrier.transfers, barrier.phase});
}

// mbarrier.init stores the barrier's whole state.
Handler initialize(Decoder& decoder) {
  decoder.require({"64"});
  if (!decoder.destination().is_fixed()) decoder.refuse("with a result");
  const Address address = decoder.address();
  const Source state = decoder.integer();
  return [=](Step& step) {
    const auto offset = static_cast<uint32_t>(step.addresses(address)[first_lane(step.lanes)]);
    Accessor writer(step, true);
    writer.at(Space::shared, offset, barrier_bytes);
    set_up(step, writer.in_block(offset), count_in(step.scalar(state)));
  };
}

// True once the phase whose parity is the operand's top bit has ended.
Handler test_phase(Decoder& decoder) {
  decoder.require({"TRANS64"});
  decoder.take("TRYWAIT");
  const Slot ended = decoder.predicate().slot;
  const Address address = decoder.address();
  const Source parity = decoder.integer();
  return [=](Step& step) {
    step.require_defined(step.taint_of(parity), "is the phase to wait for");
    const WideLanes addresses = step.addresses(address);
    const Lanes parities = step.read(parity);
    const Accessor accessor(step, false);
    LaneMask passed = 0;
    for (LaneMask rest = step.lanes; rest != 0;) {
      const uint64_t place = addresses[first_lane(rest)];
      const LaneMask users = rest & lanes_where([&](uint64_t a) { return a == place; }, addresses);
      const TransactionBarrier& barrier = barrier_at(step, accessor.in_block(place));
      const LaneMask past =
          users &
          lanes_where([&](uint32_t wanted) { return wanted >> 31 != barrier.phase % 2; }, parities);
      if (past != 0) step.warp.clock.join(barrier.completed);
      passed |= past;
      rest &= ~users;
    }
    step.set(ended, passed);
    if (passed != step.lanes) step.poll("an mbarrier");
  };
}

// The modifier says what each lane adds: A is arrivals and T bytes, each 0, 1 or R for the operand.
// X takes the operand's bytes away.
Handler arrive(Decoder& decoder) {
  struct Effect {
    int arrivals, arrivals_per_unit, bytes, bytes_per_unit;
  };
  constexpr std::array<Effect, 6> effects{
      {{1, 0, 0, 1}, {1, 0, 0, 0}, {0, 0, 1, 0}, {0, 0, 0, 1}, {0, 0, 0, -1}, {0, 1, 0, 0}}};
  const Effect effect =
      effects[decoder.choose({"A1TR", "A1T0", "A0T1", "A0TR", "A0TX", "ART0"}, 0)];
  const bool leaves = decoder.take("OPTOUT");
  decoder.require({"TRANS64"});
  decoder.take("RED");
  const Slot token = decoder.destination();
  const Address address = decoder.address();
  const Source amount = decoder.integer();
  return [=](Step& step) {
    step.require_defined(step.taint_of(amount), "is an mbarrier's count");
    const WideLanes addresses = step.addresses(address);
    const Lanes amounts = step.read(amount);
    const Accessor accessor(step, false);
    WideLanes tokens{};
    for (const int lane : LanesOf(step.lanes)) {
      step.lane = lane;
      TransactionBarrier& barrier = barrier_at(step, accessor.in_cluster(addresses[lane]));
      const int64_t units = amounts[lane];
      const int64_t arrivals = effect.arrivals + effect.arrivals_per_unit * units;
      tokens[lane] = uint64_t{barrier.phase} << 63;
      if (arrivals != 0) barrier.arrivals.join(step.warp.clock);
      if (leaves) barrier.expected -= arrivals;
      update(barrier, arrivals, effect.bytes + effect.bytes_per_unit * units);
    }
    step.warp.start_epoch();
    ++step.cluster().events;
    step.write_wide(token, tokens);
  };
}

Handler invalidate(Decoder& decoder) {
  if (decoder.choose({"IV", "IVALL", "WB", "WBALL"}) != 0) {
    if (decoder.operands_left() > 0) decoder.address();
    return [](Step&) {};
  }
  const Address address = decoder.address();
  return [=](Step& step) {
    const WideLanes addresses = step.addresses(address);
    for (const int lane : LanesOf(step.lanes)) {
      step.block().transaction_barriers.erase(addresses[lane] % (1U << block_rank_shift));
    }
  };
}

Handler barrier_operation(Decoder& decoder) {
  return std::array{initialize, test_phase, arrive,
                    invalidate}[decoder.require({"EXCH", "PHASECHK", "ARRIVE", "CCTL"})](decoder);
}

// cp.async.mbarrier.arrive: an arrival, or one byte, once the thread's earlier copies are complete.
Handler arrive_after_copies(Decoder& decoder) {
  decoder.require({"LDGSTSBAR"});
  const int counter = decoder.choose({"TRANSCNT", "ARVCNT"});
  if (counter == Decoder::absent) return arrive_at_polled_barrier(decoder, true);
  decoder.require({"64"});
  const bool arrives = counter == 1;
  const Address address = decoder.address();
  return [=](Step& step) {
    const WideLanes addresses = step.addresses(address);
    const Accessor accessor(step, false);
    for (const int lane : LanesOf(step.lanes)) {
      step.lane = lane;
      TransactionBarrier& barrier = barrier_at(step, accessor.in_block(addresses[lane]));
      barrier.arrivals.see(step.warp.copies);
      update(barrier, arrives ? 1 : 0, arrives ? 0 : -1);
    }
    ++step.warp.copies.epoch;
    ++step.cluster().events;
  };
}

// STAS [address and barrier], data
Handler store_asynchronously(Decoder& decoder) {
  const uint32_t bytes = 4U << decoder.choose({"32", "64", "128"}, 0);
  Address address = decoder.address(true);
  const auto offset = static_cast<uint32_t>(std::exchange(address.offset, 0));
  const Slot data = decoder.destination();
  return [=](Step& step) {
    const WideLanes pairs = step.addresses(address);
    const Words words(step, data, bytes);
    const Accessor accessor(step, false);
    for (const int lane : LanesOf(step.lanes)) {
      step.lane = lane;
      const SharedAddress target = accessor.in_cluster(pairs[lane] + offset);
      require_aligned(target.offset, bytes);
      Delivery delivery(step, {target.block, accessor.in_block(pairs[lane] >> 32).offset},
                        Route::async_copy);
      words.store(lane, delivery.destination(target.offset, bytes), bytes);
      delivery.finish();
    }
  };
}

}  // namespace

Delivery::Delivery(Step& step, SharedAddress barrier, Route route)
    : block_(*barrier.block),
      barrier_(barrier_at(step, barrier)),
      reader_(step, false, route, {barrier_.transfers, barrier_.phase + 1}),
      writer_(step, true, route, {barrier_.transfers, barrier_.phase + 1}) {}

Place Delivery::destination(uint32_t offset, uint32_t bytes) {
  bytes_ += bytes;
  return writer_.shared({&block_, offset}, bytes);
}

Place Delivery::source(uint32_t address, uint32_t bytes) {
  return reader_.shared(reader_.in_block(address), bytes);
}

void Delivery::finish() { update(barrier_, 0, -bytes_); }

Opcodes mbarrier_opcodes() {
  return {{"SYNCS", barrier_operation},
          {"ARRIVES", arrive_after_copies},
          {"STAS", store_asynchronously}};
}

}  // namespace warpwright::emulator
