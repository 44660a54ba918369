// The problems of convolution, and of any other operation that slides a window as it does.
#include <fmt/core.h>

#include <set>

#include "harness/verify/edge_cases.hpp"
#include "support/text.hpp"

namespace warpwright::harness {
namespace {

using Axes = std::array<int64_t, 3>;  // Along d, h and w.

struct Geometry {
  int rank = 2;
  Axes window = {1, 1, 1}, pad = {}, stride = {1, 1, 1}, dilation = {1, 1, 1};
  Axes extra_pad = {};

  // Without what the operation has no field for.
  Geometry within(const Schema& schema) const {
    Geometry geometry = *this;
    if (!schema.find_field("dilation_w")) geometry.dilation = {1, 1, 1};
    if (!schema.find_field("extra_pad_w")) geometry.extra_pad = {};
    return geometry;
  }

  Settings settings() const {
    Size size = {{"rank", rank}};
    for (int axis = 0; axis < 3; ++axis) {
      const char name = "dhw"[axis];
      size[std::string(1, "trs"[axis])] = window[axis];
      size[fmt::format("pad_{}", name)] = pad[axis];
      size[fmt::format("stride_{}", name)] = stride[axis];
      if (dilation[axis] > 1) size[fmt::format("dilation_{}", name)] = dilation[axis];
      if (extra_pad[axis] != 0) size[fmt::format("extra_pad_{}", name)] = extra_pad[axis];
    }
    return settings_of(size);
  }
};

constexpr Geometry square(int64_t side, int64_t pad, int64_t stride = 1, int64_t dilation = 1) {
  return {2, {1, side, side}, {0, pad, pad}, {1, stride, stride}, {1, dilation, dilation}};
}

constexpr size_t usual_geometries = 10;  // They come first.
constexpr Geometry geometries[] = {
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
    // Unequal ends: "same" padding at a stride and for an even filter, causal, and cropped.
    {.window = {1, 3, 3}, .stride = {1, 2, 2}, .extra_pad = {0, 1, 1}},
    {.window = {1, 4, 4}, .pad = {0, 1, 1}, .extra_pad = {0, 1, 1}},
    {.window = {1, 3, 3}, .pad = {0, 2, 0}, .extra_pad = {0, -2, 2}},
    {1, {1, 1, 4}, {0, 0, 6}, {1, 1, 1}, {1, 1, 2}, {0, 0, -6}},
    {.window = {1, 3, 3}, .pad = {0, 0, 1}, .extra_pad = {0, -9, -20}},
    {.window = {1, 3, 3}, .extra_pad = {0, 19, 7}},
    {.rank = 3, .window = {2, 3, 3}, .pad = {0, 1, 1}, .extra_pad = {1, 0, 0}},
};

Geometry any_geometry(Dice& dice) {
  Geometry geometry = {dice.one_of(std::array{1, 2, 2, 2, 3})};
  const bool is_square = dice.chance(0.4);
  int64_t window = 1, stride = 1, dilation = 1, pad = 0;
  for (int axis = 2; axis >= 3 - geometry.rank; --axis) {
    if (axis == 2 || !is_square) {
      window = dice.any(std::array{40, 14, 6}[geometry.rank - 1]);
      stride = dice.chance(0.4) ? 1 : dice.any(2 * window + 2);
      dilation = dice.chance(0.25) ? dice.any(9) : 1;
      const int64_t reach = (window - 1) * dilation + 1;
      pad = dice.chance(0.3) ? reach / 2 : dice.any(reach + 3) - 1;
    }
    geometry.window[axis] = window;
    geometry.stride[axis] = stride;
    geometry.dilation[axis] = dilation;
    geometry.pad[axis] = pad;
    if (dice.chance(0.15)) geometry.extra_pad[axis] = dice.between(-pad - 2, window * dilation);
  }
  return geometry;
}

Size shape(int64_t n, int64_t c, int64_t k, const Axes& output) {
  return {{"n", n}, {"c", c}, {"k", k}, {"m", output[0]}, {"p", output[1]}, {"q", output[2]}};
}

class WindowSpace : public Space {
 public:
  WindowSpace(const Schema& schema, const Words& dtypes, bool keep_small)
      : Space(schema, dtypes, keep_small), is_convolution_(schema.name == "conv") {
    add_feature(0.75, {"slack=1", "slack=2", "slack=3", "slack=31"});
    if (!is_convolution_) {
      add_modes();
      return;
    }
    for (const char* field : {"type_result", "layout", "pass"}) vary(field);
    std::erase_if(signatures, [](const Draft& draft) {
      return draft.get("type_result") != draft.get("type") &&
             draft.get("type_result") != WW_TYPE_F32;
    });
    insisted.push_back({{"max_error_growth", "1000000"}});
    add_feature(0.2,
                {"groups=2,c=64,k=64", "groups=3,c=5,k=7", "groups=4,c=8,k=16", "groups=24,c=1,k=1",
                 "groups=37,c=1,k=1", "groups=8,c=1,k=3", "groups=5,c=2,k=1"});
    add_feature(0.15, {"extra_pad_w=1", "extra_pad_h=-1,extra_pad_w=-1", "extra_pad_h=3",
                       "extra_pad_w=-5"});
    add_feature(0.1, {"c=1", "c=2", "c=3", "c=4", "k=1"});
    add_feature(0.4, {"alpha=-1.5", "alpha=0.3"});
    add_feature(0.4, {"beta=1", "beta=-0.75", "beta=0.5,addend=in_place", "addend=separate"});
    add_feature(0.2, {"device_scalars=1"});
    add_feature(0.4, {"has_bias=1"});
    add_feature(0.4,
                {"activation=relu", "activation=gelu", "activation=silu", "activation=gelu_exact"});
    add_feature(0.3, {"constant_filter=1"});
    add_feature(0.2, {"max_error_growth=1000"});
    add_layout_features({{"addend", "beta=2"}, {"bias", "has_bias=1"}});
  }

