#include "harness/window.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <stdexcept>

namespace warpwright::harness {
namespace {

using runtime::ConvProblem;
using runtime::PoolProblem;
using Words = std::vector<std::string>;

constexpr std::array shared_by_axes = {"pad", "stride", "dilation"};

// The settings that are not the descriptor's, each with its name in a product.
SettingList run_settings(const std::string& operation) {
  SettingList names = {{"data", "data"}, {"planted", "planted"}, {"seed", "seed"}};
  if (operation == "conv") {
    names.insert(names.begin(), {{"alpha", "alpha"},
                                 {"beta", "beta"},
                                 {"device_scalars", "device_scalars"},
                                 {"addend", "c"}});
  }
  return names;
}

std::optional<std::string> take(Settings& settings, const std::string& name) {
  auto node = settings.extract(name);
  return node ? std::optional(node.mapped()) : std::nullopt;
}

// w, and each other axis along which the input or the window is more than 1.
Words axes_in_use(const Settings& settings) {
  const auto is_long = [&](const char* name) {
    return settings.contains(name) && settings.at(name) != "1";
  };
  Words axes = {"w"};
  if (is_long("h") || is_long("r")) axes.emplace_back("h");
  if (is_long("d") || is_long("t")) axes.emplace_back("d");
  return axes;
}

void check_value(const std::string& name, std::string& value) {
  static const Settings aliases = {{"fprop", "forward"},           {"bprop", "input_gradient"},
                                   {"dgrad", "input_gradient"},    {"update", "filter_gradient"},
                                   {"wgrad", "filter_gradient"},   {"nhwc", "channels_last"},
                                   {"nchw", "channels_first"},     {"chwn", "batch_last"},
                                   {"backward", "input_gradient"}, {"avg", "average"}};
  if (aliases.contains(value)) value = aliases.at(value);
  const auto names = runtime::value_names(name);
  if (!names.empty()) {
    parse_word(name, value, Words(names.begin(), names.end()));
  } else if (!is_window_count(name)) {
    value = std::to_string(parse_word(name, value, {"0", "1"}));
  } else {
    parse_count(name, value);
  }
}

runtime::Problem describe_to_runtime(const std::string& operation, Settings settings) {
  if (const auto batch = take(settings, "batch")) settings["n"] = *batch;
  const std::string dtype = take(settings, "dtype").value_or("f32");
  parse_word("dtype", dtype, dtype_names(operation));
  const bool is_arithmetic = dtype == "tf32" || dtype == "f32_split";
  if (!settings.contains("type") && is_arithmetic) settings.emplace("type_compute", dtype);
  settings.emplace("type", is_arithmetic ? "f32" : dtype);
  for (const std::string name : shared_by_axes) {
    const auto value = take(settings, name);
    for (const std::string& axis : value ? axes_in_use(settings) : Words()) {
      settings.emplace(fmt::format("{}_{}", name, axis), *value);
    }
  }
  std::string text = operation;
  for (auto& [name, value] : settings) {
    check_value(name, value);
    text += fmt::format(" {}={}", name, value);
  }
  try {
    return runtime::parse_problem(text, runtime::basic_schemas());
  } catch (const runtime::StatusError& error) {
    throw std::invalid_argument(error.what());
  }
}

// D is the result, with its channels along the axis that the bias is given.
Settings shape_of_result(const Window& window, bool has_bias) {
  const bool is_filter = window.pass == WW_PASS_FILTER_GRADIENT;
  const Window::Axes& axes = is_filter                        ? window.taps
                             : window.pass == WW_PASS_FORWARD ? window.output
                                                              : window.input;
  const int64_t outer = is_filter ? window.output[0] : window.n;
  const int64_t channels = axes[0], pixels = volume(axes) / channels;
  const std::array<int64_t, 3> shapes[] = {
      {1, outer * pixels, channels}, {outer, channels, pixels}, {1, channels, pixels * outer}};
  const auto [batch, rows, columns] = shapes[window.layout];
  const char* axis = window.layout == WW_LAYOUT_CHANNELS_LAST ? "per_column" : "per_row";
  return {{"batch", std::to_string(batch)},
          {"m", std::to_string(rows)},
          {"n", std::to_string(columns)},
          {"bias_axis", has_bias ? axis : "none"}};
}

// The most terms that reach one element of the result.
int64_t longest_sum(const Window& window) {
  if (window.is_pooling || window.pass == WW_PASS_FORWARD) return volume(window.taps);
  if (window.pass == WW_PASS_FILTER_GRADIENT) {
    return window.n * volume(window.output) / window.output[0];
  }
  return volume(window.taps) / window.taps[0] * (window.output[0] / window.groups);
}

Settings as_product(const runtime::Problem& problem) {
  const Window window(problem);
  Settings fields;
  for (const auto& [name, value] : runtime::field_texts(problem)) fields.emplace(name, value);
  Settings product = shape_of_result(window, fields["has_bias"] == "1");
  product["k"] = std::to_string(longest_sum(window));
  const bool is_forward = window.pass == WW_PASS_FORWARD;
  const char* const second = window.pass == WW_PASS_FILTER_GRADIENT ? "input" : "filter";
  const SettingList renamed = {
      {"dtype", "type"},
      {"type_compute", "type_compute"},
      {"type_d", "type_result"},
      {"activation", "activation"},
      {"align_a", is_forward || window.is_pooling ? "align_input" : "align_output_gradient"},
      {"align_b", fmt::format("align_{}", window.is_pooling ? "output_gradient" : second)},
      {"align_c", "align_addend"},
      {"align_d", "align_result"},
      {"align_bias", "align_bias"}};
  for (const auto& [name, field] : renamed) {
    if (fields.contains(field)) product[name] = fields[field];
  }
  return product;
}

void abbreviate(SettingList& list) {
  const Settings settings(list.begin(), list.end());
  const Words axes = axes_in_use(settings);
  for (const std::string name : shared_by_axes) {
    const auto is_part = [&](const auto& setting) {
      return setting.first.starts_with(name + "_") && !setting.first.ends_with("_c");
    };
    const auto first = std::ranges::find_if(list, is_part);
    const auto is_alike = [&](const std::string& axis) {
      const auto found = settings.find(fmt::format("{}_{}", name, axis));
      return found != settings.end() && found->second == first->second;
    };
    if (std::ranges::count_if(list, is_part) != std::ssize(axes)) continue;
    if (!std::ranges::all_of(axes, is_alike)) continue;
    first->first = name;
    std::erase_if(list, is_part);
  }
}

}  // namespace

Window::Window(const runtime::Problem& problem) : is_pooling(problem.schema->name == "pool") {
  const auto read = [this](const auto& p, int64_t channels_in_window) {
    pass = p.pass;
    layout = p.layout;
    n = p.n;
    input = {p.c, p.d, p.h, p.w};
    taps = {channels_in_window, p.t, p.r, p.s};
    output = {p.k, p.m, p.p, p.q};
    pad = {0, p.pad_d, p.pad_h, p.pad_w};
    stride = {0, p.stride_d, p.stride_h, p.stride_w};
  };
  if (const auto pool = problem.as<PoolProblem>()) {
    read(*pool, pool->j);
    pad[0] = pool->pad_c;
    stride[0] = pool->stride_c;
  } else {
    const auto conv = problem.as<ConvProblem>().value();
    read(conv, conv.c / conv.groups);
    groups = conv.groups;
    dilation = {1, conv.dilation_d, conv.dilation_h, conv.dilation_w};
  }
}

Strides::Strides(int64_t layout, int64_t count, const Window::Axes& extents)
    : outer(layout == WW_LAYOUT_BATCH_LAST ? 1 : volume(extents)) {
  const int64_t step = std::array<int64_t, 3>{extents[0], 1, count}[layout];
  const int64_t pixels = volume(extents) / extents[0];
  inner = {layout == WW_LAYOUT_CHANNELS_LAST ? 1 : pixels * step, extents[2] * extents[3] * step,
           extents[3] * step, step};
}

std::array<int64_t, 2> elements_read(const runtime::Problem& problem) {
  const Window window(problem);
  const int64_t input = window.n * volume(window.input), output = window.n * volume(window.output);
  if (const auto pool = problem.as<PoolProblem>()) {
    return {pool->reads_input() ? input : 0, pool->reads_output_gradient() ? output : 0};
  }
  return {window.pass == WW_PASS_FORWARD ? input : output,
          window.pass == WW_PASS_FILTER_GRADIENT ? input : window.output[0] * volume(window.taps)};
}

double count_operations(const Window& window) {
  return (window.is_pooling ? 1.0 : 2.0) * window.n * volume(window.output) * volume(window.taps);
}

Words window_setting_names(const std::string& operation) {
  const runtime::Schema& schema = require_schema(runtime::basic_schemas(), operation);
  Words names = {"dtype", "batch", "pad", "stride"};
  if (operation == "conv") names.emplace_back("dilation");
  for (const size_t field : schema.given_fields()) names.push_back(schema.fields[field].name);
  for (const auto& [name, in_product] : run_settings(operation)) names.push_back(name);
  return names;
}

bool is_window_count(const std::string& name) {
  const Words others = {"dtype",       "alpha",    "beta", "device_scalars",  "addend",
                        "direct_only", "has_bias", "data", "constant_filter", "planted"};
  return runtime::value_names(name).empty() && std::ranges::count(others, name) == 0;
}

Problem make_window_problem(const std::string& operation, Settings settings) {
  settings.erase("operation");
  Settings run;
  for (const auto& [name, in_product] : run_settings(operation)) {
    if (const auto value = take(settings, name)) run[in_product] = *value;
  }
  // Whether it may be absent follows from beta.
  if (run.contains("c")) parse_word("addend", run["c"], {"separate", "in_place"});
  const runtime::Problem windowed = describe_to_runtime(operation, std::move(settings));
  run.merge(as_product(windowed));
  Problem problem = make_problem(run);
  problem.windowed = windowed;
  return problem;
}

Problem in_layout(const Problem& problem, ww_layout layout) {
  const SettingList list = window_settings(problem, false);
  Settings settings(list.begin(), list.end());
  settings.insert({{"dtype", dtype_of(problem)}, {"pass", op_of(problem)}});
  settings["layout"] = runtime::layout_names[layout];
  return make_window_problem(operation_of(problem), settings);
}

SettingList window_settings(const Problem& problem, bool briefly) {
  SettingList list;
  for (const auto& [name, value] : runtime::telling_field_texts(problem.windowed.value())) {
    if (name != "type" && name != "type_compute" && name != "pass") list.emplace_back(name, value);
  }
  if (briefly) abbreviate(list);
  Problem product = problem;
  product.windowed.reset();
  const SettingList of_product = extra_settings(product);
  for (const auto& [name, in_product] : run_settings(operation_of(problem))) {
    const auto found = std::ranges::find(of_product, in_product, &SettingList::value_type::first);
    if (found != of_product.end()) list.emplace_back(name, found->second);
  }
  return list;
}

}  // namespace warpwright::harness
