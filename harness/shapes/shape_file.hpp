// Shape files: a table whose columns are the settings of a Problem.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "harness/settings.hpp"

namespace warpwright::harness {

struct Shape {
  std::string suite;  // The file's name without its extension, or its `suite` column.
  Problem problem;
};

// A column overrides `defaults`. Columns that are not settings, such
// as those that `bench --csv` adds, are ignored. `bytes` may also be a cuBLASLt log, or a file of
// PyTorch's TunableOp.
std::vector<Shape> parse_shapes(std::string_view bytes, const std::string& file,
                                const Schema& operation, Settings defaults);

std::vector<Shape> read_shapes(const std::string& path, const Schema& operation,
                               const Settings& defaults);

}  // namespace warpwright::harness
