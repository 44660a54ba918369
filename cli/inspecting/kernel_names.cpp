#include "cli/inspecting/kernel_names.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "emulator/reports/report.hpp"
#include "support/error.hpp"

namespace warpwright::cli {

bool answers_to(const std::string& symbol, const std::string& name) {
  const std::string declaration = emulator::demangled(symbol);
  const std::string instance = declaration.substr(0, declaration.rfind('('));
  const std::string function = instance.substr(0, instance.find('<'));
  const std::string arguments = instance.substr(function.size());
  const size_t scope = function.rfind(':');
  const std::string unqualified = function.substr(scope == std::string::npos ? 0 : scope + 1);
  return name == symbol || name == declaration || name == instance || name == function ||
         name == unqualified || name == unqualified + arguments;
}

std::string symbol_for(const std::string& name, const std::vector<std::string>& symbols) {
  if (std::ranges::count(symbols, name) > 0) return name;
  std::vector<std::string> matches = symbols;
  std::erase_if(matches, [&](const std::string& symbol) { return !answers_to(symbol, name); });
  if (matches.size() <= 1) return matches.empty() ? name : matches[0];
  for (std::string& symbol : matches) {
    symbol = fmt::format("'{}' has the symbol {}", emulator::demangled(symbol), symbol);
  }
  throw Error(Failure::bad_input, fmt::format("{} kernels are called '{}'", matches.size(), name),
              matches);
}

}  // namespace warpwright::cli
