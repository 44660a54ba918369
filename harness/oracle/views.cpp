// A product or a convolution, stated as the Product that the reference computes.
#include "harness/oracle/products.hpp"

namespace warpwright::harness {
namespace {

using Axes = std::array<int64_t, 4>;  // The channels, d, h and w.

int64_t volume(const Axes& axes) { return axes[0] * axes[1] * axes[2] * axes[3]; }
Axes inner(const int64_t* of_five) { return {of_five[1], of_five[2], of_five[3], of_five[4]}; }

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

std::array<int32_t, 3> limits_of(const ww_tensor_shape& shape) {
  std::array<int32_t, 3> limits = {};
  std::copy_n(shape.extents + 2, 3, limits.begin());
  return limits;
}

View transposed(View view) {
  std::swap(view.rows, view.columns);
  return view;
}

Product convolution(const Problem& problem, const Keep& keep) {
  const std::vector<ww_tensor_shape> shapes = runtime::tensor_shapes(problem);
  const auto shape_of = [&](const char* name) {
    return shapes[problem.schema->find_tensor(name).value()];
  };
  const ww_tensor_shape in = shape_of("input"), weights = shape_of("filter"),
                        out = shape_of("output_gradient");
  const auto along_axes = [&](const std::string& name) {
    return Axes{1, problem[name + "_d"], problem[name + "_h"], problem[name + "_w"]};
  };
  const Axes pad = along_axes("pad"), stride = along_axes("stride"),
             dilation = along_axes("dilation");
  const Axes taps = inner(weights.extents), channels = {problem["k"] / problem["groups"], 1, 1, 1};

  // An input gradient pads the output's gradient with zeros, in place of the windows beyond the
  // output that would reach the input. Those terms matter only if the filter is not finite.
  Axes pixels = inner(out.extents), first = {}, corner = {};
  pixels[0] = 1;
  for (const int axis : {1, 2, 3}) {
    if (problem.planted != planted_none && problem["pass"] == WW_PASS_INPUT_GRADIENT) {
      first[axis] =
          -std::max<int64_t>((taps[axis] - 1) * dilation[axis] - pad[axis], 0) / stride[axis];
      const int64_t last = (in.extents[axis + 1] - 1 + pad[axis]) / stride[axis];
      pixels[axis] = std::max(pixels[axis], last + 1) - first[axis];
    }
    corner[axis] = first[axis] * stride[axis] - pad[axis];
  }

  const View input = {.image_stride = in.strides[0],
                      .group_stride = taps[0] * in.strides[1],
                      .rows = keep(lattice(pixels, inner(in.strides), stride, corner)),
                      .columns = keep(lattice(taps, inner(in.strides), dilation)),
                      .limits = limits_of(in)};
  const View output = {.image_stride = out.strides[0],
                       .group_stride = channels[0] * out.strides[1],
                       .rows = keep(lattice(pixels, inner(out.strides), {1, 1, 1, 1}, first)),
                       .columns = keep(lattice(channels, inner(out.strides))),
                       .limits = limits_of(out)};
  const View filter = {.group_stride = channels[0] * weights.strides[0],
                       .rows = keep(lattice(channels, {weights.strides[0]})),
                       .columns = keep(lattice(taps, inner(weights.strides))),
                       .limits = limits_of(weights)};
  const Product passes[] = {
      {input, filter, output, volume(pixels), channels[0], volume(taps)},
      {output, transposed(filter), input, volume(pixels), volume(taps), channels[0]},
      {transposed(output), transposed(input), filter, channels[0], volume(taps), volume(pixels)}};
  Product product = passes[problem["pass"]];
  product.images = problem["n"];
  product.groups = problem["groups"];
  return product;
}

Product matrix_product(const Problem& problem, const Tensor& a, const Tensor& b) {
  const int64_t m = problem["m"], n = problem["n"];
  return {
      {.image_stride = a.axes[0].stride,
       .row_stride = a.axes[1].stride,
       .column_stride = a.axes[2].stride},
      {.image_stride = b.axes[0].stride,
       .row_stride = b.axes[2].stride,
       .column_stride = b.axes[1].stride},
      {.image_stride = problem["sum_batch"] != 0 ? 0 : m * n, .row_stride = n, .column_stride = 1},
      m,
      n,
      problem["k"],
      problem["batch"]};
}

}  // namespace

Product product_of(const Problem& problem, const std::vector<Tensor>& tensors, const Keep& keep) {
  const Roles roles(problem);
  const Tensor &a = tensors[roles.a], &b = tensors[roles.b];
  Product product =
      problem.operation() == "gemm" ? matrix_product(problem, a, b) : convolution(problem, keep);
  product.a.type = a.type;
  product.a.address = a.address;
  product.b.type = b.type;
  product.b.address = b.address;
  return product;
}

}  // namespace warpwright::harness
