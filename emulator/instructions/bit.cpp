// Bitwise logic, shifts, byte permutation and counting. The first three are how narrow values are
// packed beside junk, so they follow taint byte by byte.
#include "emulator/instructions/logic.hpp"

namespace warpwright::emulator {
namespace {

// All the bits of each tainted byte.
Lanes unknown_bits(const Taint& taint) {
  Lanes bits{};
  for (int byte = 0; byte < 4; ++byte) {
    for (const int lane : LanesOf(taint.bytes[byte])) bits[lane] |= 0xffU << (8 * byte);
  }
  return bits;
}

// ptxas keeps spilled predicates in single bits of a register that it never initializes. Taint is
// no finer than a byte, so a byte counts as defined once exactly one of its bits is.
Taint taint_of_bits(const Lanes& bits, const Step& step) {
  Taint taint{.origin = step.collected.origin};
  for (int byte = 0; byte < 4; ++byte) {
    taint.bytes[byte] = lanes_where(
        [&](uint32_t each) {
          const int unknown = std::popcount(each >> (8 * byte) & 0xff);
          return unknown != 0 && unknown != 7;
        },
        bits);
  }
  return taint;
}

// For an instruction that only moves the bits of a and c around, as `control` says.
template <typename Function>
Handler rearrange(Decoder& decoder, Function function) {
  const Slot d = decoder.destination();
  const Source a = decoder.integer(), control = decoder.integer(), c = decoder.integer();
  return [=](Step& step) {
    const Lanes how = step.read(control);
    const Lanes result = each_lane(function, step.read(a), how, step.read(c));
    if (step.collected.lanes() == 0) return step.write(d, result);
    const Lanes unknown =
        each_lane(function, unknown_bits(step.taint_of(a)), how, unknown_bits(step.taint_of(c)));
    step.write(d, result, taint_of_bits(unknown, step) | step.taint_of(control).spread());
  };
}

// LOP3 [nonzero], d, a, b, c, table, other
Handler logic(Decoder& decoder) {
  decoder.require({"LUT"});
  const bool conjunction = decoder.take("PAND");
  const Slot nonzero = decoder.optional_predicate_destination(), d = decoder.destination();
  const Source a = decoder.integer(), b = decoder.integer(), c = decoder.integer();
  const uint32_t table = decoder.immediate();
  const Predicate other = decoder.optional_predicate(false);
  return [=](Step& step) {
    const Lanes x = step.read(a), y = step.read(b), z = step.read(c);
    const Lanes result = each_lane([&](auto... bits) { return look_up(table, bits...); }, x, y, z);
    Taint taint;
    if (step.collected.lanes() != 0) {
      const auto unknown = [&](uint32_t x, uint32_t y, uint32_t z, auto... unknown) {
        return undecided(table, {x, y, z}, {unknown...});
      };
      taint =
          taint_of_bits(each_lane(unknown, x, y, z, unknown_bits(step.taint_of(a)),
                                  unknown_bits(step.taint_of(b)), unknown_bits(step.taint_of(c))),
                        step);
    }
    step.write(d, result, taint);
    if (nonzero.is_fixed()) return;
    const LaneMask any = lanes_where([](uint32_t value) { return value != 0; }, result);
    step.set(nonzero, conjunction ? any & step.test(other) : any | step.test(other),
             taint | step.taint_of(other));
  };
}

// SHF d, low, count, high: one word of the shifted pair.
Handler funnel_shift(Decoder& decoder) {
  const bool right = decoder.require({"L", "R"}) == 1, wrap = decoder.take("W"),
             high = decoder.take("HI");
  const int type = decoder.require({"U32", "S32", "U64", "S64"});
  const bool is_signed = type % 2 == 1;
  const uint32_t width = type < 2 ? 32 : 64;
  return rearrange(decoder, [=](uint32_t low, uint32_t count, uint64_t above) {
    count = wrap ? count % width : std::min(count, width);
    const uint64_t pair = above << 32 | low;
    const uint64_t sign = is_signed && right ? 0 - (pair >> 63) : 0;
    uint64_t shifted = sign;
    if (count < 64) shifted = right ? ((pair ^ sign) >> count) ^ sign : pair << count;
    return static_cast<uint32_t>(high ? shifted >> 32 : shifted);
  });
}

// Each digit of the selector names a byte of c:a; 8 more asks for that byte's sign. A mode has four
// selectors of its own, of which the operand's low bits choose one.
Handler permute(Decoder& decoder) {
  static constexpr std::array<std::array<uint16_t, 4>, 6> selectors{
      {{0x3210, 0x4321, 0x5432, 0x6543},
       {0x5670, 0x6701, 0x7012, 0x0123},
       {0x0000, 0x1111, 0x2222, 0x3333},
       {0x3210, 0x3211, 0x3222, 0x3333},
       {0x0000, 0x1110, 0x2210, 0x3210},
       {0x1010, 0x3232, 0x1010, 0x3232}}};
  const int mode = decoder.choose({"F4E", "B4E", "RC8", "ECL", "ECR", "RC16"});
  return rearrange(decoder, [mode](uint32_t a, uint32_t selector, uint64_t c) {
    if (mode != Decoder::absent) selector = selectors[mode][selector % 4];
    uint32_t result = 0;
    for (int i = 0; i < 4; ++i, selector >>= 4) {
      uint32_t byte = (c << 32 | a) >> (8 * (selector & 7)) & 0xff;
      if ((selector & 8) != 0) byte = (byte >> 7) * 0xff;
      result |= byte << (8 * i);
    }
    return result;
  });
}

uint32_t bit_count(uint32_t count, bool wrap) { return wrap ? count % 32 : std::min(count, 32U); }
uint32_t low_bits(uint32_t count) { return (uint64_t{1} << count) - 1; }

template <typename Function>
Handler unary(Decoder& decoder, Function function) {
  const Slot d = decoder.destination();
  const Source a = decoder.integer();
  return [=](Step& step) { step.write(d, each_lane(function, step.read(a))); };
}

template <typename Function>
Handler binary(Decoder& decoder, Function function) {
  const Slot d = decoder.destination();
  const Source a = decoder.integer(), b = decoder.integer();
  return [=](Step& step) { step.write(d, each_lane(function, step.read(a), step.read(b))); };
}

Handler extend_field(Decoder& decoder) {
  const bool wrap = decoder.take("W"), is_signed = !decoder.take("U32");
  return binary(decoder, [=](uint32_t value, uint32_t count) {
    const uint32_t field = low_bits(bit_count(count, wrap));
    const bool negative = is_signed && (value & field & ~(field >> 1)) != 0;
    return negative ? value | ~field : value & field;
  });
}

Handler bit_mask(Decoder& decoder) {
  const bool wrap = decoder.take("W");
  return binary(decoder, [=](uint32_t first, uint32_t count) {
    return uint64_t{low_bits(bit_count(count, wrap))} << bit_count(first, wrap);
  });
}

Handler population(Decoder& decoder) {
  return unary(decoder, [](uint32_t value) { return std::popcount(value); });
}

Handler leading_one(Decoder& decoder) {
  const bool is_signed = !decoder.take("U32"), from_top = decoder.take("SH");
  return unary(decoder, [=](uint32_t value) {
    if (is_signed && value >> 31 != 0) value = ~value;
    if (value == 0) return -1;
    return from_top ? std::countl_zero(value) : 31 - std::countl_zero(value);
  });
}

Handler reverse(Decoder& decoder) {
  return unary(decoder, [](uint32_t value) {
    uint32_t reversed = 0;
    for (const int bit : LanesOf(value)) reversed |= 0x80000000U >> bit;
    return reversed;
  });
}

}  // namespace

Opcodes bit_opcodes() {
  return {
      {"LOP3", logic},      {"ULOP3", logic},      {"SHF", funnel_shift},  {"USHF", funnel_shift},
      {"PRMT", permute},    {"UPRMT", permute},    {"SGXT", extend_field}, {"USGXT", extend_field},
      {"BMSK", bit_mask},   {"UBMSK", bit_mask},   {"POPC", population},   {"UPOPC", population},
      {"FLO", leading_one}, {"UFLO", leading_one}, {"BREV", reverse},      {"UBREV", reverse}};
}

}  // namespace warpwright::emulator
