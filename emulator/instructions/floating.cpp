// Single and double precision.
#include "emulator/instructions/logic.hpp"
#include "emulator/instructions/number.hpp"

namespace warpwright::emulator {
namespace {

// Nearly all of a GEMM's instructions come here.
WW_VECTORIZED void multiply_add_lanes(Lanes& __restrict d, const Lanes& a, const Lanes& b,
                                      const Lanes& c) {
  for (int lane = 0; lane < warp_size; ++lane) {
    const float sum = __builtin_fmaf(as_float(a[lane]), as_float(b[lane]), as_float(c[lane]));
    d[lane] = sum == sum ? bits_of(sum) : static_cast<uint32_t>(f32.nan());
  }
}

double single(uint32_t bits, bool flushed) { return as_float(flushed ? flush(bits, f32) : bits); }

// The operands of a * b + c. Adding is multiplying by 1; multiplying adds the zero that leaves
// either zero as it is.
struct Terms {
  Terms(Decoder& decoder, Format format, Rounding rounding) : a(decoder.real(format.immediate())) {
    const std::string_view opcode = decoder.opcode();
    const auto number = [&](double value) {
      return Source{.kind = Source::Kind::immediate, .value = encode(value, format)};
    };
    b = opcode.ends_with("ADD") ? number(1) : decoder.real(format.immediate());
    c = opcode.ends_with("MUL") ? number(rounding == Rounding::down ? 0.0 : -0.0)
                                : decoder.real(format.immediate());
  }

