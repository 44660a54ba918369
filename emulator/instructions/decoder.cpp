#include "emulator/instructions/decoder.hpp"

#include <fmt/core.h>

namespace warpwright::emulator {
namespace {

using sass::OperandKind;

int position(Decoder::Names names, sass::Symbol symbol) {
  const auto found = std::ranges::find(names, symbol.text());
  return found == names.end() ? Decoder::absent : static_cast<int>(found - names.begin());
}

Slot slot_or_zero(const std::optional<sass::Register>& reg) { return reg ? Slot(*reg) : Slot(); }

}  // namespace

bool Decoder::take(std::string_view modifier) { return choose({modifier}) != absent; }

int Decoder::choose(Names names, int otherwise) {
  for (auto modifier = rest_.modifiers.begin(); modifier != rest_.modifiers.end(); ++modifier) {
    const int found = position(names, *modifier);
    if (found == absent) continue;
    rest_.modifiers.erase(modifier);
    return found;
  }
  return otherwise;
}

int Decoder::require(Names names) {
  const int found = choose(names);
  if (found == absent) refuse(fmt::format("without .{} or its like", *names.begin()));
  return found;
}

std::string_view Decoder::take_first() {
  if (rest_.modifiers.empty()) refuse("without modifiers");
  const std::string_view first = rest_.modifiers.front().text();
  take(first);
  return first;
}

void Decoder::ignore(Names names) {
  while (choose(names) != absent) {
  }
}

sass::Operand& Decoder::peek() {
  if (operands_left() == 0) refuse("with so few operands");
  return rest_.operands[next_];
}

bool Decoder::at(OperandKind kind) const {
  return operands_left() > 0 && rest_.operands[next_].kind == kind;
}

bool Decoder::at_predicate() const {
  return at(OperandKind::reg) && slot_or_zero(rest_.operands[next_].base).is_predicate();
}

bool Decoder::take_suffix(std::string_view suffix) { return choose_suffix({suffix}) != absent; }

int Decoder::choose_suffix(Names names, int otherwise) {
  for (sass::Symbol& suffix : peek().suffixes) {
    const int found = position(names, suffix);
    if (found == absent) continue;
    suffix = {};
    return found;
  }
  return otherwise;
}

const sass::Operand& Decoder::operand(OperandKind kind) {
  const sass::Operand& next = peek();
  if (next.kind != kind) refuse(fmt::format("with that kind of operand {}", next_ + 1));
  for (const sass::Symbol suffix : next.suffixes) {
    if (!suffix.empty()) refuse(fmt::format("with .{} on an operand", suffix.text()));
  }
  ++next_;
  return next;
}

Slot Decoder::destination() {
  if (at_predicate()) refuse(fmt::format("with a predicate as operand {}", next_ + 1));
  return slot_or_zero(operand(OperandKind::reg).base);
}

Predicate Decoder::predicate() {
  if (!at_predicate()) refuse(fmt::format("without a predicate as operand {}", next_ + 1));
  const sass::Operand& next = operand(OperandKind::reg);
  return {slot_or_zero(next.base), next.invert};
}

Predicate Decoder::optional_predicate(bool otherwise) {
  return at_predicate() ? predicate() : Predicate{.invert = !otherwise};
}

Source Decoder::source() {
  if (at(OperandKind::integer)) {
    return {.kind = Source::Kind::immediate,
            .value = static_cast<uint64_t>(operand(OperandKind::integer).value)};
  }
  if (!at(OperandKind::constant)) return Source::of(destination());
  const sass::Operand& next = operand(OperandKind::constant);
  if (next.descriptor) refuse("with a bindless constant bank");
  return {.kind = Source::Kind::constant,
          .slot = slot_or_zero(next.base ? next.base : next.uniform),
          .value = static_cast<uint64_t>(next.value),
          .bank = next.bank};
}

Source Decoder::integer() {
  const sass::Operand& next = peek();
  if (next.absolute) refuse("with an absolute value");
  Source result = source();
  if (next.negate || next.invert) result.flip = ~uint64_t{0};
  result.increment = next.negate ? 1 : 0;
  return result;
}

Source Decoder::real(sass::FloatFormat format) {
  const int width = 1 + format.exponent_bits + format.fraction_bits;
  const bool is_double = format.exponent_bits == sass::float64_high.exponent_bits;
  if (at(OperandKind::floating)) {
    uint64_t bits = 0;
    for (int filled = 0; filled < 32 && at(OperandKind::floating); filled += width) {
      const auto narrowed = sass::narrow(operand(OperandKind::floating).value, format);
      if (!narrowed) refuse("with that immediate");
      bits = bits << width | *narrowed;
    }
    return {.kind = Source::Kind::immediate, .value = is_double ? bits << 32 : bits};
  }
  const uint64_t signs = is_double ? uint64_t{1} << 63 : width == 16 ? 0x80008000 : 0x80000000;
  const sass::Operand& next = peek();
  Source result = source();
  if (next.absolute) result.keep = ~signs;
  if (next.negate) result.flip = signs;
  return result;
}

Address Decoder::address(bool wide) {
  const int base_width = choose_suffix({"U32", "64"});
  const uint32_t scale = 1U << choose_suffix({"X1", "X2", "X4", "X8", "X16"}, 0);
  const sass::Operand& next = operand(OperandKind::memory);
  return {.base = slot_or_zero(next.base),
          .uniform = slot_or_zero(next.uniform),
          .wide_base = base_width == absent ? wide && !next.uniform : base_width == 1,
          .wide_uniform = wide,
          .scale = scale,
          .offset = next.value};
}

void Decoder::refuse(std::string_view what) const {
  throw Fault{Kind::unsupported,
              fmt::format("the emulator does not know {} {}", opcode(), what),
              {{"docs/emulator.md says how to add an instruction form"}}};
}

void Decoder::finish() const {
  if (!rest_.modifiers.empty()) refuse(fmt::format("with .{}", rest_.modifiers.front().text()));
  if (operands_left() != 0) refuse("with so many operands");
}

}  // namespace warpwright::emulator