  // General, wide only, for a first layer, depthwise, for small groups, or with one window over the
  // whole image.
  std::vector<Settings> probes(const Variant& /*variant*/) const override {
    std::vector<Settings> all;
    for (const char* text :
         {"c=64,k=64", "c=256,k=256", "c=3,k=64", "groups=64,c=1,k=1", "c=1,k=32",
          "groups=16,c=4,k=4", "groups=8,c=16,k=16", "c=64,k=64,m=1,p=1,q=1"}) {
      for (const Geometry& geometry : std::span(geometries).first(usual_geometries)) {
        Settings settings = parse_settings(fmt::format("n=32,m=2,p=16,q=16,{}", text));
        settings.merge(geometry.settings());
        if (is_convolution_ || !settings.contains("groups")) all.push_back(settings);
      }
    }
    // The windows that depthwise kernels are specialised for, also with an odd number of channels.
    for (const int groups : {64, 37}) {
      for (const Geometry& geometry :
           {square(5, 2, 2), square(7, 3), square(3, 1), square(3, 1, 2), square(5, 2)}) {
        Settings settings =
            parse_settings(fmt::format("n=32,m=2,p=16,q=16,groups={},c=1,k=1", groups));
        settings.merge(geometry.settings());
        if (is_convolution_) all.push_back(settings);
      }
    }
    return all;
  }

  Size ragged(const Variant& variant, bool is_even) const override {
    const auto [pixels, k, c] = tile(variant);
    const int64_t n = is_even ? 8 : 3, more = is_even ? 16 : 3;
    const auto side = static_cast<int64_t>(std::sqrt(pixels / n));
    return shape(n, (is_convolution_ ? c : k) + more, k + more, {2, side + 1, side + 2});
  }

