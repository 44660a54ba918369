// The expressions that `bench fusion` times, each on matrices, and how their results are checked.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace warpwright::harness {

struct Workload {
  using Line = std::vector<double>;

  // What one row of the inputs gives. A column instead, for those that end in `column`.
  enum class Result : std::uint8_t {
    row,
    value_of_row,
    index_in_row,
    value_of_column,
    row_of_column
  };

  std::string name;
  std::string text;  // Of the inputs a, and perhaps b, and the output y.
  int inputs;
  Result result;
  Line (*reference)(const Line& a, const Line& b);

  bool reads_columns() const { return result >= Result::value_of_column; }
  bool is_reduced() const { return result != Result::row && result != Result::row_of_column; }
};

const std::vector<Workload>& workloads();

struct FusionShape {
  const Workload* workload;
  int64_t rows, columns;
  std::string dtype;
};

// From a file with the columns expression, rows and columns, and perhaps dtype. Throws Error.
std::vector<FusionShape> read_fusion_shapes(const std::string& path, const std::string& dtype);
FusionShape make_fusion_shape(const std::string& name, int64_t rows, int64_t columns,
                              const std::string& dtype);

}  // namespace warpwright::harness
