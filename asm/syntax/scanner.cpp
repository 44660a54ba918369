#include "asm/syntax/scanner.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace warpwright::sass {

Scanner::Scanner(std::string_view text, const std::string& name) : text_(text), files_{name} {
  if (text_.starts_with("\xEF\xBB\xBF")) text_.remove_prefix(3);
  if (text_.starts_with("\xFF\xFE") || text_.starts_with("\xFE\xFF")) {
    fail({0, 1, 1}, "the text is in UTF-16", {"save it as UTF-8"});
  }
  if (text_.starts_with("\177ELF")) {
    fail({}, "this is an ELF file, not SASS text", {"'warpwright disasm' turns a cubin into text"});
  }
}

void Scanner::skip_blanks() {
  while (true) {
    const char c = adjacent();
    if (c == ' ' || c == '\t' || c == '\r') {
      ++at_.offset;
    } else if (c == '/' && adjacent(1) == '/') {
      at_.offset = std::min(text_.find('\n', at_.offset), text_.size());
    } else if (c == '/' && adjacent(1) == '*') {
      skip_comment("*/");
    } else if (c == '(' && adjacent(1) == '*') {  // nvdisasm's annotations.
      skip_comment("*)");
    } else {
      return;
    }
  }
}

void Scanner::skip_comment(std::string_view closing) {
  const size_t end = text_.find(closing, at_.offset + 2);
  if (end == std::string_view::npos) {
    fail(adjacent_place(), fmt::format("this comment has no closing '{}'", closing));
  }
  for (; at_.offset < end + closing.size(); ++at_.offset) {
    if (text_[at_.offset] != '\n') continue;
    ++at_.line;
    at_.line_start = at_.offset + 1;
  }
}

bool Scanner::accept(std::string_view token) {
  if (peek() != token.front() || !text_.substr(at_.offset).starts_with(token)) return false;
  at_.offset += token.size();
  return true;
}

bool Scanner::accept_word(std::string_view word) {
  peek();
  return !in_name(adjacent(word.size())) && accept(word);
}

void Scanner::expect(char c, std::string_view purpose) {
  if (!accept(c)) fail_expecting(fmt::format("'{}' {}", c, purpose));
}

bool Scanner::accept_comma() {
  if (!accept(',')) return false;
  while (peek() == '\n' && at_.offset < text_.size()) {
    at_.line_start = ++at_.offset;
    ++at_.line;
  }
  return true;
}

template <class Test>
std::string_view Scanner::take_while(Test test) {
  const size_t start = at_.offset;
  size_t end = start;
  while (end < text_.size() && test(text_[end])) ++end;
  at_.offset = end;
  return text_.substr(start, end - start);
}

std::string_view Scanner::word() {
  peek();
  return take_while([](char c) { return in_name(c); });
}

std::string_view Scanner::dotted_word() {
  peek();
  return take_while([](char c) { return in_name(c) || c == '.'; });
}

std::string_view Scanner::number() {
  peek();
  const size_t start = at_.offset;
  const auto so_far = [&] { return text_.substr(start, at_.offset - start); };
  take_while(in_name);
  if (adjacent() == '.' && !starts_name(adjacent(1))) {
    ++at_.offset;
    take_while(in_name);
  }
  const bool has_exponent = (so_far().ends_with('e') || so_far().ends_with('E')) &&
                            so_far().find_first_not_of("0123456789.") == so_far().size() - 1;
  if (has_exponent && (adjacent() == '+' || adjacent() == '-')) {
    ++at_.offset;
    take_while(is_digit);
  }
  return so_far();
}

std::string_view Scanner::suffix() {
  if (adjacent() != '.' || !in_name(adjacent(1))) return {};
  ++at_.offset;
  return word();
}

std::string Scanner::quoted() {
  const Place start = place();
  expect('"', "to begin a string");
  std::string text;
  for (; adjacent() != '"'; ++at_.offset) {
    if (adjacent() == '\n') fail(start, "this string has no closing quote");
    if (adjacent() != '\\') {
      text += adjacent();
    } else if (adjacent(1) == '\\' || adjacent(1) == '"') {
      text += text_[++at_.offset];
    } else if (adjacent(1) == 'x' && hex_value(adjacent(2)) >= 0 && hex_value(adjacent(3)) >= 0) {
      text += static_cast<char>(hex_value(adjacent(2)) * 16 + hex_value(adjacent(3)));
      at_.offset += 3;
    } else {
      fail(adjacent_place(), "unknown escape in a string", {R"(the escapes are \\, \" and \xHH)"});
    }
  }
  ++at_.offset;
  return text;
}

void Scanner::expect_statement_end() {
  if (!at_statement_end()) fail_expecting("';' or the end of the line");
}

bool Scanner::next_statement() {
  while (at_statement_end()) {
    if (at_.offset >= text_.size()) return false;
    if (text_[at_.offset++] != '\n') continue;
    ++at_.line;
    at_.line_start = at_.offset;
  }
  return true;
}

void Scanner::set_origin(const std::string& file, int line) {
  const auto known = std::find(files_.begin(), files_.end(), file);
  origin_file_ = static_cast<int32_t>(known - files_.begin());
  origin_line_ = line;
  if (known == files_.end()) files_.push_back(file);
}

void Scanner::fail(const Place& where, const std::string& message,
                   const std::vector<std::string>& notes) const {
  throw Error(SourceLocation{files_[where.file], where.line, where.column}, message, notes);
}

void Scanner::fail_expecting(std::string_view what) {
  const Place where = place();
  const auto next = static_cast<unsigned char>(peek());
  std::string found = fmt::format("'{}'", adjacent());
  if (next == '\n') {
    found = at_.offset < text_.size() ? "the end of the line" : "the end of the file";
  } else if (in_name(adjacent()) || next == '.') {
    found = fmt::format("'{:.40}'", dotted_word());
  } else if (next < ' ' || next > '~') {
    found = fmt::format("the byte {:#04x}", next);
  }
  fail(where, fmt::format("expected {}, found {}", what, found));
}

std::string quote(std::string_view text) {
  std::string out = "\"";
  for (const char c : text) {
    if (c == '"' || c == '\\') out += '\\';
    if (c >= ' ' && c <= '~') {
      out += c;
    } else {
      out += fmt::format("\\x{:02x}", static_cast<unsigned char>(c));
    }
  }
  return out + '"';
}

}  // namespace warpwright::sass
