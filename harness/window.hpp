// Convolutions and poolings as settings, and as the products that they amount to.
#pragma once

#include <array>

#include "harness/problem.hpp"

namespace warpwright::harness {

// The geometry of either. The axes are the channels, d, h and w.
struct Window {
  using Axes = std::array<int64_t, 4>;

  explicit Window(const runtime::Problem& problem);

  bool is_pooling;
  int64_t pass = 0;
  int64_t layout = 0;
  int64_t n = 0;
  int64_t groups = 1;
  // A convolution's taps span the channels of a group.
  Axes input = {}, taps = {}, output = {}, pad = {}, stride = {}, dilation = {1, 1, 1, 1};
};

inline int64_t volume(const Window::Axes& axes) { return axes[0] * axes[1] * axes[2] * axes[3]; }

// The elements between neighbours in a dense tensor of `count` images, or of a filter's k.
struct Strides {
  Strides(int64_t layout, int64_t count, const Window::Axes& extents);

  int64_t outer;
  Window::Axes inner;
};

// The elements of A and B, the two tensors that the pass reads, in the order of these tables:
//
//   convolution   input, filter   output gradient, filter   output gradient, input
//   pooling       input, none     input or none, output gradient
std::array<int64_t, 2> elements_read(const runtime::Problem& problem);

// Of the forward pass, which the others of a convolution equal.
double count_operations(const Window& window);

std::vector<std::string> window_setting_names(const std::string& operation);
bool is_window_count(const std::string& name);
// Throws std::invalid_argument.
Problem make_window_problem(const std::string& operation, Settings settings);
Problem in_layout(const Problem& problem, ww_layout layout);

// All that differs from the defaults, apart from the dtype and the pass. With `briefly`, what the
// axes have in common is given once, as pad, stride or dilation.
SettingList window_settings(const Problem& problem, bool briefly);

}  // namespace warpwright::harness
