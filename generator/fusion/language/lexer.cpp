#include "generator/fusion/language/lexer.hpp"

#include <algorithm>
#include <cctype>

#include "lib/status.hpp"

namespace warpwright::fusion {
namespace {

bool is_digit(unsigned char letter) { return std::isdigit(letter) != 0; }
bool is_word(unsigned char letter) {
  return letter < 128 && (std::isalnum(letter) || letter == '_');
}
bool continues_character(unsigned char byte) { return (byte & 0xc0) == 0x80; }

Token next_token(std::string_view rest) {
  std::size_t length = 1;
  const auto take_while = [&](auto belongs) {
    while (length < rest.size() && belongs(rest[length])) ++length;
    return rest.substr(0, length);
  };
  if (is_digit(rest[0]) || (rest[0] == '.' && rest.size() > 1 && is_digit(rest[1]))) {
    return {Token::Kind::number, take_while([&](char letter) {
              const bool in_exponent = (rest[length - 1] | 0x20) == 'e' && !rest.starts_with("0x");
              return is_word(letter) || letter == '.' ||
                     (in_exponent && (letter == '+' || letter == '-'));
            })};
  }
  if (is_word(rest[0])) return {Token::Kind::name, take_while(is_word)};
  for (const std::string_view pair : {"**", "//", "<<", ">>", "<=", ">=", "==", "!="}) {
    if (rest.starts_with(pair)) return {Token::Kind::symbol, rest.substr(0, 2)};
  }
  return {Token::Kind::symbol, take_while(continues_character)};
}

}  // namespace

std::vector<Token> tokenize(std::string_view source) {
  std::vector<Token> tokens;
  int open_parentheses = 0;
  while (!source.empty()) {
    const char first = source[0];
    if (first == '#') {
      source.remove_prefix(std::min(source.find('\n'), source.size()));
    } else if (first == ' ' || first == '\t' || first == '\r' ||
               (first == '\n' && open_parentheses > 0)) {
      source.remove_prefix(1);
    } else {
      open_parentheses += int{first == '('} - int{first == ')'};
      tokens.push_back(next_token(source));
      source.remove_prefix(tokens.back().text.size());
    }
  }
  tokens.push_back({Token::Kind::end, source});
  return tokens;
}

std::string point_at(std::string_view source, const char* place, std::string_view message) {
  constexpr std::size_t context = 60;
  const std::string_view before(source.data(), place);
  const std::size_t line_start = before.rfind('\n') + 1;
  const std::size_t column = before.size() - line_start;
  const std::size_t indent = std::min(column, context);
  std::string excerpt(source.substr(before.size() - indent, indent + context));
  excerpt.resize(std::min(excerpt.find_first_of("\r\n", indent), excerpt.size()));
  std::ranges::replace(excerpt, '\t', ' ');
  const bool has_lines = source.find('\n') != std::string_view::npos;
  const std::string line =
      has_lines ? runtime::concat("line ", std::ranges::count(before, '\n') + 1, ", ") : "";
  return runtime::concat(line, "column ", column + 1, ": ", message, "\n  ", excerpt, "\n  ",
                         std::string(indent, ' '), "^");
}

}  // namespace warpwright::fusion
