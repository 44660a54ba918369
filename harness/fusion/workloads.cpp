#include "harness/fusion/workloads.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numeric>

#include "harness/shapes/table.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace warpwright::harness {
namespace {

using Line = Workload::Line;
using Result = Workload::Result;

constexpr int64_t most_elements = int64_t{1} << 36;

double total(const Line& line) { return std::accumulate(line.begin(), line.end(), 0.0); }

template <typename Function>
Line mapped(Line line, Function function) {
  std::ranges::transform(line, line.begin(), function);
  return line;
}

Line same(const Line& a, const Line&) { return a; }
Line sum(const Line& a, const Line&) { return {total(a)}; }

Line argmax(const Line& a, const Line&) {
  return {static_cast<double>(std::ranges::max_element(a) - a.begin())};
}

Line elementwise(const Line& a, const Line& b) {
  Line y(a.size());
  std::ranges::transform(a, b, y.begin(), [](double x, double w) { return x * w + std::tanh(x); });
  return y;
}

Line softmax(const Line& a, const Line&) {
  const Line e = mapped(a, [](double x) { return std::exp(x); });
  return mapped(e, [sum = total(e)](double x) { return x / sum; });
}

Line normalize(const Line& a, const Line&) {
  const Line centred = mapped(a, [mean = total(a) / a.size()](double x) { return x - mean; });
  const double variance = total(mapped(centred, [](double x) { return x * x; })) / a.size();
  return mapped(centred, [&](double x) { return x / std::sqrt(variance + 1e-5); });
}

}  // namespace

const std::vector<Workload>& workloads() {
  static const std::vector<Workload> all = {
      {"elementwise", "y = a * b + tanh(a)", 2, Result::row, elementwise},
      {"softmax", "e = exp(a - max(a, axis=1)); y = e / sum(e, axis=1)", 1, Result::row, softmax},
      {"normalize", "y = (a - mean(a, axis=1)) * rsqrt(var(a, axis=1) + 1e-5)", 1, Result::row,
       normalize},
      {"sum_axis0", "y = sum(a, axis=0)", 1, Result::value_of_column, sum},
      {"argmax", "y = argmax(a, axis=1)", 1, Result::index_in_row, argmax},
      {"transpose", "y = a", 1, Result::row_of_column, same},
      {"sum_axis1", "y = sum(a, axis=1)", 1, Result::value_of_row, sum},
      {"copy", "y = a", 1, Result::row, same},
  };
  return all;
}

FusionShape make_fusion_shape(const std::string& name, int64_t rows, int64_t columns,
                              const std::string& dtype) {
  const auto found = std::ranges::find(workloads(), name, &Workload::name);
  if (found == workloads().end()) {
    std::vector<std::string> names;
    for (const Workload& workload : workloads()) names.push_back(workload.name);
    throw Error(Failure::bad_input, fmt::format("the expression is '{}', but must be one of {}",
                                                name, join(names, ", ")));
  }
  if (rows < 1 || columns < 1 || rows > most_elements / columns) {
    throw Error(
        Failure::bad_input,
        fmt::format("{} rows of {} columns are too few or too many to time", rows, columns));
  }
  if (dtype != "f16" && dtype != "bf16" && dtype != "f32") {
    throw Error(Failure::bad_input, "the dtype is '" + dtype + "', but must be f16, bf16 or f32");
  }
  return {&*found, rows, columns, dtype};
}

std::vector<FusionShape> read_fusion_shapes(const std::string& path, const std::string& dtype) {
  const auto bytes = read_bytes(path);
  const Table table(std::string(bytes.begin(), bytes.end()), path,
                    {"expression", "rows", "columns"});
  std::vector<FusionShape> shapes;
  for (const Table::Row& row : table.rows()) {
    try {
      shapes.push_back(make_fusion_shape(
          table.word(row, "expression").value_or(""), table.count(row, "rows").value_or(0),
          table.count(row, "columns").value_or(0), table.word(row, "dtype").value_or(dtype)));
    } catch (const Error& error) {
      throw error.with_note("in " + to_string(table.where(row)));
    }
  }
  return shapes;
}

}  // namespace warpwright::harness
