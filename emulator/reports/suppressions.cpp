#include "emulator/reports/suppressions.hpp"

#include <fmt/core.h>
#include <fnmatch.h>

#include <charconv>
#include <filesystem>

#include "support/files.hpp"
#include "support/text.hpp"

namespace warpwright::emulator {
namespace {

constexpr const char* usage =
    "a line is a kind and a place, such as 'race scan.cu:12', 'race scan.cu:10-20', "
    "'uninitialized third_party/*' or '* kernel:reduce*'";

bool fits(const std::string& pattern, const std::string& text) {
  return pattern == text || fnmatch(pattern.c_str(), text.c_str(), 0) == 0;
}

// "ns::scale<float>(float*)" answers to that, to its symbol, to "ns::scale" and to "scale".
bool names_kernel(const std::string& pattern, const std::string& symbol) {
  const std::string whole = demangled(symbol);
  const std::string name = whole.substr(0, std::min(whole.find('<'), whole.rfind('(')));
  return fits(pattern, symbol) || fits(pattern, whole) || fits(pattern, name) ||
         fits("*::" + pattern, name);
}

std::optional<Kind> parse_kind(std::string word, const SourceLocation& where) {
  if (word == "*") return std::nullopt;
  for (char& letter : word) {
    letter = letter == '_' ? '-' : static_cast<char>(std::tolower(static_cast<uint8_t>(letter)));
  }
  const std::vector<std::string> usable(kind_names.begin(),
                                        kind_names.begin() + static_cast<int>(Kind::deadlock));
  const auto found = std::ranges::find(usable, word);
  if (found != usable.end()) return static_cast<Kind>(found - usable.begin());
  throw Error(
      where,
      std::ranges::count(kind_names, word) > 0
          ? fmt::format("a launch cannot go on after '{}', so it cannot be suppressed", word)
          : fmt::format("'{}' is not a kind of report", word),
      {"the kinds are " + join(usable, ", ") + ", and * for all of them", usage});
}

int parse_line_number(std::string_view text, const SourceLocation& where) {
  text = trim(text);
  int line = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), line);
  if (error == std::errc() && end == text.end() && line > 0) return line;
  throw Error(where, fmt::format("'{}' is not a line number", text), {usage});
}

std::string unquoted(std::string_view text) {
  std::string plain(trim(text));
  std::erase_if(plain, [](char letter) { return letter == '"' || letter == '\''; });
  return plain;
}

Suppression parse_suppression(std::string_view text, const SourceLocation& where) {
  const size_t gap = std::min(text.find_first_of(" \t"), text.size());
  Suppression rule{where.line, parse_kind(std::string(text.substr(0, gap)), where)};
  const std::string place = unquoted(text.substr(gap));
  const size_t colon = place.find(':');
  std::string before(trim(std::string_view(place).substr(0, colon)));
  const std::string after(colon == place.npos ? "" : trim(place.substr(colon + 1)));
  if (before.empty() || (colon != place.npos && after.empty())) {
    throw Error(where, "the place is missing", {usage, "the place * means everywhere"});
  }
  if (place == "*" || (before == "kernel" && colon != place.npos)) {
    rule.kernel = place == "*" ? place : after;
    return rule;
  }
  std::ranges::replace(before, '\\', '/');
  rule.file = std::filesystem::path(before).lexically_normal();
  if (colon == place.npos) return rule;
  const size_t dash = after.find('-');
  rule.first_line = parse_line_number(after.substr(0, dash), where);
  rule.last_line =
      dash == after.npos ? rule.first_line : parse_line_number(after.substr(dash + 1), where);
  if (rule.last_line < rule.first_line) throw Error(where, "the range ends before it starts");
  return rule;
}

}  // namespace

bool Suppression::matches(const Report& report) const {
  if (kind && kind != report.kind) return false;
  if (!kernel.empty()) return names_kernel(kernel, report.symbol);
  const auto holds = [&](const Site& site) {
    return std::ranges::any_of(site.frames, [&](const SourceLocation& frame) {
      return frame.line >= first_line && frame.line <= last_line &&
             (fits(file, frame.file) || fits("*/" + file, frame.file));
    });
  };
  // The seed decides which of a race's two accesses comes second, so either must do.
  return holds(report.site) || std::ranges::any_of(report.notes, [&](const Report::Note& note) {
           return note.site && holds(*note.site);
         });
}

std::vector<Suppression> read_suppressions(const std::string& path) {
  std::vector<Suppression> rules;
  SourceLocation where{path};
  for (const std::string& line : split(read_text(path), '\n')) {
    ++where.line;
    const std::string_view text = trim(std::string_view(line).substr(0, line.find('#')));
    if (!text.empty()) rules.push_back(parse_suppression(text, where));
  }
  return rules;
}

}  // namespace warpwright::emulator
