#include "harness/verify/pattern.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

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

// "[2][17]", without the outer axes that are not longer than 1.
std::string subscripts_of(const Tensor& tensor, int64_t index) {
  std::string text;
  int64_t size = 1;
  for (int axis = tensor.rank - 1; axis >= 0; --axis) {
    if (axis < tensor.rank - 2 && size == tensor.elements()) break;
    text.insert(0, fmt::format("[{}]", index / size % tensor.axes[axis].extent));
    size *= tensor.axes[axis].extent;
  }
  return text;
}

}  // namespace

std::string describe_wrong_elements(const Device& device, const std::string& name,
                                    const Tensor& result, CUdeviceptr expectations) {
  const int64_t width = result.rank > 0 ? result.axes[result.rank - 1].extent : 1;
  const int64_t height = result.rank > 1 ? result.axes[result.rank - 2].extent : 1;
  const int64_t seen = std::min(result.elements(), most_elements);
  const int size = size_of(result.type);
  const auto bytes = device.download<unsigned char>(result.address, result.span_bytes());
  const auto expected = device.download<Expectation>(expectations, seen);
  const int64_t lines = (seen - 1) / width + 1, shown = std::min(height, lines);
  std::vector<bool> matrices((lines - 1) / height + 1), rows(shown), columns(width);
  std::vector<bool> wrong(matrices.size() * shown * width);
  std::string listed;
  int64_t count = 0, nans = 0, unbounded = 0, first_matrix = 0;
  for (int64_t index = 0; index < seen; ++index) {
    const uint64_t bits =
        load_bits(reinterpret_cast<uint64_t>(bytes.data()), result.offset_of(index), size);
    const double value = expected[index].value, tolerance = expected[index].tolerance;
    if (is_right(result.type, bits, expected[index])) continue;
    const int64_t matrix = index / width / height;
    wrong[index] = matrices[matrix] = rows[index / width % height] = columns[index % width] = true;
    nans += std::isnan(from_bits(result.type, bits));
    unbounded += std::isfinite(value) && !std::isfinite(tolerance);
    if (count == 0) first_matrix = matrix;
    if (++count > examples) continue;
    const bool is_unwritten = bits == unwritten_bits(result.type, expected[index]);
    listed += fmt::format(
        "{}{} is {}, not {:.9g}{}\n", name, subscripts_of(result, index),
        is_unwritten ? "unwritten" : fmt::format("{:.9g}", from_bits(result.type, bits)), value,
        std::isfinite(value) ? fmt::format(" within {:.2g}", tolerance) : "");
  }

  std::string text;
  if (seen < result.elements())
    text += fmt::format("{} of them are among the first {}\n", count, seen);
  if (count == 0) return text;
  if (nans > 0) text += fmt::format("{} are NaN: never written, or made from poison\n", nans);
  if (unbounded > 0) {
    text += fmt::format("the reference gives {} a tolerance that is negative, infinite or NaN\n",
                        unbounded);
  }
  if (matrices.size() > 1) text += fmt::format("matrices {}\n", runs_of(matrices));
  text += fmt::format("rows {}\ncolumns {}\n", runs_of(rows), runs_of(columns));
  return text + listed + map_of(wrong, first_matrix * height * width, shown, width);
}

std::string describe_stray_elements(const Device& device, const std::string& name,
                                    const Tensor& result, Region buffer) {
  const int size = size_of(result.type);
  const auto bytes = device.download<unsigned char>(
      buffer.address, std::min<size_t>(buffer.bytes, most_elements * size));
  const int64_t start = static_cast<int64_t>(result.address - buffer.address) / size;
  std::vector<bool> is_own(bytes.size() / size);
  for (int64_t index = 0; index < result.elements(); ++index) {
    const int64_t at = start + result.offset_of(index);
    if (at < std::ssize(is_own)) is_own[at] = true;
  }
  const int64_t leading = result.rank > 1 ? result.axes[result.rank - 2].stride : 0;
  std::string text;
  for (int64_t at = 0, count = 0; at < std::ssize(is_own) && count < examples; ++at) {
    const uint64_t bits = load_bits(reinterpret_cast<uint64_t>(bytes.data()), at, size);
    if (is_own[at] || bits == poison_bits(size)) continue;
    ++count;
    const int64_t offset = at - start;
    text += fmt::format("at element {} from {}'s start", offset, name);
    if (leading > 1) text += fmt::format(": row {}, column {}", offset / leading, offset % leading);
    text += '\n';
  }
  return text;
}

}  // namespace warpwright::harness
