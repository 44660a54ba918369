// Integer arithmetic.
#include "emulator/instructions/integer.hpp"

namespace warpwright::emulator {
namespace {

// Carries only rise, so junk in a word's upper bytes leaves those below it defined. The bytes move
// up by `shift` first.
Taint rising(const Taint& taint, int shift = 0) {
  if (taint.lanes() == 0) return taint;
  Taint risen{.origin = taint.origin};
  for (int byte = shift; byte < 4; ++byte) {
    risen.bytes[byte] = taint.field(0, byte - shift + 1).lanes();
  }
  return risen;
}

// The adder negates by inverting and carrying 1 in, and that 1 counts toward its carry out.
Source before_increment(Source source) {
  source.increment = 0;
  return source;
}

Lanes low_words(const WideLanes& values) {
  return each_lane([](uint64_t value) { return static_cast<uint32_t>(value); }, values);
}

LaneMask carried(const WideLanes& sums, uint64_t count = 1) {
  return lanes_where([&](uint64_t sum) { return sum >> 32 >= count; }, sums);
}

// `d, [carry], [second carry], a, b, [c], [carry in]` on pairs of registers.
Handler add_pairs(Decoder& decoder) {
  decoder.take("X");
  const Slot d = decoder.destination(), carry = decoder.optional_predicate_destination();
  if (!decoder.optional_predicate_destination().is_fixed()) decoder.refuse("with two carries");
  const Source a = decoder.integer(), b = decoder.integer();
  const Source c = decoder.opcode() == "IADD" ? Source() : decoder.integer();
  const Predicate carry_in = decoder.optional_predicate(false);
  const uint64_t increments = a.increment + b.increment + c.increment;
  return [=](Step& step) {
    const auto sums = each_lane<std::array<__uint128_t, warp_size>>(
        [&](auto... terms) { return (__uint128_t{increments} + ... + terms); },
        step.read_wide(before_increment(a)), step.read_wide(before_increment(b)),
        step.read_wide(before_increment(c)), ones_in(step.test(carry_in)));
    step.write_wide(d, each_lane<WideLanes>(std::identity(), sums));
    step.set(carry, lanes_where([](__uint128_t sum) { return sum >> 64 != 0; }, sums));
  };
}

// IADD3 d, [carry, [second carry]], a, b, c, [carry in, carry in]. IADD has no c.
Handler add_three(Decoder& decoder) {
  if (decoder.take("64")) return add_pairs(decoder);
  decoder.take("X");
  const Slot d = decoder.destination();
  const Slot carry = decoder.optional_predicate_destination();
  const Slot second_carry = decoder.optional_predicate_destination();
  const Source a = decoder.integer(), b = decoder.integer();
  const Source c = decoder.opcode() == "IADD" ? Source() : decoder.integer();
  const Predicate in = decoder.optional_predicate(false),
                  second_in = decoder.optional_predicate(false);
  if (a.flip != 0 && b.flip != 0) {
    throw Fault{"an H100 refuses an addition whose first two terms are both negated or inverted",
                {{"make one of them the third term"}}};
  }
  const uint64_t increments = a.increment + b.increment + c.increment;
  return [=](Step& step) {
    const auto sums = each_lane<WideLanes>(
        [&](auto... terms) { return (increments + ... + terms); }, step.read(before_increment(a)),
        step.read(before_increment(b)), step.read(before_increment(c)), ones_in(step.test(in)),
        ones_in(step.test(second_in)));
    const Taint carries = (step.taint_of(in) | step.taint_of(second_in)).spread();
    step.write(d, low_words(sums), rising(step.collected) | carries);
    if (!carry.is_fixed()) step.set(carry, carried(sums));
    if (!second_carry.is_fixed()) step.set(second_carry, carried(sums, 2));
  };
}

Handler add(Decoder& decoder) {
  const Packing packing(decoder);
  const bool saturates = decoder.take("ISAT");
  const Slot d = decoder.destination();
  const Source a = decoder.integer(), b = decoder.integer();
  if (packing.bits == 32 && !saturates) {
    return [=](Step& step) {
      step.write(d, each_lane(std::plus(), step.read(a), step.read(b)),
                 rising(step.taint_of(a) | step.taint_of(b)));
    };
  }
  const int64_t range = int64_t{1} << packing.bits, least = packing.is_signed ? -range / 2 : 0;
  const auto sum = [=](int64_t x, int64_t y) {
    const int64_t exact = (a.increment != 0 ? -x : x) + (b.increment != 0 ? -y : y);
    return saturates ? std::clamp(exact, least, least + range - 1) : exact;
  };
  return [=](Step& step) {
    const Lanes sums = each_lane([&](auto... words) { return packing.map(sum, words...); },
                                 step.read(a.without_sign()), step.read(b.without_sign()));
    step.write(d, sums, packing.confine(step.collected));
  };
}

// IMAD.WIDE and IMAD.HI add a 64-bit c, and may carry out of that sum.
Handler multiply_add_wide(Decoder& decoder, bool high, bool is_signed) {
  const Slot d = decoder.destination();
  const Slot carry = decoder.optional_predicate_destination();
  const Source a = decoder.integer(), b = decoder.integer(), c = decoder.integer();
  const Predicate carry_in = decoder.optional_predicate(false);
  return [=](Step& step) {
    const Lanes left = step.read(a), right = step.read(b), in = ones_in(step.test(carry_in));
    WideLanes sums = step.read_wide(before_increment(c));
    LaneMask carries = 0;
    for (int lane = 0; lane < warp_size; ++lane) {
      const uint64_t product = static_cast<uint64_t>(extend(left[lane], is_signed)) *
                               static_cast<uint64_t>(extend(right[lane], is_signed));
      bool overflow = __builtin_add_overflow(sums[lane], product, &sums[lane]);
      overflow |= __builtin_add_overflow(sums[lane], c.increment + in[lane], &sums[lane]);
      if (overflow) carries |= lane_bit(lane);
    }
    if (high) {
      step.write(d, each_lane([](uint64_t sum) { return sum >> 32; }, sums));
    } else {
      step.write_wide(d, sums);
    }
    step.set(carry, carries);
  };
}

Handler multiply_add(Decoder& decoder) {
  const bool is_signed = !decoder.take("U32");
  const bool is_move = decoder.take("MOV");
  decoder.ignore({"SHL", "IADD", "X"});  // The operands say as much.
  if (const int part = decoder.choose({"WIDE", "HI"}); part != Decoder::absent) {
    return multiply_add_wide(decoder, part == 1, is_signed);
  }
  const Slot d = decoder.destination();
  const Source a = decoder.integer(), b = decoder.integer(), c = decoder.integer();
  const Predicate carry_in = decoder.optional_predicate(false);
  if (is_move && a.slot.is_fixed() && c.is_plain()) {
    return [=](Step& step) { step.write(d, step.read(c), step.taint_of(c)); };
  }
  // ptxas shifts by multiplying, and so may push junk out of the top of a.
  const bool is_constant = b.kind == Source::Kind::immediate && b.is_plain();
  const int lost_bytes = is_constant ? std::countr_zero(static_cast<uint32_t>(b.value)) / 8 : 0;
  return [=](Step& step) {
    const Lanes result =
        each_lane([](auto a, auto b, auto c, auto carry) { return a * b + c + carry; },
                  step.read(a), step.read(b), step.read(c), ones_in(step.test(carry_in)));
    if (step.collected.lanes() == 0) return step.write(d, result);
    const Taint others = step.taint_of(b) | step.taint_of(c) | step.taint_of(carry_in).spread();
    step.write(d, result, rising(step.taint_of(a), lost_bytes) | rising(others));
  };
}

// LEA d, [carry], a, b, [a's upper word], shift, [carry in]: b plus one word of a << shift.
Handler shift_add(Decoder& decoder) {
  const bool high = decoder.take("HI"), sign_extend = decoder.take("SX32");
  decoder.take("X");
  const Slot d = decoder.destination();
  const Slot carry = decoder.optional_predicate_destination();
  const Source a = decoder.integer(), b = decoder.integer();
  const Source upper = high && !sign_extend ? decoder.integer() : Source();
  const uint32_t shift = decoder.immediate();
  const Predicate carry_in = decoder.optional_predicate(false);
  return [=](Step& step) {
    const auto sums = each_lane<WideLanes>(
        [&](uint32_t low, uint64_t above, uint64_t addend, uint32_t in) {
          const uint64_t shifted = (above << 32 | extend(low, sign_extend)) << shift;
          const uint32_t word = (high ? shifted >> 32 : shifted) ^ a.flip;
          return addend + word + in + a.increment + b.increment;
        },
        step.read(Source::of(a.slot)), step.read(upper), step.read(before_increment(b)),
        ones_in(step.test(carry_in)));
    step.write(d, low_words(sums));
    if (!carry.is_fixed()) step.set(carry, carried(sums));
  };
}

Handler absolute(Decoder& decoder) {
  const Slot d = decoder.destination();
  const Source a = decoder.integer();
  return [=](Step& step) {
    step.write(d, each_lane([](uint32_t a) { return a >> 31 != 0 ? -a : a; }, step.read(a)));
  };
}

// IDP.4A multiplies four bytes by four, and IDP.2A two halves by the low or the high two bytes.
Handler dot_product(Decoder& decoder) {
  const int count = decoder.require({"4A", "2A"}) == 0 ? 4 : 2;
  const int first = 2 * decoder.choose({"LO", "HI"}, 0);
  const bool a_signed =
      (count == 4 ? decoder.require({"U8", "S8"}) : decoder.require({"U16", "S16"})) == 1;
  const bool b_signed = decoder.require({"U8", "S8"}) == 1;
  const Slot d = decoder.destination();
  const Source a = decoder.integer(), b = decoder.integer(), c = decoder.integer();
  const auto compute = [=](uint32_t a, uint32_t b, uint32_t sum) {
    for (int index = 0; index < count; ++index) {
      sum += element(a, index, 32 / count, a_signed) * element(b, first + index, 8, b_signed);
    }
    return sum;
  };
  return [=](Step& step) {
    step.write(d, each_lane(compute, step.read(a), step.read(b), step.read(c)));
  };
}

// VABSDIFF is |a - b| + c. VABSDIFF4 takes each byte apart, and with .ACC adds all four to c.
Handler absolute_difference(Decoder& decoder) {
  const int count = decoder.opcode() == "VABSDIFF4" ? 4 : 1, bits = 32 / count;
  const bool is_signed = decoder.choose({"U8", "U32"}) == Decoder::absent;
  const bool adds = count == 1 || decoder.take("ACC");
  const Slot d = decoder.destination();
  const Source a = decoder.integer(), b = decoder.integer(), c = decoder.integer();
  if (!adds && (c.kind != Source::Kind::reg || !c.slot.is_fixed()))
    decoder.refuse("with an addend");
  const auto compute = [=](uint32_t a, uint32_t b, uint32_t sum) {
    for (int index = 0; index < count; ++index) {
      const int64_t difference =
          element(a, index, bits, is_signed) - element(b, index, bits, is_signed);
      sum += std::abs(difference) << (adds ? 0 : bits * index);
    }
    return sum;
  };
  return [=](Step& step) {
    step.write(d, each_lane(compute, step.read(a), step.read(b), step.read(c)));
  };
}

}  // namespace

Opcodes integer_opcodes() {
  return {{"IADD", add_three},
          {"IADD3", add_three},
          {"UIADD3", add_three},
          {"VIADD", add},
          {"UVIADD", add},
          {"IMAD", multiply_add},
          {"UIMAD", multiply_add},
          {"LEA", shift_add},
          {"ULEA", shift_add},
          {"IABS", absolute},
          {"UIABS", absolute},
          {"IDP", dot_product},
          {"VABSDIFF", absolute_difference},
          {"VABSDIFF4", absolute_difference}};
}

}  // namespace warpwright::emulator
