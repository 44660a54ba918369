// Conversions between number formats.
#include "emulator/instructions/number.hpp"

namespace warpwright::emulator {
namespace {

struct IntegerType {
  int bits;
  bool is_signed;
};

IntegerType take_integer_type(Decoder& decoder) {
  const int type = decoder.choose({"U8", "S8", "U16", "S16", "U32", "S32", "U64", "S64"}, 5);
  return {8 << (type / 2), type % 2 == 1};
}

Format take_format(Decoder& decoder) {
  return std::array{f32, f64, f16, bf16}[decoder.choose({"F32", "F64", "F16", "BF16"}, 0)];
}

// A source of 8 to 64 bits; a narrow one may be any part of its register.
class Field {
 public:
  Field(Decoder& decoder, int bits, std::optional<Format> format)
      : format_(format),
        bytes_(bits / 8),
        first_byte_(
            decoder.choose_suffix({"B0", "B1", "B2", "B3"}, decoder.take_suffix("H1") ? 2 : 0)),
        source_(format ? decoder.real(format->immediate()) : decoder.integer()) {}

  WideLanes read(Step& step) const {
    if (format_ && bytes_ >= 4) return read_keeping_nan(step, source_, *format_);
    if (bytes_ == 8) return step.read_wide(source_);
    const Lanes words = step.read(source_);
    step.collected = step.taint_of(source_).field(first_byte_, bytes_);
    const uint64_t mask = (uint64_t{1} << (8 * bytes_)) - 1;
    return each_lane<WideLanes>([&](uint32_t word) { return word >> (8 * first_byte_) & mask; },
                                words);
  }

 private:
  std::optional<Format> format_;
  int bytes_;
  int first_byte_;
  Source source_;
};

// `d, a`, where `function` converts one lane's bits.
Handler convert(Decoder& decoder, int result_bits, int source_bits,
                std::optional<Format> source_format,
                const std::function<uint64_t(uint64_t)>& function) {
  const Slot d = decoder.destination();
  const Field a(decoder, source_bits, source_format);
  return [=](Step& step) {
    const auto results = each_lane<WideLanes>(function, a.read(step));
    if (result_bits == 64) return step.write_wide(d, results);
    step.write(d, each_lane([](uint64_t bits) { return static_cast<uint32_t>(bits); }, results));
  };
}

Handler integer_to_float(Decoder& decoder) {
  const Format format = take_format(decoder);
  const IntegerType type = take_integer_type(decoder);
  const Rounding rounding = take_rounding(decoder);
  return convert(decoder, format.bits(), type.bits, std::nullopt, [=](uint64_t bits) {
    const uint64_t sign = uint64_t{1} << (type.bits - 1);
    const bool negative = type.is_signed && (bits & sign) != 0;
    return encode(negative, negative ? 2 * sign - bits : bits, 0, format, rounding);
  });
}

// Decodes and rounds to a whole number, as F2I's and FRND's modifiers say.
struct WholeNumber {
  explicit WholeNumber(Decoder& decoder)
      : format(take_format(decoder)),
        flushed(decoder.take("FTZ")),
        direction(decoder.choose({"ROUND", "FLOOR", "CEIL", "TRUNC"}, 0)) {}

  double operator()(uint64_t bits) const {
    const double value = decode(flushed ? flush(bits, format) : bits, format);
    return std::array{std::nearbyint(value), std::floor(value), std::ceil(value),
                      std::trunc(value)}[direction];
  }

