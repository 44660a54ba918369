// The minimum and maximum of integers.
#include "emulator/instructions/integer.hpp"

namespace warpwright::emulator {
namespace {

// IMNMX PT, PT, d, a, b, minimum, !PT is the only way in which ptxas compares pairs.
Handler extremum_of_pairs(Decoder& decoder, bool is_signed) {
  const Slot first = decoder.predicate().slot, second = decoder.predicate().slot;
  const Slot d = decoder.destination();
  const Source a = decoder.integer(), b = decoder.integer();
  const Predicate minimum = decoder.predicate(), last = decoder.predicate();
  if (!first.is_fixed() || !second.is_fixed() || !last.slot.is_fixed() || !last.invert) {
    decoder.refuse("with those predicates");
  }
  const uint64_t bias = is_signed ? uint64_t{1} << 63 : 0;
  const auto better = [=](uint64_t x, uint64_t y, uint32_t minimum) {
    return ((x ^ bias) < (y ^ bias)) == (minimum != 0) ? x : y;
  };
  return [=](Step& step) {
    step.write_wide(d, each_lane<WideLanes>(better, step.read_wide(a), step.read_wide(b),
                                            ones_in(step.test(minimum))));
  };
}

// VIMNMX d, [a wins in the lower half, in the upper], a, b, minimum. VIMNMX3 has a third number
// after a, and VIADDMNMX an addend.
Handler integer_extremum(Decoder& decoder) {
  if (const int pairs = decoder.choose({"U64", "S64"}); pairs != Decoder::absent) {
    return extremum_of_pairs(decoder, pairs == 1);
  }
  const Packing packing(decoder);
  const bool relu = decoder.take("RELU");
  const Slot d = decoder.destination();
  const std::array wins{decoder.optional_predicate_destination(),
                        decoder.optional_predicate_destination()};
  const bool tells = !wins[0].is_fixed() || !wins[1].is_fixed();
  if (tells && (packing.bits != 16 || relu)) decoder.refuse("with results in predicates");
  const Source a = decoder.integer();
  const bool adds = decoder.opcode() == "VIADDMNMX";
  const Source extra = adds || decoder.opcode() == "VIMNMX3" ? decoder.integer() : a;
  const Source b = decoder.integer();
  const Predicate minimum = decoder.predicate();
  const auto compute = [=](uint32_t a, uint32_t extra, uint32_t b, uint32_t minimum) {
    const auto better = [&](int64_t x, int64_t y) { return (x < y) == (minimum != 0) ? x : y; };
    const uint32_t first =
        adds ? packing.map(std::plus(), a, extra) : packing.map(better, a, extra);
    const uint32_t chosen = packing.map(better, first, b);
    return relu ? packing.map([](int64_t x) { return x < 0 ? 0 : x; }, chosen) : chosen;
  };
  return [=](Step& step) {
    const Lanes first = step.read(a);
    const Lanes result =
        each_lane(compute, first, step.read(extra), step.read(b), ones_in(step.test(minimum)));
    const Taint taint = packing.confine(step.collected);
    step.write(d, result, taint);
    for (int half = 0; tells && half < 2; ++half) {
      const auto same = [&](uint32_t x, uint32_t y) {
        return ((x ^ y) >> 16 * half & 0xffff) == 0;
      };
      step.set(wins[half], lanes_where(same, first, result), taint.field(2 * half, 2));
    }
  };
}

}  // namespace

Opcodes extremum_opcodes() {
  return {{"IMNMX", integer_extremum},   {"UIMNMX", integer_extremum},
          {"VIMNMX", integer_extremum},  {"UVIMNMX", integer_extremum},
          {"VIMNMX3", integer_extremum}, {"VIADDMNMX", integer_extremum}};
}

}  // namespace warpwright::emulator