  void add_cases(CaseBuilder& builder) const override {
    Dice& dice = builder.dice;
    for (const Geometry& geometry : geometries) {
      builder.add_in_each_pass(geometry.within(schema).settings(), [&] {
        const Axes output = {dice.between(1, 3), dice.between(1, 9), dice.between(1, 11)};
        const Axes others = {dice.between(1, 3), dice.between(1, 20), dice.between(1, 20)};
        return shape(others[0], others[1], others[2], output);
      });
    }

    // A tile's sides may lie along the channels, the batch or the pixels, so each is tried on all.
    const Axes sides = tile(builder.variant);
    std::set<int64_t> edges = {1, 2};
    for (const int64_t side : sides) edges.insert({side - 1, side, side + 1});
    for (const int64_t edge : edges) {
      const int64_t few = dice.between(1, 12);
      for (const Size& size : {shape(2, edge, few, {1, 3, 5}), shape(2, few, edge, {2, 4, 3}),
                               shape(edge, few, 9, {1, 2, 2}), shape(1, 9, few, {1, 1, edge}),
                               shape(1, few, few, {1, edge, 2})}) {
        builder.add_mixed(size, 0.5);
      }
    }

    // Long sums reach the splits; more tiles than SMs reach persistent loops and last waves.
    std::vector<Size> sizes = {shape(1, 9 * sides[2], 8, {1, 4, 5}),
                               shape(1, 8, 9 * sides[2], {1, 5, 4}), shape(5, 8, 8, {1, 23, 21}),
                               shape(3, 8, 8, {1, builder.sm_count / 2 + 1, sides[0] - 1})};
    if (!keep_small) {
      sizes.insert(sizes.end(), {shape(1, 16, 24, {1, 257, 259}), shape(64, 64, 64, {1, 28, 28}),
                                 shape(33, 136, 264, {1, 13, 13}), shape(8, 1024, 512, {1, 7, 7}),
                                 shape(128, 256, 256, {1, 14, 14})});
    }
    for (const Size& size : sizes) builder.add_large(size);
  }

  // A size gives the channels that are summed over as c. A depthwise layer varies its groups.
  Size adapt(Size size, const Draft& start) const override {
    if (is_convolution_ && start.get("groups", 1) == 1) {
      if (start.get("pass") == WW_PASS_INPUT_GRADIENT) std::swap(size["c"], size["k"]);
      return size;
    }
    if (is_convolution_) {
      size["groups"] = std::max(size["c"], size["k"]);
      size["c"] = start.get("c");
      size["k"] = std::min<int64_t>(size["k"], 3);
    }
    return size;
  }

  Draft draw(Dice& dice) const override {
    const int64_t most = keep_small ? 160 : 4096, most_side = most / 64 + 4;
    // The listed windows reach the specialised kernels, which few free ones would.
    const Geometry geometry =
        (dice.chance(0.6) ? any_geometry(dice) : dice.one_of(geometries)).within(schema);
    const Axes output = {dice.extent(4), dice.extent(most_side), dice.extent(most_side)};
    const Axes others = {dice.extent(most / 64 + 2), dice.extent(most / 8), dice.extent(most / 8)};
    Size size = shape(others[0], others[1], others[2], output);
    if (is_convolution_ && dice.chance(0.2)) {
      size["groups"] = dice.extent(most / 16);
      size["c"] = dice.extent(most / 128 + 6);
      size["k"] = dice.chance(0.5) ? size["c"] : dice.extent(most / 128 + 6);
    }
    return dice.one_of(signatures).with(geometry.settings()).with(settings_of(size));
  }

  // A declared reference goes over a window for each element.
  double cost(const Problem& problem) const override {
    const double taps = is_convolution_ ? 1 : problem["t"] * problem["r"] * problem["s"];
    return Space::cost(problem) * (keep_small ? std::max(taps / 9, 1.0) : 1);
  }

 private:
  // Those of a declared operation. Pooling's indices and powers each need a mode of their own.
  void add_modes() {
    Words taken = split("n c d h w t r s pad_d pad_h pad_w stride_d stride_h stride_w", ' ');
    if (schema.name == "pool" && schema.find_field("has_indices")) {
      taken.insert(taken.end(), {"layout", "has_indices"});
      vary("layout");
      add_feature(0.2, {"mode=max,has_indices=1"});
      add_feature(0.1, {"mode=lp,power=1", "mode=lp,power=3", "mode=lp,power=40",
                        "mode=lp,power=3,power_divisor=2", "mode=lp,power=1,power_divisor=2"});
    }
    add_declared(taken);
  }

  static Axes tile(const Variant& variant) {
    Axes sides = tile_of(variant);
    for (int64_t& side : sides) side = std::min<int64_t>(side, 512);
    return sides;
  }

  bool is_convolution_;
};

}  // namespace

std::unique_ptr<Space> make_window_space(const Schema& schema, const Words& dtypes,
                                         bool keep_small) {
  return std::make_unique<WindowSpace>(schema, dtypes, keep_small);
}

}  // namespace warpwright::harness
