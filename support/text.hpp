// Small string helpers.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace warpwright {

std::string join(const std::vector<std::string>& parts, std::string_view separator);

// Keeps empty parts, but an empty text has none.
std::vector<std::string> split(std::string_view text, char separator);

// Without white space at either end.
std::string_view trim(std::string_view text);

// The candidate that a misspelt word most likely means, or "" if none is close.
std::string closest(std::string_view word, const std::vector<std::string>& candidates);

}  // namespace warpwright
