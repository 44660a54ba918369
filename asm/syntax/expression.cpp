#include "asm/syntax/expression.hpp"

#include <fmt/core.h>

#include <charconv>

namespace warpwright::sass {
namespace {

constexpr int deepest_nesting = 100;
constexpr int product_strength = 6;

// 0 for what is not a binary operator. '<' and '>' stand for the shifts.
constexpr int strength(char operation) {
  switch (operation) {
    case '|':
      return 1;
    case '^':
      return 2;
    case '&':
      return 3;
    case '<':
    case '>':
      return 4;
    case '+':
    case '-':
      return 5;
    case '*':
    case '/':
    case '%':
      return product_strength;
    default:
      return 0;
  }
}

}  // namespace

int64_t ExpressionParser::expression() { return binary(1); }

int64_t ExpressionParser::product() { return binary(product_strength); }

int64_t ExpressionParser::bounded(int64_t low, int64_t high, std::string_view what) {
  const Place where = scanner_.place();
  const int64_t value = expression();
  if (value < low || value > high) {
    scanner_.fail(where,
                  fmt::format("{} is {}, but must be from {} to {}", what, value, low, high));
  }
  return value;
}

int64_t ExpressionParser::add(int64_t left, int64_t right, const Place& where) {
  return apply('+', left, right, where);
}

int64_t ExpressionParser::binary(int weakest) {
  int64_t value = unary();
  while (strength(scanner_.peek()) >= weakest) {
    const Place where = scanner_.place();
    const char operation = scanner_.peek();
    scanner_.accept(operation);
    if (operation == '<' || operation == '>') scanner_.expect(operation, "to complete the shift");
    value = apply(operation, value, binary(strength(operation) + 1), where);
  }
  return value;
}

int64_t ExpressionParser::apply(char operation, int64_t left, int64_t right, const Place& where) {
  if ((operation == '/' || operation == '%') && right == 0) {
    scanner_.fail(where, "division by zero");
  }
  if ((operation == '<' || operation == '>') && (right < 0 || right > 63)) {
    scanner_.fail(where, fmt::format("the shift is {}, but must be from 0 to 63", right));
  }
  __int128_t result = left;
  if (operation == '|') result |= right;
  if (operation == '^') result ^= right;
  if (operation == '&') result &= right;
  if (operation == '<') result *= __int128_t{1} << right;
  if (operation == '>') result >>= right;
  if (operation == '+') result += right;
  if (operation == '-') result -= right;
  if (operation == '*') result *= right;
  if (operation == '/') result /= right;
  if (operation == '%') result %= right;
  if (result != static_cast<int64_t>(result)) scanner_.fail(where, "the result overflows 64 bits");
  return static_cast<int64_t>(result);
}

int64_t ExpressionParser::unary() {
  if (is_digit(scanner_.peek())) return literal();
  if (starts_name(scanner_.peek()) && names_ != nullptr) return named();

  const Place where = scanner_.place();
  if (++depth_ > deepest_nesting) scanner_.fail(where, "this expression is nested too deeply");
  int64_t value = 0;
  if (scanner_.accept('-')) {
    value = static_cast<int64_t>(-static_cast<uint64_t>(unary()));
  } else if (scanner_.accept('+')) {
    value = unary();
  } else if (scanner_.accept('~')) {
    value = ~unary();
  } else if (scanner_.accept('(')) {
    value = expression();
    scanner_.expect(')', "to close the parenthesis");
  } else {
    scanner_.fail_expecting("a number");
  }
  --depth_;
  return value;
}

int64_t ExpressionParser::literal() {
  const Place where = scanner_.place();
  const std::string_view text = scanner_.dotted_word();
  const bool hexadecimal = text.starts_with("0x") || text.starts_with("0X");
  const char* end = text.data() + text.size();
  uint64_t value = 0;
  const auto read =
      std::from_chars(text.data() + (hexadecimal ? 2 : 0), end, value, hexadecimal ? 16 : 10);
  if (read.ec == std::errc::result_out_of_range || (!hexadecimal && value > INT64_MAX)) {
    scanner_.fail(where, fmt::format("{:.40} does not fit in 64 bits", text));
  }
  if (read.ec != std::errc() || read.ptr != end) {
    scanner_.fail(where, fmt::format("'{:.40}' is not an integer", text));
  }
  saw_hexadecimal_ |= hexadecimal;
  return static_cast<int64_t>(value);
}

int64_t ExpressionParser::named() {
  const Place where = scanner_.place();
  std::string_view name = scanner_.word();
  const bool wants_offset = name == "offset_of" && scanner_.accept('(');
  if (wants_offset) {
    name = scanner_.word();
    scanner_.expect(')', "after the parameter's name");
  }
  const Meaning* meaning = names_->find(name);
  if (meaning == nullptr && !physical_register(name)) names_->fail_unknown(name, where);
  if (meaning == nullptr ||
      meaning->kind != (wants_offset ? Meaning::Kind::parameter : Meaning::Kind::number)) {
    scanner_.fail(where, wants_offset ? fmt::format("'{}' is not a parameter", name)
                                      : fmt::format("'{}' is not known until the kernel runs, so "
                                                    "it cannot be part of a number",
                                                    name));
  }
  return meaning->value;
}

}  // namespace warpwright::sass
