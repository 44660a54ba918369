#include "generator/stages/ptx_source.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "support/text.hpp"

namespace warpwright::generator {
namespace {

constexpr std::string_view place_mark = "// @";
constexpr std::string_view line_mark = ", line ";
// One mistake in an unrolled loop is reported for each copy.
constexpr size_t most_messages = 10;

}  // namespace

PtxSource::PtxSource(std::string_view text, const std::string& name) : name_(name) {
  int number = 0;
  for (const std::string& line : split(text, '\n')) {
    ++number;
    const std::string code(trim(std::string_view(line).substr(0, line.find("//"))));
    if (code.empty()) continue;
    const size_t mark = line.rfind(place_mark);
    lines_.push_back({mark == std::string::npos ? fmt::format("{}:{}", name, number)
                                                : line.substr(mark + place_mark.size()),
                      code});
    code_.append(code) += '\n';
  }
}

std::string PtxSource::code_with_places() const {
  std::vector<std::string> files;
  std::string code;
  bool is_between_statements = false;
  for (const auto& [place, text] : lines_) {
    // A directive cannot have a place, and neither can the rest of a statement.
    if (is_between_statements && (std::isalpha(text[0]) || text[0] == '@')) {
      const size_t colon = place.rfind(':');
      const std::string file = place.substr(0, colon);
      const auto index = std::ranges::find(files, file) - files.begin();
      if (index == std::ssize(files)) files.push_back(file);
      code += fmt::format(".loc {} {} 0 ", index + 1, std::strtoul(&place[colon + 1], nullptr, 10));
    }
    code.append(text) += '\n';
    is_between_statements =
        text.ends_with(';') || text.ends_with(':') || text == "{" || text == "}";
  }
  for (size_t i = 0; i < files.size(); ++i)
    code += fmt::format(".file {} \"{}\"\n", i + 1, files[i]);
  return code;
}

std::string PtxSource::translate(std::string_view messages) const {
  std::vector<std::string> reports;
  std::vector<std::string> headings;
  for (const std::string& message : split(trim(messages), '\n')) {
    if (message.find("aborted due to errors") != std::string::npos) continue;
    std::string report = translate_line(message);
    std::string heading = report.substr(0, report.find('\n'));
    if (std::ranges::count(headings, heading) > 0 || reports.size() == most_messages) continue;
    headings.push_back(std::move(heading));
    reports.push_back(std::move(report));
  }
  return join(reports, "\n");
}

// ptxas writes "ptxas FILE, line 12; error   : text", or "ptxas warning : text" with no place.
std::string PtxSource::translate_line(std::string_view message) const {
  const size_t mark = message.find(line_mark);
  const size_t colon = message.find(" : ", mark == std::string_view::npos ? 0 : mark);
  if (colon == std::string_view::npos) return fmt::format("note: {}", trim(message));

  const std::string_view heading = trim(message.substr(0, colon));
  const char* severity =
      heading.ends_with("error") || heading.ends_with("fatal") ? "error" : "warning";
  const std::string_view text = trim(message.substr(colon + 3));
  const size_t number = mark == std::string_view::npos
                            ? 0
                            : std::strtoul(&message[mark + line_mark.size()], nullptr, 10);
  if (number == 0 || lines_.empty()) return fmt::format("{}: {}: {}", name_, severity, text);
  const Line& line = lines_[std::min(number, lines_.size()) - 1];
  return fmt::format("{}: {}: {}\nnote: the line expands to: {}", line.place, severity, text,
                     line.text);
}

}  // namespace warpwright::generator
