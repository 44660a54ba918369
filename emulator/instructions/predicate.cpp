// Integer comparisons, logic on predicates, and moves between predicates and registers.
#include "emulator/instructions/logic.hpp"

namespace warpwright::emulator {
namespace {

constexpr int predicate_count = 7;

// An operand of a comparison, as unsigned numbers that are in the same order.
WideLanes read_ordered(Step& step, const Source& source, bool wide, bool is_signed) {
  const uint64_t bias = is_signed ? uint64_t{1} << (wide ? 63 : 31) : 0;
  const auto biased = [&](uint64_t value) { return value ^ bias; };
  return wide ? each_lane<WideLanes>(biased, step.read_wide(source))
              : each_lane<WideLanes>(biased, step.read(source));
}

// With .EX the operands are upper words, and a last predicate has compared the lower ones.
Handler compare(Decoder& decoder) {
  const int relations = take_relations(decoder);
  const int type = decoder.choose({"U32", "S32", "U64", "S64"}, 1);
  const bool wide = type >= 2, is_signed = type % 2 == 1;
  const bool extended = decoder.take("EX");
  const Comparison comparison(decoder);
  const Source a = decoder.integer(), b = decoder.integer();
  const Predicate other = decoder.predicate();
  const Predicate lower = extended ? decoder.predicate() : Predicate();
  return [=](Step& step) {
    const WideLanes left = read_ordered(step, a, wide, is_signed);
    const WideLanes right = read_ordered(step, b, wide, is_signed);
    LaneMask outcome = lanes_where(
        [&](uint64_t a, uint64_t b) { return (relation_of(a, b) & relations) != 0; }, left, right);
    if (extended) {
      outcome = blend(lanes_where(std::equal_to(), left, right), step.test(lower), outcome);
    }
    comparison.finish(step, outcome, ~outcome, other);
  };
}

// An input of PLOP3: a predicate, or a register's sign.
struct Truth {
  explicit Truth(Decoder& decoder) : is_sign(decoder.take_suffix("SIGN")) {
    if (is_sign) {
      number = decoder.integer();
    } else {
      predicate = decoder.predicate();
    }
  }
  LaneMask read(Step& step) const {
    if (!is_sign) return step.test(predicate);
    return lanes_where([](uint32_t value) { return value >> 31; }, step.read(number));
  }
  LaneMask unknown(const Step& step) const {
    return is_sign ? step.taint_of(number).bytes[3] : step.taint_of(predicate).lanes();
  }

  bool is_sign;
  Source number;
  Predicate predicate;
};

Handler predicate_logic(Decoder& decoder) {
  decoder.require({"LUT"});
  const std::array results{decoder.predicate().slot, decoder.predicate().slot};
  const Truth a(decoder), b(decoder), c(decoder);
  const std::array tables{decoder.immediate(), decoder.immediate()};
  return [=](Step& step) {
    const std::array inputs{a.read(step), b.read(step), c.read(step)};
    const std::array unknown{a.unknown(step), b.unknown(step), c.unknown(step)};
    for (int i = 0; i < 2; ++i) {
      if (results[i].is_fixed()) continue;
      step.set(results[i], look_up(tables[i], inputs[0], inputs[1], inputs[2]),
               step.collected.only(undecided(tables[i], inputs, unknown)));
    }
  };
}

Slot predicate_file(Decoder& decoder) {
  return Slot(decoder.keyword() == "PR" ? Slot::first_predicate : Slot::first_uniform_predicate);
}

// P2R d, PR, a, mask. ptxas spills dead predicates with live ones, so no taint is passed on.
Handler predicates_to_register(Decoder& decoder) {
  const int shift = 8 * decoder.choose({"B0", "B1", "B2", "B3"}, 0);
  const Slot d = decoder.destination(), first = predicate_file(decoder);
  const Source a = decoder.integer(), mask = decoder.integer();
  return [=](Step& step) {
    Lanes packed{};
    for (int bit = 0; bit < predicate_count; ++bit) {
      for (const int lane : LanesOf(step.test({first + bit}))) packed[lane] |= 1U << bit;
    }
    const auto insert = [&](uint32_t packed, uint32_t a, uint32_t mask) {
      return blend((mask & 0xff) << shift, packed << shift, a);
    };
    step.write(d, each_lane(insert, packed, step.read(a), step.read(mask)), Taint());
  };
}

// R2P PR, a, mask
Handler register_to_predicates(Decoder& decoder) {
  const Slot first = predicate_file(decoder);
  const int byte = decoder.choose_suffix({"B0", "B1", "B2", "B3"}, 0);
  const Source a = decoder.integer();
  const uint32_t mask = decoder.operands_left() > 0 ? decoder.immediate() : 0xff;
  return [=](Step& step) {
    const Lanes packed = step.read(a);
    for (const int bit : LanesOf(mask & ((1U << predicate_count) - 1))) {
      const auto is_set = [&](uint32_t value) { return value >> (8 * byte + bit) & 1; };
      step.set(first + bit, lanes_where(is_set, packed), step.taint_of(a).field(byte, 1));
    }
  };
}

}  // namespace

Opcodes predicate_opcodes() {
  return {{"ISETP", compare},
          {"UISETP", compare},
          {"PLOP3", predicate_logic},
          {"UPLOP3", predicate_logic},
          {"P2R", predicates_to_register},
          {"UP2UR", predicates_to_register},
          {"R2P", register_to_predicates},
          {"UR2UP", register_to_predicates}};
}

}  // namespace warpwright::emulator