  Source a, b, c;
};

Handler single_arithmetic(Decoder& decoder) {
  const Rounding rounding = take_rounding(decoder);
  const bool flushed = decoder.take("FTZ"), saturated = decoder.take("SAT");
  const int scale = decoder.choose({"D8", "D4", "D2", "M1", "M2", "M4", "M8"}, 3) - 3;
  const Slot d = decoder.destination();
  const Terms terms(decoder, f32, rounding);
  if (rounding == Rounding::nearest && !flushed && !saturated && scale == 0) {
    return [=](Step& step) {
      Lanes result;
      multiply_add_lanes(result, step.read(terms.a), step.read(terms.b), step.read(terms.c));
      step.write(d, result);
    };
  }
  const auto compute = [=](uint32_t a, uint32_t b, uint32_t c) {
    double sum = fused(std::ldexp(single(a, flushed), scale), single(b, flushed),
                       single(c, flushed), rounding);
    if (flushed) sum = flush_result(sum, f32, rounding);
    return encode(saturated ? saturate(sum) : sum, f32, rounding);
  };
  return [=](Step& step) {
    step.write(d, each_lane(compute, step.read(terms.a), step.read(terms.b), step.read(terms.c)));
  };
}

// FMNMX3 has three numbers.
Handler single_extremum(Decoder& decoder) {
  const bool flushed = decoder.take("FTZ"), propagate_nan = decoder.take("NAN");
  const bool xor_signs = decoder.take("XORSIGN");
  const Slot d = decoder.destination();
  const Source a = decoder.real(), b = decoder.real();
  const Source c = decoder.at_predicate() ? b : decoder.real();
  const Predicate minimum = decoder.predicate();
  const auto choose = [=](uint32_t a, uint32_t b, uint32_t c, uint32_t minimum) {
    const double first = extremum(single(a, flushed), single(b, flushed), minimum, propagate_nan);
    return encode(extremum(first, single(c, flushed), minimum, propagate_nan), f32);
  };
  return [=](Step& step) {
    const Lanes chosen =
        each_lane(choose, step.read(a), step.read(b), step.read(c), ones_in(step.test(minimum)));
    if (!xor_signs) return step.write(d, chosen);
    const auto sign = [](auto... bits) {
      return encode(with_product_sign(as_float(bits)...), f32);
    };
    step.write(d,
               each_lane(sign, chosen, step.read(a.without_bars()), step.read(b.without_bars())));
  };
}

LaneMask compare_singles(const Lanes& a, const Lanes& b, int relations, bool flushed) {
  return lanes_where(
      [&](uint32_t a, uint32_t b) {
        return (relation_of(single(a, flushed), single(b, flushed)) & relations) != 0;
      },
      a, b);
}

Handler single_compare(Decoder& decoder) {
  const int relations = take_relations(decoder);
  const bool flushed = decoder.take("FTZ");
  const Comparison comparison(decoder);
  const Source a = decoder.real(), b = decoder.real();
  const Predicate other = decoder.predicate();
  return [=](Step& step) {
    const LaneMask outcome = compare_singles(step.read(a), step.read(b), relations, flushed);
    comparison.finish(step, outcome, ~outcome, other);
  };
}

// FSET.BF gives 1.0 or 0.0.
Handler single_set(Decoder& decoder) {
  decoder.require({"BF"});
  decoder.require({"AND"});
  const int relations = take_relations(decoder);
  const bool flushed = decoder.take("FTZ");
  const Slot d = decoder.destination();
  const Source a = decoder.real(), b = decoder.real();
  const Predicate other = decoder.predicate();
  return [=](Step& step) {
    const LaneMask outcome =
        compare_singles(step.read(a), step.read(b), relations, flushed) & step.test(other);
    step.write(d, each_lane([](uint32_t one) { return one * bits_of(1.0F); }, ones_in(outcome)));
  };
}

// FCHK asks whether a division needs its slow path. That path is right for all inputs, so this may
// choose it more often than silicon does.
Handler check_division(Decoder& decoder) {
  const Slot slow = decoder.predicate().slot;
  const Source a = decoder.real(), b = decoder.real();
  const auto extreme = [](uint32_t bits) {
    const float magnitude = std::abs(as_float(bits));
    return !(magnitude > 0x1p-60F && magnitude < 0x1p60F);
  };
  return [=](Step& step) {
    step.set(slow, lanes_where(extreme, step.read(a)) | lanes_where(extreme, step.read(b)));
  };
}

// MUFU. Silicon approximates these; here they are rounded from double precision.
Handler special_function(Decoder& decoder) {
  using Function = double (*)(double);
  const Function reciprocal = [](double x) { return 1 / x; };
  const Function reciprocal_root = [](double x) { return 1 / std::sqrt(x); };
  const int which = decoder.require(
      {"RCP64H", "RSQ64H", "TANH", "RCP", "RSQ", "SQRT", "EX2", "LG2", "SIN", "COS"});
  constexpr double turn = 2 * M_PI;
  const Function function = std::array<Function, 10>{
      reciprocal,
      reciprocal_root,
      [](double x) { return std::tanh(x); },
      reciprocal,
      reciprocal_root,
      [](double x) { return std::sqrt(x); },
      [](double x) { return std::exp2(x); },
      [](double x) { return std::log2(x); },
      [](double turns) { return std::sin(std::fmod(turns, 1) * turn); },
      [](double turns) { return std::cos(std::fmod(turns, 1) * turn); }}[which];
  const Format number = std::array{f32, f16, bf16}[decoder.choose({"F32", "F16", "BF16"}, 0)];
  const Format format =
      which < 2 ? Format{f64.exponent_bits, 20} : number;  // A double's upper word.
  const bool flushed = which != 2 && format != f16;
  const Slot d = decoder.destination();
  const int shift = decoder.take_suffix("H1") ? 16 : 0;
  Source a = decoder.real(format.immediate());
  if (which < 2 && a.kind == Source::Kind::immediate) a.value >>= 32;
  if (which < 2) a = {a.kind, a.slot, a.value, a.bank, a.keep >> 32, a.flip >> 32};
  const auto compute = [=](uint64_t bits) {
    bits = flushed ? flush(bits >> shift, format) : bits >> shift;
    bits = encode(function(which < 2 ? as_double(bits << 32) : decode(bits, format)), format);
    return flushed ? flush(bits, format) : bits;
  };
  return [=](Step& step) {
    step.write(d, each_lane(compute, step.read(a)),
               step.taint_of(a).field(shift / 8, format.bits() / 8));
  };
}

Handler double_arithmetic(Decoder& decoder) {
  const Rounding rounding = take_rounding(decoder);
  const Slot d = decoder.destination();
  const Terms terms(decoder, f64, rounding);
  const auto compute = [=](auto... bits) { return fused_doubles(bits..., rounding); };
  return [=](Step& step) {
    const auto read = [&](const Source& term) { return read_keeping_nan(step, term, f64); };
    step.write_wide(d, each_lane<WideLanes>(compute, read(terms.a), read(terms.b), read(terms.c)));
  };
}

// With .MIN or .MAX the first result says that a is the one, and the second, which `other` does not
// affect, that both are NaN.
Handler double_compare(Decoder& decoder) {
  const int extreme = decoder.choose({"MIN", "MAX"});
  const int relations = extreme == Decoder::absent ? take_relations(decoder) : 0;
  const Comparison comparison(decoder);
  const Source a = decoder.real(sass::float64_high), b = decoder.real(sass::float64_high);
  const Predicate other = decoder.predicate();
  return [=](Step& step) {
    using Doubles = std::array<double, warp_size>;
    const auto x = each_lane<Doubles>(as_double, step.read_wide(a));
    const auto y = each_lane<Doubles>(as_double, step.read_wide(b));
    if (extreme == Decoder::absent) {
      const LaneMask outcome = lanes_where(
          [&](double x, double y) { return (relation_of(x, y) & relations) != 0; }, x, y);
      return comparison.finish(step, outcome, ~outcome, other);
    }
    const auto first_wins = [&](double x, double y) {
      if (bits_of(x) == bits_of(y)) return extreme == 0 && !std::isnan(x);
      return !std::isnan(x) && bits_of(extremum(x, y, extreme == 0, false)) == bits_of(x);
    };
    const auto neither = [](double x, double y) { return std::isnan(x) && std::isnan(y); };
    comparison.finish(step, lanes_where(first_wins, x, y), 0, other);
    step.set(comparison.second(), lanes_where(neither, x, y));
  };
}

}  // namespace

Opcodes floating_opcodes() {
  return {{"FFMA", single_arithmetic},  {"FADD", single_arithmetic},  {"FMUL", single_arithmetic},
          {"UFFMA", single_arithmetic}, {"UFADD", single_arithmetic}, {"UFMUL", single_arithmetic},
          {"FMNMX", single_extremum},   {"FMNMX3", single_extremum},  {"UFMNMX", single_extremum},
          {"FSETP", single_compare},    {"UFSETP", single_compare},   {"FSET", single_set},
          {"UFSET", single_set},        {"FCHK", check_division},     {"MUFU", special_function},
          {"DFMA", double_arithmetic},  {"DADD", double_arithmetic},  {"DMUL", double_arithmetic},
          {"DSETP", double_compare}};
}

}  // namespace warpwright::emulator
