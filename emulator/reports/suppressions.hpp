// A user's list of reports to pass over, by kind and place. docs/emulator.md has the format.
#pragma once

#include <limits>

#include "emulator/reports/report.hpp"

namespace warpwright::emulator {

struct Suppression {
  bool matches(const Report& report) const;

  int number = 0;            // Of its line in the file.
  std::optional<Kind> kind;  // Empty for every kind that can be suppressed.
  std::string kernel;        // These two are globs, of which one is empty.
  std::string file;
  int first_line = 0, last_line = std::numeric_limits<int>::max();
};

// Throws an Error that names the wrong line.
std::vector<Suppression> read_suppressions(const std::string& path);

}  // namespace warpwright::emulator
