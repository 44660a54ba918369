// A cursor over SASS text that knows where it is. Line ends are significant; comments are not.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "asm/program.hpp"

namespace warpwright::sass {

constexpr bool is_digit(char c) { return c >= '0' && c <= '9'; }
constexpr bool is_upper(char c) { return c >= 'A' && c <= 'Z'; }
constexpr bool is_lower(char c) { return c >= 'a' && c <= 'z'; }
constexpr bool starts_name(char c) { return is_upper(c) || is_lower(c) || c == '_' || c == '$'; }
constexpr bool in_name(char c) { return starts_name(c) || is_digit(c); }
constexpr int hex_value(char c) {  // -1 for what is not a digit.
  if (is_digit(c)) return c - '0';
  const int lower = c | 0x20;
  return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : -1;
}

// Every member that looks at the text first skips blanks and comments, unless it says "adjacent".
class Scanner {
 public:
  struct Position {
    size_t offset = 0;
    size_t line_start = 0;
    int32_t line = 1;
  };

  Scanner(std::string_view text, const std::string& name);

  // The next character: '\n' at the end of a line, and also at the end of the text.
  char peek() {
    if (may_start_blank(adjacent())) skip_blanks();
    return adjacent();
  }
  char adjacent(size_t ahead = 0) const {
    return at_.offset + ahead < text_.size() ? text_[at_.offset + ahead] : '\n';
  }
  bool accept(char c) {
    if (peek() != c) return false;
    ++at_.offset;
    return true;
  }
  bool accept(std::string_view token);
  bool accept_word(std::string_view word);  // Not when it only begins a longer one.
  void expect(char c, std::string_view purpose);
  bool accept_comma();  // A list may go on in the next line.

  // Each is empty when the text holds none.
  std::string_view word();         // Letters, digits, '_' and '$'.
  std::string_view dotted_word();  // Dots too: a label, a mnemonic or a directive.
  std::string_view number();       // A word, with a fraction and an exponent.
  std::string_view suffix();       // The word after an adjacent dot.
  std::string quoted();            // Knows \\, \" and \xHH.

  bool at_statement_end() { return peek() == '\n' || adjacent() == ';'; }
  void expect_statement_end();
  bool next_statement();  // False at the end of the text.

  Position position() const { return at_; }
  void rewind(const Position& position) { at_ = position; }

  Place place() {
    peek();
    return adjacent_place();
  }
  void set_origin(const std::string& file, int line);  // Of all that follows: see .line.
  const std::vector<std::string>& files() const { return files_; }

  [[noreturn]] void fail(const Place& where, const std::string& message,
                         const std::vector<std::string>& notes = {}) const;
  [[noreturn]] void fail_expecting(std::string_view what);

 private:
  static constexpr bool may_start_blank(char c) {
    return c == ' ' || c == '\t' || c == '\r' || c == '/' || c == '(';
  }
  void skip_blanks();
  void skip_comment(std::string_view closing);
  Place adjacent_place() const {
    return {origin_file_, origin_line_ > 0 ? origin_line_ : at_.line,
            static_cast<int32_t>(at_.offset - at_.line_start + 1)};
  }
  template <class Test>
  std::string_view take_while(Test test);

  std::string_view text_;
  Position at_;
  std::vector<std::string> files_;
  int32_t origin_file_ = 0;
  int32_t origin_line_ = 0;  // 0 until the first .line.
};

// The inverse of Scanner::quoted.
std::string quote(std::string_view text);

}  // namespace warpwright::sass
