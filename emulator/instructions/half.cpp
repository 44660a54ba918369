// Pairs of f16 or bf16 values.
#include "emulator/instructions/logic.hpp"
#include "emulator/instructions/number.hpp"

namespace warpwright::emulator {
namespace {

using Doubles = std::array<double, warp_size>;

// What an instruction's modifiers say about its numbers.
struct HalfMode {
  explicit HalfMode(Decoder& decoder)
      : format(decoder.take("BF16_V2") ? bf16 : f16), flushed(decoder.take("FTZ")) {}

  Format format;
  bool flushed;
};

class Pair {
 public:
  Pair(Decoder& decoder, const HalfMode& mode)
      : mode_(mode), swizzle_(decoder.choose_suffix({"H0_H0", "H0_H1", "H1_H0", "H1_H1"}, 2)) {
    const bool is_crossed = decoder.take_suffix("H0_NH1");  // H0_H1, with H1 negated.
    source_ = decoder.real(mode.format.immediate());
    if (!is_crossed) return;
    swizzle_ = 1;
    source_.flip ^= mode.format.sign() << 16;
  }
  Pair(double both, const HalfMode& mode)
      : mode_(mode),
        swizzle_(0),
        source_{.kind = Source::Kind::immediate, .value = encode(both, mode.format)} {}

  Pair without_bars() const {
    Pair bare = *this;
    bare.source_ = source_.without_bars();
    return bare;
  }

  // Collects the taint of that half alone.
  Doubles read(Step& step, int half) const {
    const int from = swizzle_ >> half & 1;
    const Taint before = step.collected;
    const Lanes words = step.read(source_);
    step.collected = before | step.taint_of(source_).field(2 * from, 2);
    return each_lane<Doubles>(
        [&](uint32_t word) {
          const uint64_t bits = word >> (16 * from) & 0xffff;
          return decode(mode_.flushed ? flush(bits, mode_.format) : bits, mode_.format);
        },
        words);
  }

 private:
  HalfMode mode_;
  int swizzle_;  // Bit i says which half of the register is half i of the operand.
  Source source_;
};

// Writes compute(0) and compute(1), each with its own taint.
template <typename Compute>
void write_bits(Step& step, Slot d, Compute compute) {
  Lanes packed{};
  Taint taint;
  for (int half = 0; half < 2; ++half) {
    step.collected = {};
    const Lanes bits = compute(half);
    for (int lane = 0; lane < warp_size; ++lane) packed[lane] |= bits[lane] << (16 * half);
    Taint own{.origin = step.collected.origin};
    own.bytes[2 * half] = own.bytes[2 * half + 1] = step.collected.lanes();
    taint = taint | own;
  }
  step.write(d, packed, taint);
}

// The same for numbers, which it rounds.
template <typename Compute>
void write_halves(Step& step, Slot d, const HalfMode& mode, Compute compute) {
  const auto round = [&](double value) {
    return encode(mode.flushed ? flush_result(value, mode.format) : value, mode.format);
  };
  write_bits(step, d, [&](int half) { return each_lane(round, compute(half)); });
}

Handler arithmetic(Decoder& decoder) {
  const HalfMode mode(decoder);
  const bool to_single = decoder.take("F32"), saturated = decoder.take("SAT"),
             relu = decoder.take("RELU");
  decoder.ignore({"MMA"});  // Only the pipe differs.
  const Slot d = decoder.destination();
  const Pair a(decoder, mode);
  const Pair b = decoder.opcode() == "HADD2" ? Pair(1.0, mode) : Pair(decoder, mode);
  const Pair c = decoder.opcode() == "HMUL2" ? Pair(-0.0, mode) : Pair(decoder, mode);
  const auto compute = [=](double a, double b, double c) {
    const double sum = fused(a, b, c);
    if (relu) return extremum(sum, 0, false, true);
    return saturated ? saturate(sum) : sum;
  };
  return [=](Step& step) {
    const auto sums = [&](int half) {
      return each_lane<Doubles>(compute, a.read(step, half), b.read(step, half),
                                c.read(step, half));
    };
    if (!to_single) return write_halves(step, d, mode, sums);
    step.write(d, each_lane([](double sum) { return encode(sum, f32); }, sums(0)));
  };
}

// VHMNMX has three operands.
Handler half_extremum(Decoder& decoder) {
  const HalfMode mode(decoder);
  const bool propagate_nan = decoder.take("NAN"), xor_signs = decoder.take("XORSIGN");
  const Slot d = decoder.destination();
  const Pair a(decoder, mode), b(decoder, mode);
  const Pair c = decoder.opcode() == "VHMNMX" ? Pair(decoder, mode) : b;
  const Predicate minimum = decoder.predicate();
  const auto choose = [=](double a, double b, double c, uint32_t minimum) {
    return extremum(extremum(a, b, minimum != 0, propagate_nan), c, minimum != 0, propagate_nan);
  };
  return [=](Step& step) {
    write_halves(step, d, mode, [&](int half) {
      const auto chosen = each_lane<Doubles>(choose, a.read(step, half), b.read(step, half),
                                             c.read(step, half), ones_in(step.test(minimum)));
      if (!xor_signs) return chosen;
      return each_lane<Doubles>(with_product_sign, chosen, a.without_bars().read(step, half),
                                b.without_bars().read(step, half));
    });
  };
}

// HSETP2 has a result for each half.
Handler compare_pairs(Decoder& decoder) {
  const HalfMode mode(decoder);
  const int relations = take_relations(decoder);
  const Comparison comparison(decoder);
  const Pair a(decoder, mode), b(decoder, mode);
  const Predicate other = decoder.predicate();
  const auto holds = [=](double a, double b) { return (relation_of(a, b) & relations) != 0; };
  return [=](Step& step) {
    const LaneMask low = lanes_where(holds, a.read(step, 0), b.read(step, 0));
    const LaneMask high = lanes_where(holds, a.read(step, 1), b.read(step, 1));
    comparison.finish(step, low, high, other);
  };
}

// HSET2 sets each half to all ones or to zero, or with .BF to 1.0 or 0.0.
Handler set(Decoder& decoder) {
  const HalfMode mode(decoder);
  const uint32_t truth = decoder.take("BF") ? encode(1.0, mode.format) : 0xffff;
  decoder.require({"AND"});
  const int relations = take_relations(decoder);
  const Slot d = decoder.destination();
  const Pair a(decoder, mode), b(decoder, mode);
  const Predicate other = decoder.predicate();
  const auto outcome = [=](double a, double b, uint32_t other) {
    return (relation_of(a, b) & relations) != 0 ? other * truth : 0;
  };
  return [=](Step& step) {
    write_bits(step, d, [&](int half) {
      return each_lane(outcome, a.read(step, half), b.read(step, half), ones_in(step.test(other)));
    });
  };
}

}  // namespace

Opcodes half_opcodes() {
  return {{"HFMA2", arithmetic},     {"HADD2", arithmetic},     {"HMUL2", arithmetic},
          {"HMNMX2", half_extremum}, {"VHMNMX", half_extremum}, {"HSET2", set},
          {"HSETP2", compare_pairs}};
}

}  // namespace warpwright::emulator
