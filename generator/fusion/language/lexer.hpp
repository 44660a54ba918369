// An expression's text as tokens.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace warpwright::fusion {

struct Token {
  enum class Kind : std::uint8_t { name, number, symbol, end };

  Kind kind;
  std::string_view text;  // A part of the source. A line's end outside parentheses is a symbol.
};

// The last token is an `end`. Any character that begins no other token is a symbol.
std::vector<Token> tokenize(std::string_view source);

// The message with the line and column of `place`, which points into the source, and a caret.
std::string point_at(std::string_view source, const char* place, std::string_view message);

}  // namespace warpwright::fusion
