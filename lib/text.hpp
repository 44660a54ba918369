// Lists of "name=value", as in problems and knobs.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace warpwright::runtime {

// The non-empty parts of `text` between any of the `separators`.
inline std::vector<std::string_view> split_words(std::string_view text,
                                                 std::string_view separators) {
  std::vector<std::string_view> words;
  while (!text.empty()) {
    const std::size_t end = std::min(text.find_first_of(separators), text.size());
    if (end > 0) words.push_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return words;
}

// Each item as `text_of` gives it.
template <typename Items, typename Text = std::identity>
std::string join(const Items& items, Text text_of = {}, std::string_view separator = ", ") {
  std::string text;
  for (const auto& item : items) {
    text.append(text.empty() ? "" : separator).append(std::invoke(text_of, item));
  }
  return text;
}

struct Assignment {
  explicit Assignment(std::string_view text)
      : name(text.substr(0, text.find('='))),
        value(text.substr(std::min(name.size() + 1, text.size()))) {}

  std::string_view name;
  std::string_view value;  // Empty if there is no "=".
};

inline std::optional<std::int64_t> parse_integer(std::string_view text) {
  std::int64_t value = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
  if (error != std::errc() || end != text.end()) return std::nullopt;
  return value;
}

}  // namespace warpwright::runtime
