#include "harness/verify/sketch.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace warpwright::harness {
namespace {

Geometry square(int64_t side, int64_t pad, int64_t stride = 1, int64_t dilation = 1) {
  return {2, {1, side, side}, {0, pad, pad}, {1, stride, stride}, {1, dilation, dilation}};
}

Aspect one_of(double chance, const std::vector<std::string>& lists) {
  Aspect aspect = {chance, {}};
  for (const std::string& list : lists) {
    aspect.choices.emplace_back([more = parse_settings(list)](Sketch& sketch) {
      for (const auto& [name, value] : more) sketch.settings[name] = value;
    });
  }
  return aspect;
}

// 2 bytes is too little for f32, so that choice is dropped there.
Aspect misaligned(double chance, const std::vector<std::string>& operands) {
  std::vector<std::string> lists;
  for (const std::string& operand : operands) {
    for (const int bytes : {2, 4, 8}) lists.push_back(fmt::format("align_{}={}", operand, bytes));
  }
  return one_of(chance, lists);
}

Alteration grouped(int64_t groups, int64_t c, int64_t k) {
  return [=](Sketch& sketch) { sketch.groups = groups, sketch.c = c, sketch.k = k; };
}

Aspect few_channels() {
  Aspect aspect = {0.1, {}};
  for (const int64_t count : {1, 2, 3, 4}) {
    aspect.choices.emplace_back([=](Sketch& sketch) { sketch.c = count; });
  }
  aspect.choices.emplace_back([](Sketch& sketch) { sketch.k = 1; });
  return aspect;
}

}  // namespace

Problem Sketch::build() const {
  const bool is_pooling = operation == "pool";
  Settings all = settings;
  const auto set = [&all](const std::string& name, int64_t value) {
    all[name] = std::to_string(value);
  };
  all["operation"] = operation;
  set("n", n);
  set("c", groups * c);
  if (!is_pooling) set("k", groups * k), set("groups", groups);
  for (int axis = 3 - geometry.rank; axis < 3; ++axis) {
    const std::string name(1, "dhw"[axis]);
    const int64_t stride = geometry.stride[axis], pad = geometry.pad[axis];
    const int64_t reach = geometry.dilation[axis] * (geometry.window[axis] - 1) + 1;
    const int64_t extent = (output[axis] - 1) * stride + reach - 2 * pad + slack % stride;
    set(name, std::max<int64_t>(extent, 1));
    set(std::string(1, "trs"[axis]), geometry.window[axis]);
    set("pad_" + name, pad);
    set("stride_" + name, stride);
    if (geometry.dilation[axis] > 1) set("dilation_" + name, geometry.dilation[axis]);
  }
  return make_problem(all);
}

const std::vector<Geometry>& geometries() {
  static const std::vector<Geometry> all = {
      square(3, 1),
      square(2, 0, 2),
      square(3, 1, 2),
      square(5, 2),
      square(7, 3, 2),
      square(11, 2, 4),
      square(1, 0),
      {3, {3, 3, 3}, {1, 1, 1}},
      {1, {1, 1, 3}, {0, 0, 1}},
      square(3, 0),
      square(3, 2),
      square(3, 0, 2),
      square(3, 0, 3),
      square(4, 1, 2),
      square(5, 0),
      square(5, 1, 3),
      // Padding wider than the filter, and strides larger than it.
      square(3, 4),
      square(5, 6),
      square(1, 2),
      square(1, 0, 2),
      square(2, 1, 3),
      square(3, 1, 9),
      // Dilation, also with a factor in common with the stride.
      square(3, 2, 1, 2),
      square(3, 1, 2, 2),
      square(2, 0, 2, 3),
      // No two axes alike.
      {2, {1, 3, 3}, {0, 0, 1}},
      {2, {1, 5, 5}, {0, 3, 1}},
      {2, {1, 1, 7}, {0, 0, 3}},
      {2, {1, 7, 1}, {0, 3, 0}},
      {2, {1, 2, 5}, {0, 1, 2}, {1, 1, 2}},
      {2, {1, 3, 2}, {0, 2, 0}, {1, 3, 1}, {1, 1, 4}},
      {2, {1, 5, 20}, {}, {1, 2, 2}},
      {1, {1, 1, 9}, {0, 0, 2}, {1, 1, 4}},
      {1, {1, 1, 2}, {0, 0, 140}, {1, 1, 5}, {1, 1, 3}},
      {3, {2, 2, 2}, {}, {2, 2, 2}},
      {3, {1, 3, 3}, {0, 1, 1}},
      {3, {3, 1, 2}, {2, 0, 1}, {2, 1, 3}},
      {3, {2, 3, 1}, {3, 0, 1}, {1, 2, 1}, {2, 1, 1}},
      // One plane of output from one of input, which only the middle of the window meets.
      {3, {4, 3, 4}, {2, 1, 2}, {2, 1, 2}},
  };
  return all;
}

const std::vector<Aspect>& aspects_of(const std::string& operation) {
  static const std::vector<Aspect> of_pooling = {
      one_of(0.25, {"j=2", "j=3,stride_c=2,pad_c=1", "j=5,stride_c=1,pad_c=2", "j=2,stride_c=3"}),
      misaligned(0.25, {"input", "output_gradient", "result"}),
  };
  static const std::vector<Aspect> of_convolution = {
      {0.2,
       {grouped(2, 64, 64), grouped(3, 5, 7), grouped(4, 8, 16), grouped(24, 1, 1),
        grouped(37, 1, 1), grouped(8, 1, 3), grouped(5, 2, 1)}},
      few_channels(),
      one_of(0.4, {"alpha=-1.5", "alpha=0.3"}),
      one_of(0.4, {"beta=1", "beta=-0.75", "beta=0.5,addend=in_place", "addend=separate"}),
      one_of(0.2, {"device_scalars=1"}),
      one_of(0.4, {"has_bias=1"}),
      one_of(0.4, {"activation=relu", "activation=gelu", "activation=silu"}),
      one_of(0.3, {"constant_filter=1"}),
      misaligned(0.2, {"input", "filter", "output_gradient"}),
      misaligned(0.2, {"result"}),
      one_of(0.1, {"beta=2,align_addend=4", "beta=2,align_addend=2", "has_bias=1,align_bias=4",
                   "has_bias=1,align_bias=2"}),
  };
  return operation == "pool" ? of_pooling : of_convolution;
}

}  // namespace warpwright::harness
