// Shape files: a table with the columns m, n and k, and any other setting of a Problem.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "harness/problem.hpp"

namespace warpwright::harness {

struct Shape {
  std::string suite;  // The file's name without its extension, or its `suite` column.
  Problem problem;
};

// A column overrides `defaults`. Columns that are not settings, such as those that `bench --csv`
// adds, are ignored. `bytes` may also be a cuBLASLt log.
std::vector<Shape> parse_shapes(std::string_view bytes, const std::string& file,
                                const Settings& defaults);

std::vector<Shape> read_shapes(const std::string& path, const Settings& defaults);

}  // namespace warpwright::harness
