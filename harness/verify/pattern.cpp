#include "harness/verify/pattern.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "harness/numbers.hpp"

namespace warpwright::harness {
namespace {

constexpr int64_t most_elements = 1 << 24;  // More would take long to fetch, and show no more.
constexpr int examples = 4;

// "0-3, 8, 16-19", cut short after a dozen runs.
std::string runs_of(const std::vector<bool>& marked) {
  std::string text;
  int runs = 0;
  for (size_t first = 0; first < marked.size(); ++first) {
    if (!marked[first]) continue;
    if (++runs > 12)
      return text + fmt::format(", ... ({} in all)", std::ranges::count(marked, true));
    size_t last = first;
    while (last + 1 < marked.size() && marked[last + 1]) ++last;
    text += fmt::format("{}{}", runs > 1 ? ", " : "", first);
    if (last > first) text += fmt::format("-{}", last);
    first = last;
  }
  return text;
}

int64_t cell_side(int64_t extent, int64_t most_cells) {
  int64_t side = 1;
  while (side * most_cells < extent) side *= 2;
  return side;
}

// One matrix, shrunk to fit a terminal.
std::string map_of(const std::vector<bool>& wrong, int64_t first, int64_t rows, int64_t columns) {
  const int64_t height = cell_side(rows, 20);
  const int64_t width = cell_side(columns, 80);
  std::string text =
      fmt::format("each cell is {} by {}: '#' all wrong, '+' some, '.' none\n", height, width);
  for (int64_t top = 0; top < rows; top += height) {
    text += fmt::format("{:>7} ", top);
    for (int64_t left = 0; left < columns; left += width) {
      bool any = false;
      bool all = true;
      for (int64_t row = top; row < std::min(top + height, rows); ++row) {
        for (int64_t column = left; column < std::min(left + width, columns); ++column) {
          any = any || wrong[first + row * columns + column];
          all = all && wrong[first + row * columns + column];
        }
      }
      text += all ? '#' : any ? '+' : '.';
    }
    text += '\n';
  }
  return text;
}

Matrix leading_part(Matrix matrix) {
  matrix.rows = std::clamp<int64_t>(most_elements / matrix.columns, 1, matrix.rows);
  matrix.count =
      std::clamp<int64_t>(most_elements / (matrix.rows * matrix.columns), 1, matrix.count);
  return matrix;
}

}  // namespace

std::string describe_wrong_elements(const Device& device, const Matrix& result,
                                    CUdeviceptr expectations) {
  const Matrix part = leading_part(result);
  const std::vector<double> values = download_values(device, part);
  const auto expected = device.download<Expectation>(expectations, values.size());
  std::vector<bool> wrong(values.size());
  std::vector<bool> matrices(part.count), rows(part.rows), columns(part.columns);
  std::string listed;
  int64_t count = 0;
  int64_t nans = 0;
  int64_t first_matrix = 0;
  for (int64_t index = 0; index < part.elements(); ++index) {
    if (std::abs(values[index] - expected[index].value) <= expected[index].tolerance) continue;
    const int64_t matrix = index / part.columns / part.rows;
    const int64_t row = index / part.columns % part.rows;
    const int64_t column = index % part.columns;
    wrong[index] = matrices[matrix] = rows[row] = columns[column] = true;
    nans += std::isnan(values[index]);
    if (count == 0) first_matrix = matrix;
    if (++count > examples) continue;
    listed += fmt::format("D{}[{}][{}] is {:.9g}, not {:.9g} within {:.2g}\n",
                          result.count > 1 ? fmt::format("[{}]", matrix) : "", row, column,
                          values[index], expected[index].value, expected[index].tolerance);
  }

  std::string text;
  if (part.elements() < result.elements()) {
    text += fmt::format("{} of them are among the first {}\n", count, part.elements());
  }
  if (count == 0) return text;
  if (nans > 0) text += fmt::format("{} are NaN: never written, or made from poison\n", nans);
  if (result.count > 1) text += fmt::format("matrices {}\n", runs_of(matrices));
  text += fmt::format("rows {}\ncolumns {}\n", runs_of(rows), runs_of(columns));
  return text + listed +
         map_of(wrong, first_matrix * part.rows * part.columns, part.rows, part.columns);
}

std::string describe_stray_elements(const Device& device, const Matrix& result, Region buffer) {
  const int size = size_of(result.type);
  const auto bytes = device.download<unsigned char>(
      buffer.address, std::min<size_t>(buffer.bytes, most_elements * size));
  const int64_t start = static_cast<int64_t>(result.address - buffer.address) / size;
  std::string text;
  int count = 0;
  for (size_t at = 0; at + size <= bytes.size() && count < examples; at += size) {
    if (std::count(&bytes[at], &bytes[at] + size, poison) == size) continue;
    const int64_t offset = static_cast<int64_t>(at / size) - start;
    const int64_t matrix =
        result.stride > 0 ? std::max<int64_t>(std::min(offset / result.stride, result.count - 1), 0)
                          : 0;
    const int64_t row = (offset - matrix * result.stride) / result.leading;
    const int64_t column = (offset - matrix * result.stride) % result.leading;
    if (offset >= 0 && row < result.rows && column < result.columns) continue;
    ++count;
    text += fmt::format("at element {} from D's start: matrix {}, row {}, column {}\n", offset,
                        matrix, row, column);
  }
  return text;
}

}  // namespace warpwright::harness
