// Instructions that look across the lanes of a warp.
#include "emulator/instructions/decoder.hpp"

namespace warpwright::emulator {
namespace {

// A result that depends on every active lane is tainted in all of them, or in none.
Taint shared_taint(const Step& step) {
  const bool tainted = (step.collected.lanes() & step.lanes) != 0;
  return Taint::whole(tainted ? all_lanes : 0, step.collected.origin);
}

// SHFL in_range, d, a, lane or distance, segment mask << 8 | bound
Handler shuffle(Decoder& decoder) {
  enum Mode : uint8_t { index, up, down, butterfly };
  const int mode = decoder.require({"IDX", "UP", "DOWN", "BFLY"});
  const Slot in_range = decoder.predicate().slot, d = decoder.destination();
  const Source a = decoder.integer(), b = decoder.integer(), c = decoder.integer();
  return [=](Step& step) {
    const Lanes which = step.read(b), limits = step.read(c);
    const Taint steering = step.collected.spread();
    const Lanes values = step.read(a);
    const Taint given = step.taint_of(a) | Taint::whole(~step.lanes, step.offset);
    Lanes result{};
    Taint taint{.origin = given.origin};
    LaneMask valid = 0;
    for (const int lane : LanesOf(step.lanes)) {
      const auto operand = static_cast<int>(which[lane] % warp_size);
      const auto segment = static_cast<int>((limits[lane] >> 8) % warp_size);
      const auto bound = static_cast<int>(blend(segment, lane, limits[lane] % warp_size));
      int from = std::array{static_cast<int>(blend(segment, lane, operand)), lane - operand,
                            lane + operand, lane ^ operand}[mode];
      if (mode == up ? from >= bound : from <= bound) {
        valid |= lane_bit(lane);
      } else {
        from = lane;
      }
      result[lane] = values[from];
      for (int byte = 0; byte < 4; ++byte) {
        taint.bytes[byte] |= (given.bytes[byte] >> from & 1) << lane;
      }
    }
    step.write(d, result, taint | steering);
    step.set(in_range, valid, steering);
  };
}

// VOTE [ballot], outcome, vote
Handler vote(Decoder& decoder) {
  const int mode = decoder.require({"ALL", "ANY", "EQ"});
  const Slot d = decoder.at_predicate() ? Slot() : decoder.destination();
  const Slot outcome = decoder.predicate().slot;
  const Predicate opinion = decoder.predicate();
  return [=](Step& step) {
    const LaneMask ballot = step.test(opinion) & step.lanes;
    const bool all = ballot == step.lanes, any = ballot != 0;
    const Taint taint = shared_taint(step);
    step.write(d, broadcast(ballot), taint);
    step.set(outcome, std::array{all, any, all || !any}[mode] ? all_lanes : 0, taint);
  };
}

Handler match(Decoder& decoder) {
  const bool all = decoder.require({"ANY", "ALL"}) == 1, wide = decoder.take("U64");
  const Slot unanimous = decoder.optional_predicate_destination(), d = decoder.destination();
  const Source a = decoder.integer();
  return [=](Step& step) {
    const WideLanes keys =
        wide ? step.read_wide(a) : each_lane<WideLanes>(std::identity(), step.read(a));
    Lanes peers{};
    for (const int lane : LanesOf(step.lanes)) {
      peers[lane] = step.lanes & lanes_where([&](uint64_t key) { return key == keys[lane]; }, keys);
    }
    const bool alike = peers[first_lane(step.lanes)] == step.lanes;
    const Taint taint = shared_taint(step);
    step.write(d, all && !alike ? Lanes{} : peers, taint);
    step.set(unanimous, alike ? all_lanes : 0, taint);
  };
}

Handler reduce(Decoder& decoder) {
  const int operation = decoder.choose({"AND", "OR", "XOR", "SUM", "MIN", "MAX"}, 0);
  const uint32_t bias = decoder.take("S32") ? 0x80000000 : 0;
  const Slot d = decoder.destination();
  const Source a = decoder.integer();
  return [=](Step& step) {
    const Lanes values = step.read(a);
    uint32_t total = values[first_lane(step.lanes)];
    for (const int lane : LanesOf(step.lanes & (step.lanes - 1))) {
      const uint32_t value = values[lane];
      const bool less = (value ^ bias) < (total ^ bias);
      total = std::array{total & value, total | value,        total ^ value,
                         total + value, less ? value : total, less ? total : value}[operation];
    }
    step.write(d, broadcast(total), shared_taint(step));
  };
}

// ELECT chosen, its lane, candidates
Handler elect(Decoder& decoder) {
  const Slot chosen = decoder.predicate().slot, d = decoder.destination();
  const Source mask = decoder.at_predicate() ? Source{.flip = all_lanes} : decoder.integer();
  const Predicate candidate = decoder.optional_predicate();
  return [=](Step& step) {
    const LaneMask candidates = step.lanes & step.scalar(mask) & step.test(candidate);
    step.set(chosen, candidates & -candidates);
    step.write(d, broadcast(first_lane(candidates)));
  };
}

}  // namespace

Opcodes warp_wide_opcodes() {
  return {{"SHFL", shuffle}, {"VOTE", vote},     {"VOTEU", vote}, {"MATCH", match},
          {"REDUX", reduce}, {"CREDUX", reduce}, {"ELECT", elect}};
}

}  // namespace warpwright::emulator
