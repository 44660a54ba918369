#include "harness/oracle/gathering.hpp"

#include <algorithm>

namespace warpwright::harness {
namespace {

using Axes = Window::Axes;

// A place for each index below `counts`, at index * step - origin. Channels vary fastest.
std::vector<Place> lattice(const Axes& counts, const Axes& strides, const Axes& step = {1, 1, 1, 1},
                           const Axes& origin = {}) {
  std::vector<Place> places(volume(counts));
  for (size_t index = 0; index < places.size(); ++index) {
    auto rest = static_cast<int64_t>(index);
    for (const int axis : {0, 3, 2, 1}) {
      const int64_t coordinate = rest % counts[axis] * step[axis] - origin[axis];
      places[index].coordinates[axis] = static_cast<int32_t>(coordinate);
      places[index].offset += coordinate * strides[axis];
      rest /= counts[axis];
    }
  }
  return places;
}

std::array<int32_t, 4> limits_of(const Axes& extents) {
  std::array<int32_t, 4> limits = {};
  std::ranges::copy(extents, limits.begin());
  return limits;
}

// A row for each of the `windows`, and a column for each tap.
View unfolded_input(const Window& window, const Axes& windows) {
  const Strides strides(window.layout, window.n, window.input);
  return {lattice(windows, strides.inner, window.stride, window.pad),
          lattice(window.taps, strides.inner, window.dilation), limits_of(window.input),
          strides.outer, window.taps[0] * strides.inner[0]};
}

// A row for each of the `windows`, and a column for each of the `channels` that follow it.
View folded_output(const Window& window, const Axes& windows, int64_t channels) {
  const Strides strides(window.layout, window.n, window.output);
  return {lattice(windows, strides.inner), lattice({channels, 1, 1, 1}, strides.inner),
          limits_of(window.output), strides.outer, channels * strides.inner[0]};
}

}  // namespace

std::optional<int64_t> View::offset_of(size_t row, size_t column) const {
  for (size_t axis = 0; axis < limits.size(); ++axis) {
    const int32_t coordinate = rows[row].coordinates[axis] + columns[column].coordinates[axis];
    if (coordinate < 0 || coordinate >= limits[axis]) return std::nullopt;
  }
  return rows[row].offset + columns[column].offset;
}

ConvolutionViews::ConvolutionViews(const Window& window) {
  const int64_t group_k = window.output[0] / window.groups;
  const Axes pixels = {1, window.output[1], window.output[2], window.output[3]};
  const Strides strides(window.layout, window.output[0], window.taps);
  const View input = unfolded_input(window, pixels);
  const View output = folded_output(window, pixels, group_k);
  const View filter = {lattice({group_k, 1, 1, 1}, {strides.outer}, {1}),
                       lattice(window.taps, strides.inner),
                       {INT32_MAX, INT32_MAX, INT32_MAX, INT32_MAX},
                       0,
                       group_k * strides.outer};
  if (window.pass == WW_PASS_FORWARD) {
    a = input, b = filter, d = output;
  } else if (window.pass == WW_PASS_INPUT_GRADIENT) {
    a = output, b = filter.transposed(), d = input;
  } else {
    a = output.transposed(), b = input.transposed(), d = filter;
  }
}

PoolingViews::PoolingViews(const Window& window)
    : input(unfolded_input(window, window.output)),
      output(folded_output(window, window.output, 1)) {
  std::ranges::sort(input.columns, {}, &Place::coordinates);  // The order that breaks ties.
}

}  // namespace warpwright::harness
