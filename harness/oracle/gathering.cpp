#include "harness/oracle/gathering.hpp"

#include "harness/window.hpp"

namespace warpwright::harness {
namespace {

using Axes = Window::Axes;

// A place for each index below `counts`, at index * step + origin. Channels vary fastest.
std::vector<Place> lattice(const Axes& counts, const Axes& strides, const Axes& step = {1, 1, 1, 1},
                           const Axes& origin = {}) {
  std::vector<Place> places(volume(counts));
  for (size_t index = 0; index < places.size(); ++index) {
    auto rest = static_cast<int64_t>(index);
    for (const int axis : {0, 3, 2, 1}) {
      const int64_t coordinate = rest % counts[axis] * step[axis] + origin[axis];
      if (axis > 0) places[index].coordinates[axis - 1] = static_cast<int32_t>(coordinate);
      places[index].offset += coordinate * strides[axis];
      rest /= counts[axis];
    }
  }
  return places;
}

std::array<int32_t, 3> limits_of(const Axes& extents) {
  std::array<int32_t, 3> limits = {};
  std::copy(extents.begin() + 1, extents.end(), limits.begin());
  return limits;
}

View transposed(View view) {
  std::swap(view.rows, view.columns);
  return view;
}

Product convolution(const Window& window, bool has_planted, const Keep& keep) {
  // An input gradient pads the output's gradient with zeros, in place of the windows beyond the
  // output that would reach the input. Those terms matter only if the filter is not finite.
  Axes pixels = window.output, first = {}, corner = {};
  pixels[0] = 1;
  for (const int axis : {1, 2, 3}) {
    const int64_t reach = (window.taps[axis] - 1) * window.dilation[axis];
    if (has_planted && window.pass == WW_PASS_INPUT_GRADIENT) {
      first[axis] = -std::max<int64_t>(reach - window.pad[axis], 0) / window.stride[axis];
      const int64_t last = (window.input[axis] - 1 + window.pad[axis]) / window.stride[axis];
      pixels[axis] = std::max(pixels[axis], last + 1) - first[axis];
    }
    corner[axis] = first[axis] * window.stride[axis] - window.pad[axis];
  }

  const int64_t channels = window.output[0] / window.groups, taps = volume(window.taps);
  const Strides in(window.layout, window.n, window.input);
  const Strides out(window.layout, window.n, window.output);
  const Strides weights(window.layout, window.output[0], window.taps);
  const View input = {.image_stride = in.outer,
                      .group_stride = window.taps[0] * in.inner[0],
                      .rows = keep(lattice(pixels, in.inner, window.stride, corner)),
                      .columns = keep(lattice(window.taps, in.inner, window.dilation)),
                      .limits = limits_of(window.input)};
  const View output = {.image_stride = out.outer,
                       .group_stride = channels * out.inner[0],
                       .rows = keep(lattice(pixels, out.inner, {1, 1, 1, 1}, first)),
                       .columns = keep(lattice({channels, 1, 1, 1}, out.inner)),
                       .limits = limits_of(window.output)};
  const View filter = {.group_stride = channels * weights.outer,
                       .rows = keep(lattice({channels, 1, 1, 1}, {weights.outer})),
                       .columns = keep(lattice(window.taps, weights.inner)),
                       .limits = limits_of(window.taps)};
  const Product passes[] = {
      {input, filter, output, volume(pixels), channels, taps},
      {output, transposed(filter), input, volume(pixels), taps, channels},
      {transposed(output), transposed(input), filter, channels, taps, volume(pixels)}};
  Product product = passes[window.pass];
  product.images = window.n;
  product.groups = window.groups;
  return product;
}

View matrix(int64_t stride, int64_t leading, bool is_across) {
  return {.image_stride = stride,
          .row_stride = is_across ? 1 : leading,
          .column_stride = is_across ? leading : 1};
}

}  // namespace

Product product_of(const Problem& problem, const Keep& keep) {
  if (problem.windowed) {
    return convolution(Window(*problem.windowed), problem.planted != planted_none, keep);
  }
  return {matrix(problem.stride_a, problem.lda, problem.transpose_a != 0),
          matrix(problem.stride_b, problem.ldb, problem.transpose_b == 0),
          matrix(problem.sum_batch ? 0 : problem.m * problem.n, problem.n, false),
          problem.m,
          problem.n,
          problem.k,
          problem.batch};
}

}  // namespace warpwright::harness
