#include "harness/oracle/host_sums.hpp"

#include <cmath>

#include "harness/oracle/gathering.hpp"

namespace warpwright::harness {
namespace {

using Values = std::vector<double>;

// One matrix of a batch as lines of k terms: the rows of op(A), or the columns of op(B).
Values lines_of(const Values& values, const Layout& layout, int64_t matrix, bool is_across) {
  const int64_t size = layout.rows * layout.columns;
  const auto first = values.begin() + (layout.stride == 0 ? 0 : matrix * size);
  Values lines(first, first + size);
  for (int64_t index = 0; is_across && index < size; ++index) {
    lines[index % layout.columns * layout.rows + index / layout.columns] = first[index];
  }
  return lines;
}

Values lines_of(const Values& values, const View& view, int64_t image, int64_t group) {
  const int64_t first = image * view.image_stride + group * view.group_stride;
  Values lines;
  lines.reserve(view.rows.size() * view.columns.size());
  for (size_t row = 0; row < view.rows.size(); ++row) {
    for (size_t column = 0; column < view.columns.size(); ++column) {
      const std::optional<int64_t> offset = view.offset_of(row, column);
      lines.push_back(offset ? values[first + *offset] : 0);
    }
  }
  return lines;
}

void add_products(const double* a, const double* b, size_t terms, Sums& total) {
  Sums sums = total;
  for (size_t term = 0; term < terms; ++term) sums.add(a[term] * b[term]);
  total = sums;
}

void multiply(const Problem& problem, const Inputs& inputs, const Values& all_a,
              const Values& all_b, std::vector<Sums>& sums) {
  for (int64_t matrix = 0; matrix < problem.batch; ++matrix) {
    const Values a = lines_of(all_a, inputs.a, matrix, problem.transpose_a != 0);
    const Values b = lines_of(all_b, inputs.b, matrix, problem.transpose_b == 0);
    const int64_t first = problem.sum_batch ? 0 : matrix * problem.m * problem.n;
    for (int64_t index = 0; index < problem.m * problem.n; ++index) {
      add_products(a.data() + index / problem.n * problem.k,
                   b.data() + index % problem.n * problem.k, problem.k, sums[first + index]);
    }
  }
}

void convolve(const Window& window, const Values& all_a, const Values& all_b,
              std::vector<Sums>& sums) {
  const ConvolutionViews views(window);
  const View& d = views.d;
  const size_t terms = views.a.columns.size();
  for (int64_t index = 0; index < window.n * window.groups; ++index) {
    const int64_t image = index / window.groups, group = index % window.groups;
    const Values a = lines_of(all_a, views.a, image, group);
    const Values b = lines_of(all_b, views.b, image, group);
    const int64_t first = image * d.image_stride + group * d.group_stride;
    for (size_t row = 0; row < d.rows.size(); ++row) {
      for (size_t column = 0; column < d.columns.size(); ++column) {
        if (const std::optional<int64_t> offset = d.offset_of(row, column)) {
          add_products(&a[row * terms], &b[column * terms], terms, sums[first + *offset]);
        }
      }
    }
  }
}

// Adds the window's value to `forward`, or else each element's share of `gradient` to `backward`.
void pool_window(const runtime::PoolProblem& pool, const std::vector<int64_t>& offsets,
                 const Values& input, double gradient, Sums* forward, std::vector<Sums>& backward) {
  const auto value_at = [&](int64_t offset) { return input.empty() ? 0 : input[offset]; };
  const int64_t winner = *std::ranges::max_element(offsets, {}, value_at);
  Sums all;
  for (const int64_t offset : offsets) all.add(value_at(offset));
  const double count =
      pool.mode == WW_POOL_AVERAGE ? std::ssize(offsets) : pool.j * pool.t * pool.r * pool.s;
  for (const int64_t offset : offsets) {
    // Each mode's value is the sum of the elements, weighted by its derivatives.
    double weight = 1 / count;
    if (pool.mode == WW_POOL_MAX) weight = offset == winner ? 1 : 0;
    if (pool.mode == WW_POOL_L2) {
      weight = all.squares == 0 ? 0 : value_at(offset) / std::sqrt(all.squares);
    }
    if (forward != nullptr) {
      forward->add(weight * value_at(offset));
    } else {
      backward[offset].add(weight * gradient);
    }
  }
}

void pool(const runtime::PoolProblem& problem, const Values& input, const Values& gradient,
          std::vector<Sums>& sums) {
  const PoolingViews views((Window(problem)));
  const bool is_forward = problem.pass == WW_PASS_FORWARD;
  std::vector<int64_t> offsets;
  for (int64_t image = 0; image < problem.n; ++image) {
    for (size_t row = 0; row < views.input.rows.size(); ++row) {
      offsets.clear();
      for (size_t column = 0; column < views.input.columns.size(); ++column) {
        if (const std::optional<int64_t> offset = views.input.offset_of(row, column)) {
          offsets.push_back(image * views.input.image_stride + *offset);
        }
      }
      const int64_t output = image * views.output.image_stride + views.output.rows[row].offset;
      pool_window(problem, offsets, input, is_forward ? 0 : gradient[output],
                  is_forward ? &sums[output] : nullptr, sums);
    }
  }
}

}  // namespace

std::vector<Sums> sums_on_host(const Device& device, const Problem& problem, const Inputs& inputs) {
  std::vector<Sums> sums(layout_of_d(problem).elements());
  if (problem.alpha == 0) return sums;
  const Values a = download_values(device, inputs.a);
  const Values b = download_values(device, inputs.b);
  if (!problem.windowed) {
    multiply(problem, inputs, a, b, sums);
  } else if (const auto* pooling = std::get_if<runtime::PoolProblem>(&*problem.windowed)) {
    pool(*pooling, a, b, sums);
  } else {
    convolve(Window(*problem.windowed), a, b, sums);
  }
  return sums;
}

}  // namespace warpwright::harness