  Format format;
  bool flushed;
  int direction;
};

Handler float_to_integer(Decoder& decoder) {
  const WholeNumber whole(decoder);
  const IntegerType type = take_integer_type(decoder);
  const uint64_t sign = uint64_t{1} << (type.bits - 1);
  const uint64_t for_nan = decoder.take("NTZ") ? 0 : sign;
  const uint64_t highest = type.is_signed ? sign - 1 : 2 * sign - 1;
  const double limit = std::ldexp(1, type.bits - (type.is_signed ? 1 : 0));
  return convert(decoder, type.bits, whole.format.bits(), whole.format, [=](uint64_t bits) {
    const double value = whole(bits);
    if (std::isnan(value)) return for_nan;
    if (value >= limit) return highest;
    if (value >= 0) return static_cast<uint64_t>(value);
    return type.is_signed ? static_cast<uint64_t>(static_cast<int64_t>(std::max(value, -limit)))
                          : 0;
  });
}

// A NaN keeps its sign and the top of its payload when either side is a double.
uint64_t recode(double value, uint64_t bits, Format from, Format to, Rounding rounding) {
  if (!std::isnan(value) || (from != f64 && to != f64)) return encode(value, to, rounding);
  const uint64_t payload = bits << (64 - from.fraction_bits) | uint64_t{1} << 63;
  return (std::signbit(value) ? to.sign() : 0) | to.infinity() | payload >> (64 - to.fraction_bits);
}

Handler round_to_whole(Decoder& decoder) {
  const WholeNumber whole(decoder);
  const Format format = whole.format;
  return convert(decoder, format.bits(), format.bits(), format, [=](uint64_t bits) {
    return recode(whole(bits), bits, format, format, Rounding::nearest);
  });
}

Handler float_to_float(Decoder& decoder) {
  const Format to = take_format(decoder), from = take_format(decoder);
  const Rounding rounding = take_rounding(decoder);
  const bool flushed = decoder.take("FTZ");
  return convert(decoder, to.bits(), from.bits(), from, [=](uint64_t bits) {
    if (flushed && from == f32) bits = flush(bits, f32);
    const double value = decode(bits, from);
    const bool flushes_result = flushed && to != f64;
    return recode(flushes_result ? flush_result(value, to, rounding) : value, bits, from, to,
                  rounding);
  });
}

// F2FP converts two numbers and packs them. Its name says where they come from: a and b (PACK_AB),
// or the two narrow parts of b (UNPACK_B). MERGE_C fills the upper half with c's lower one.
Handler convert_pair(Decoder& decoder) {
  // Before sm_89 the name leaves out F16 for the result, and F32 for the source.
  const auto format = [&](int otherwise) {
    return std::array{f32, f16, bf16, tf32, e4m3, e5m2}[decoder.choose(
        {"F32", "F16", "BF16", "TF32", "E4M3", "E5M2"}, otherwise)];
  };
  const Format to = format(1), from = format(0);
  const int layout =
      decoder.require({"PACK_AB", "PACK_AB_MERGE_C", "UNPACK_B", "UNPACK_B_MERGE_C", "PACK_B"});
  const bool finite = decoder.take("SATFINITE"), relu = decoder.take("RELU");
  const Rounding rounding = take_rounding(decoder);
  const Slot d = decoder.destination();

  struct Part {
    Source source;
    int from_byte, bytes, to_byte;
  };
  std::vector<Part> parts;
  const int from_bytes = from.bits() / 8, to_bytes = to == tf32 ? 4 : to.bits() / 8;
  if (layout < 2) parts.push_back({decoder.real(), 0, from_bytes, to_bytes});
  const int first_byte = decoder.take_suffix("H1") ? 2 : 0;
  const Source b = from == f32 ? decoder.real() : decoder.integer();
  parts.push_back({b, first_byte, from_bytes, 0});
  if (layout == 2 || layout == 3)
    parts.push_back({b, first_byte + from_bytes, from_bytes, to_bytes});
  const Source c = layout % 2 == 1 ? decoder.integer() : Source();

  const auto narrow = [=](uint32_t bits) {
    double value = decode(bits, from);
    if (relu) value = extremum(value, 0, false, true);
    const double most = decode(to.largest(), to);
    if (finite && std::abs(value) > most) value = std::copysign(most, value);
    return encode(value, to, rounding) << (8 * to_bytes - to.bits());
  };
  return [=](Step& step) {
    Lanes packed = each_lane([](uint32_t c) { return c << 16; }, step.read(c));
    const Taint& merged = step.taint_of(c);
    Taint taint{{0, 0, merged.bytes[0], merged.bytes[1]}};
    for (const Part& part : parts) {
      const Lanes words = step.read(part.source);
      for (int lane = 0; lane < warp_size; ++lane) {
        packed[lane] |= narrow(words[lane] >> (8 * part.from_byte)) << (8 * part.to_byte);
      }
      std::fill_n(&taint.bytes[part.to_byte], to_bytes,
                  step.taint_of(part.source).field(part.from_byte, part.bytes).lanes());
    }
    taint.origin = step.collected.origin;
    step.write(d, packed, taint);
  };
}

// I2I narrows a. I2IP and F2IP pack the narrowed b and a below the rest of c. All saturate.
Handler narrow_integers(Decoder& decoder) {
  const bool packs = decoder.opcode().ends_with("P"),
             from_real = decoder.opcode().ends_with("F2IP");
  const int nibbles = decoder.choose({"U4", "S4"});
  const IntegerType type =
      nibbles == Decoder::absent ? take_integer_type(decoder) : IntegerType{4, nibbles == 1};
  const WholeNumber whole(decoder);
  decoder.require({from_real ? "NTZ" : "SAT"});
  decoder.take("S32");
  const Slot d = decoder.destination();
  const auto number = [&] { return from_real ? decoder.real() : decoder.integer(); };
  const Source a = packs ? number() : Source(), b = number();
  if (type.bits == 4) decoder.take_suffix("24");  // How many bits of c remain.
  const Source c = packs ? decoder.integer() : Source();
  const int range = 1 << type.bits, least = type.is_signed ? -range / 2 : 0;
  const auto narrow = [=](uint32_t bits) {
    const double value = from_real ? whole(bits) : static_cast<int>(bits);
    if (std::isnan(value)) return 0;
    return static_cast<int>(std::clamp<double>(value, least, least + range - 1)) &
           (packs ? range - 1 : -1);
  };
  const auto pack = [=](uint32_t a, uint32_t b, uint64_t c) {
    return (c << type.bits | narrow(a)) << type.bits | narrow(b);
  };
  return
      [=](Step& step) { step.write(d, each_lane(pack, step.read(a), step.read(b), step.read(c))); };
}

}  // namespace

Opcodes conversion_opcodes() {
  return {{"I2F", integer_to_float},  {"I2FP", integer_to_float},  {"F2I", float_to_integer},
          {"FRND", round_to_whole},   {"F2F", float_to_float},     {"F2FP", convert_pair},
          {"I2I", narrow_integers},   {"I2IP", narrow_integers},   {"F2IP", narrow_integers},
          {"UI2F", integer_to_float}, {"UI2FP", integer_to_float}, {"UF2I", float_to_integer},
          {"UFRND", round_to_whole},  {"UF2F", float_to_float},    {"UF2FP", convert_pair},
          {"UI2I", narrow_integers},  {"UI2IP", narrow_integers},  {"UF2IP", narrow_integers}};
}

}  // namespace warpwright::emulator
