#include "asm/syntax/operand_parser.hpp"

#include <fmt/core.h>

#include <charconv>

#include "asm/isa/float_format.hpp"

namespace warpwright::sass {
namespace {

constexpr int64_t sign_bit = INT64_MIN;
constexpr int64_t infinity_bits = 0x7ff0000000000000;
constexpr int64_t quiet_nan_bits = 0x7ff8000000000000;

// 0F and 8 hex digits, or 0D and 16, as in PTX. Gives the bits of the equal double.
std::optional<int64_t> exact_float(std::string_view text) {
  if (text.size() < 10 || text[0] != '0') return std::nullopt;
  const bool single = (text[1] == 'F' || text[1] == 'f') && text.size() == 10;
  if (!single && !((text[1] == 'D' || text[1] == 'd') && text.size() == 18)) return std::nullopt;
  uint64_t bits = 0;
  const char* end = text.data() + text.size();
  if (std::from_chars(text.data() + 2, end, bits, 16).ptr != end) return std::nullopt;
  return single ? widen(static_cast<uint32_t>(bits), float32) : static_cast<int64_t>(bits);
}

// The instruction set decides which keywords exist; here it is enough that one looks like them.
bool looks_like_keyword(std::string_view text) {
  if (text.starts_with("SR") || text.starts_with("gsb") || text.starts_with("Rpc")) return true;
  if (text.size() >= 2 && is_digit(text[0]) && text[1] == 'D') return true;
  return !text.empty() && is_upper(text[0]) && std::ranges::none_of(text, is_lower);
}

}  // namespace

Operand OperandParser::operand(size_t index, bool jumps) {
  Operand operand;
  const char first = scanner_.peek();
  const Scanner::Position start = scanner_.position();
  if (first == '[') {
    operand.kind = OperandKind::memory;
    read_address(operand);
    read_suffixes(operand);
  } else if (first == '{') {
    read_set(operand);
  } else if (!accept_value(operand)) {
    operand = {};
    scanner_.rewind(start);
    const bool bare_label = jumps && (first == '.' || starts_name(first));
    if (first == '`' || bare_label) {
      read_label(operand, index, jumps);
    } else if (!accept_float(operand) && !accept_keyword(operand)) {
      if (!in_name(first) && std::string_view("+-~(").find(first) == std::string_view::npos) {
        scanner_.fail_expecting("an operand");
      }
      ExpressionParser parser = numbers();
      operand = Operand::integer(parser.expression());
      operand.hexadecimal = parser.saw_hexadecimal();
    }
  }
  return operand;
}

std::optional<Register> OperandParser::accept_register() {
  const Place where = scanner_.place();
  const Scanner::Position start = scanner_.position();
  const std::string_view name = scanner_.word();
  if (const std::optional<Register> reg = physical_register(name)) {
    if (reg->is_zero() || reg->index < file_size(reg->file)) return reg;
    scanner_.fail(where, fmt::format("there is no register {}", name),
                  {fmt::format("the numbers end at {}", file_size(reg->file) - 1)});
  }
  const Meaning* meaning = is_digit(name.empty() ? '0' : name[0]) ? nullptr : names_.find(name);
  if (meaning == nullptr || meaning->kind != Meaning::Kind::variable || two_brackets_follow()) {
    scanner_.rewind(start);
    return std::nullopt;
  }
  const Variable& variable = kernel_.variables[meaning->value];
  int64_t element = 0;
  if (scanner_.accept('[')) {
    element = numbers().expression();
    scanner_.expect(']', "after the element's number");
  }
  if (element < 0 || element >= variable.count) {
    scanner_.fail(where, fmt::format("'{}' has no element {}", name, element),
                  {fmt::format("it is declared with {}, numbered from 0", variable.count)});
  }
  return Register::named(variable.file, static_cast<int>(meaning->value),
                         static_cast<int>(element));
}

// Tells the bank c[0x0][0x10] from an element of something that the author has called c.
bool OperandParser::two_brackets_follow() {
  if (scanner_.adjacent() != '[') return false;
  size_t ahead = 1;
  for (int depth = 1; depth > 0; ++ahead) {
    const char c = scanner_.adjacent(ahead);
    if (c == '\n' || ahead > 200) return false;
    depth += static_cast<int>(c == '[') - static_cast<int>(c == ']');
  }
  if (scanner_.adjacent(ahead) == ' ') ++ahead;
  return scanner_.adjacent(ahead) == '[';
}

// A register, constant or address, with the signs around it.
bool OperandParser::accept_value(Operand& operand) {
  operand.negate = scanner_.accept('-');
  operand.invert = scanner_.accept('!') || scanner_.accept('~');
  operand.absolute = scanner_.accept('|');
  if (!starts_name(scanner_.peek())) return false;

  operand.base = accept_register();
  if (!operand.base) {
    const Place where = scanner_.place();
    const std::string_view name = scanner_.word();
    const Meaning* meaning = two_brackets_follow() ? nullptr : names_.find(name);
    if (meaning != nullptr && meaning->kind == Meaning::Kind::parameter) {
      read_parameter(operand, name, *meaning);
    } else if (meaning != nullptr || !accept_bracketed(operand, name)) {
      if (meaning == nullptr && (operand.invert || operand.absolute)) {
        names_.fail_unknown(name, where);
      }
      return false;
    }
  }
  read_suffixes(operand);
  if (operand.absolute) {
    scanner_.expect('|', "to close the absolute value");
    read_suffixes(operand);
  }
  return true;
}

void OperandParser::read_parameter(Operand& operand, std::string_view name,
                                   const Meaning& parameter) {
  operand.kind = OperandKind::constant;
  operand.value = parameter.value;
  if (!scanner_.accept('[')) return;
  const int64_t last_word = (parameter.size - 1) / 4;
  operand.value += 4 * numbers().bounded(0, last_word, fmt::format("the word of '{}'", name));
  scanner_.expect(']', "after the word's number");
}

bool OperandParser::accept_bracketed(Operand& operand, std::string_view name) {
  if (scanner_.adjacent() != '[') return false;
  if (name == "c") {
    operand.kind = OperandKind::constant;
    scanner_.accept('[');
    operand.bank = static_cast<uint8_t>(numbers().bounded(0, 31, "the constant bank"));
    scanner_.expect(']', "after the bank");
  } else if (name == "cx" || (name == "desc" && two_brackets_follow())) {
    operand.kind = name == "cx" ? OperandKind::constant : OperandKind::memory;
    operand.descriptor = read_descriptor();
  } else if (name.ends_with("desc") || name == "tmem" || name == "a") {
    operand.kind = OperandKind::memory;
    operand.name = Symbol(name);
  } else {
    return false;
  }
  read_address(operand);
  return true;
}

Register OperandParser::read_descriptor() {
  scanner_.accept('[');
  const Place where = scanner_.place();
  const std::optional<Register> reg = accept_register();
  if (!reg && starts_name(scanner_.peek())) {
    const std::string_view name = scanner_.word();
    if (names_.find(name) == nullptr) names_.fail_unknown(name, where);
  }
  if (!reg || reg->file != RegisterFile::uniform) {
    scanner_.fail(where, "a descriptor must be in a uniform register");
  }
  scanner_.expect(']', "after the descriptor");
  return *reg;
}

void OperandParser::read_address(Operand& operand) {
  scanner_.expect('[', "to begin the address");
  do {
    const Place where = scanner_.place();
    if (const std::optional<Register> reg = accept_register()) {
      const bool uniform = reg->file == RegisterFile::uniform;
      std::optional<Register>& part = uniform ? operand.uniform : operand.base;
      if (part || (!uniform && reg->file != RegisterFile::general)) {
        scanner_.fail(where, "an address adds up one register, one uniform register and a number");
      }
      part = reg;
      read_suffixes(operand);
    } else {
      ExpressionParser parser = numbers();
      operand.value = parser.add(operand.value, parser.product(), where);
    }
  } while (scanner_.accept('+') || scanner_.peek() == '-');
  scanner_.expect(']', "to end the address");
  if (operand.base && operand.base->is_zero()) operand.base.reset();
}

void OperandParser::read_suffixes(Operand& operand) {
  while (scanner_.adjacent() == '.') {
    const Place where = scanner_.place();
    const std::string_view suffix = scanner_.suffix();
    if (suffix.empty()) scanner_.fail(where, "a suffix must follow this dot");
    if (suffix == "reuse") {
      operand.reuse = true;
    } else if (!operand.add_suffix(Symbol(suffix))) {
      scanner_.fail(where, "this operand has too many suffixes");
    }
  }
}

void OperandParser::read_set(Operand& operand) {
  operand.kind = OperandKind::set;
  scanner_.accept('{');
  if (scanner_.accept('}')) return;
  do {
    operand.value |= int64_t{1} << numbers().bounded(0, 31, "a member of the set");
  } while (scanner_.accept(','));
  scanner_.expect('}', "to end the set");
}

void OperandParser::read_label(Operand& operand, size_t index, bool jumps) {
  operand.kind = jumps ? OperandKind::target : OperandKind::integer;
  const bool quoted = scanner_.accept('`');
  if (quoted) scanner_.expect('(', "after '`'");
  const Place where = scanner_.place();
  const std::string_view name = scanner_.dotted_word();
  if (name.empty()) scanner_.fail_expecting("a label");
  names_.use_label(name, index, where);
  if (!quoted) return;
  if (scanner_.peek() == '+' || scanner_.peek() == '-') {
    operand.value = numbers().bounded(INT32_MIN, INT32_MAX, "the distance from the label");
  }
  scanner_.expect(')', "after the label");
}

bool OperandParser::accept_float(Operand& operand) {
  const Place where = scanner_.place();
  const Scanner::Position start = scanner_.position();
  const bool negative = scanner_.accept('-');
  if (!negative) scanner_.accept('+');
  const std::string_view text = scanner_.number();

  std::optional<int64_t> bits = exact_float(text);
  if (text == "INF") bits = infinity_bits;
  if (text == "QNAN") bits = quiet_nan_bits;
  if (!bits && !text.empty() && is_digit(text[0]) && !text.starts_with("0x") &&
      !text.starts_with("0X") &&
      (text.find_first_of(".eE") != std::string_view::npos || scanner_.adjacent() == '.')) {
    double real = 0;
    const auto read = std::from_chars(text.data(), text.data() + text.size(), real);
    if (read.ec != std::errc() || read.ptr != text.data() + text.size()) {
      scanner_.fail(where, fmt::format("'{:.40}' is not a number that a double can hold", text));
    }
    bits = std::bit_cast<int64_t>(real);
  }
  if (!bits) {
    scanner_.rewind(start);
    return false;
  }
  operand.kind = OperandKind::floating;
  operand.value = negative ? *bits ^ sign_bit : *bits;
  scanner_.peek();  // nvdisasm puts a space after INF and QNAN.
  read_suffixes(operand);
  return true;
}

bool OperandParser::accept_keyword(Operand& operand) {
  const Scanner::Position start = scanner_.position();
  const std::string_view text = scanner_.dotted_word();
  if (!looks_like_keyword(text) || names_.find(text) != nullptr || scanner_.adjacent() == '[') {
    scanner_.rewind(start);
    return false;
  }
  operand = Operand::keyword(Symbol(text));
  return true;
}

}  // namespace warpwright::sass
