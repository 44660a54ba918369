#include "harness/settings.hpp"

#include <fmt/core.h>

#include <charconv>
#include <stdexcept>

#include "support/text.hpp"

namespace warpwright::harness {
namespace {

using runtime::Field;

constexpr std::array shared_by_axes = {"pad", "extra_pad", "stride", "dilation"};
const Words ops = {"nn", "nt", "tn", "tt"};
const Words passings = {"absent", "separate", "in_place"};

[[noreturn]] void reject(std::string_view name, std::string_view text, std::string_view rule) {
  throw std::invalid_argument(fmt::format("{} is '{}', but must be {}", name, text, rule));
}

template <typename Number>
Number parse_number(std::string_view name, const std::string& text, std::string_view rule) {
  Number value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error != std::errc() || stop != end || !std::isfinite(value)) reject(name, text, rule);
  return value;
}

Words names_of(const Field& field) {
  Words names;
  for (const runtime::NamedNumber& value : field.values) names.push_back(value.name);
  return names;
}

int64_t parse_field(const Field& field, const std::string& text) {
  static const Settings aliases = parse_settings(
      "fprop=forward,bprop=input_gradient,dgrad=input_gradient,backward=input_gradient,"
      "update=filter_gradient,wgrad=filter_gradient,avg=average,"
      "nhwc=channels_last,nchw=channels_first,chwn=batch_last");
  if (field.values.empty()) {
    return field.least < 0 ? parse_number<int64_t>(field.name, text, "a whole number")
                           : parse_count(field.name, text);
  }
  for (const runtime::NamedNumber& value : field.values) {
    if (field.role == WW_FIELD_MODE && text == std::to_string(value.number)) return value.number;
  }
  const Words names = names_of(field);
  const bool is_alias = aliases.contains(text) && std::ranges::count(names, text) == 0;
  return field.values[parse_word(field.name, is_alias ? aliases.at(text) : text, names)].number;
}

std::optional<size_t> find_scalar(const Schema& schema, const std::string& name) {
  const auto found = std::ranges::find(schema.scalars, name, &runtime::Scalar::name);
  return found == schema.scalars.end() ? std::nullopt
                                       : std::optional(found - schema.scalars.begin());
}

bool is_arithmetic(int64_t type) { return type == WW_TYPE_TF32 || type == WW_TYPE_F32_SPLIT; }

// The dtypes that stand for bf16 results and a format of a layer's weights.
const Settings weight_formats = {{"w4a16", "int4"}, {"e4m3_block", "e4m3_block"}};

bool is_layer(const Schema& schema) { return schema.name == "linear" || schema.name == "experts"; }

void set_dtype(Problem& problem, const std::string& dtype) {
  parse_word("dtype", dtype, dtype_names(*problem.schema));
  if (is_quantized(dtype)) {
    problem.set("type", "bf16");
    return problem.set("weights", weight_formats.at(dtype));
  }
  const bool is_f32 = problem.schema->is_built_in() && (dtype == "tf32" || dtype == "f32_split");
  problem.set(type_field_of(*problem.schema)->name, is_f32 ? "f32" : dtype);
  if (is_f32) problem.set("type_compute", dtype);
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

void expand_window(Settings& settings) {
  if (const auto batch = settings.extract("batch")) settings["n"] = batch.mapped();
  for (const std::string name : shared_by_axes) {
    const auto shared = settings.extract(name);
    for (const std::string& axis : shared ? axes_in_use(settings) : Words()) {
      settings.emplace(fmt::format("{}_{}", name, axis), shared.mapped());
    }
  }
}

// What a window's axes have in common is given once.
void abbreviate_window(SettingList& list) {
  const Settings settings(list.begin(), list.end());
  const Words axes = axes_in_use(settings);
  for (const std::string name : shared_by_axes) {
    const auto is_part = [&](const auto& setting) {
      return setting.first.starts_with(name + "_") &&
             std::string_view("dhw").find(setting.first.back()) != std::string_view::npos;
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

SettingList field_settings(const Problem& problem) {
  const bool is_product = problem.operation() == "gemm";
  Words folded = is_product ? Words{"m", "n", "k", "transpose_a", "transpose_b"} : Words{"pass"};
  if (const Field* type = type_field_of(*problem.schema)) folded.push_back(type->name);
  if (dtype_of(problem) != runtime::type_names[problem.type()]) {
    folded.insert(folded.end(), {"type_compute", "weights"});
  }
  const runtime::Problem telling = runtime::without_defaults(problem);
  SettingList list;
  for (const auto& [name, text] : runtime::field_texts(problem)) {
    const bool is_usual = is_product && name.starts_with("stride_")
                              ? problem[name] == dense_batch_stride(problem, name.back())
                              : telling[name] == runtime::unset;
    if (!is_usual && std::ranges::count(folded, name) == 0) list.emplace_back(name, text);
  }
  return list;
}

// The words that are not empty, each after its prefix, and then the extra settings.
std::string spelt(const Problem& problem, const SettingList& words, const std::string& prefix) {
  SettingList extras = extra_settings(problem);
  if (is_windowed(*problem.schema)) abbreviate_window(extras);
  Words parts, assignments;
  for (const auto& [before, word] : words) {
    if (!word.empty()) parts.push_back(before + word);
  }
  for (const auto& [name, value] : extras) assignments.push_back(fmt::format("{}={}", name, value));
  if (!extras.empty()) parts.push_back(prefix + join(assignments, ","));
  return join(parts, " ");
}

}  // namespace

std::string own_setting(const Schema& schema, const std::string& name) {
  const auto tensor = schema.find_tensor(name);
  const bool is_taken = schema.find_field(name) || find_scalar(schema, name) ||
                        (tensor && output_over(schema, *tensor));
  return is_taken ? "trial_" + name : name;
}

Words setting_names(const Schema& schema) {
  Words names;
  if (type_field_of(schema) != nullptr && !schema.find_field("dtype")) names.emplace_back("dtype");
  if (schema.name == "gemm" || schema.name == "linear") names.emplace_back("op");
  if (is_windowed(schema)) names.insert(names.end(), {"batch", "pad", "stride"});
  for (const std::string name : {"extra_pad", "dilation"}) {
    if (is_windowed(schema) && schema.find_field(name + "_w")) names.push_back(name);
  }
  for (const size_t index : schema.given_fields()) {
    const std::string& name = schema.fields[index].name;
    // A named epilogue has no reference.
    if (schema.name != "gemm" || (!name.starts_with("transpose_") && name != "epilogue"))
      names.push_back(name);
  }
  for (const runtime::Scalar& scalar : schema.scalars) names.push_back(scalar.name);
  if (schema.is_built_in()) names.emplace_back("device_scalars");
  for (size_t tensor = 0; tensor < schema.tensors.size(); ++tensor) {
    if (output_over(schema, tensor)) names.push_back(schema.tensors[tensor].name);
  }
  for (const char* name : {"data", "planted", "seed"}) names.push_back(own_setting(schema, name));
  return names;
}

bool is_count_setting(const Schema& schema, const std::string& name) {
  if (const std::optional<size_t> index = schema.find_field(name)) {
    return schema.fields[*index].values.empty() && schema.fields[*index].least >= 0;
  }
  return name == own_setting(schema, "seed") || name == "batch" ||
         (name != "extra_pad" && std::ranges::count(shared_by_axes, name) > 0);
}

Words required_extents(const Schema& schema) {
  Words names;
  for (const Field& field : schema.fields) {
    if (field.role == WW_FIELD_EXTENT && field.value.empty()) names.push_back(field.name);
  }
  return names;
}

Words dtype_names(const Schema& schema) {
  const Field* type = type_field_of(schema);
  Words names = type == nullptr ? Words() : names_of(*type);
  if (schema.is_built_in()) {
    names.insert(names.begin() + 1, {"f32_split", "tf32"});
    std::erase(names, "i32");  // No kernel multiplies those.
  }
  if (is_layer(schema)) {
    for (const auto& [dtype, format] : weight_formats) names.push_back(dtype);
  }
  return names;
}

bool is_quantized(const std::string& dtype) { return weight_formats.contains(dtype); }

const Words& data_names() {
  static const Words names = {"bounded", "integers", "normal", "positive", "wide", "tiny", "huge"};
  return names;
}

const Words& planted_names() {
  static const Words names = {"none", "inf", "nan", "outlier"};
  return names;
}

int parse_word(std::string_view name, const std::string& text, const Words& words) {
  if (words == Words{"0", "1"} && (text == "true" || text == "yes")) return 1;
  if (words == Words{"0", "1"} && (text == "false" || text == "no")) return 0;
  const auto found = std::ranges::find(words, text);
  if (found == words.end()) reject(name, text, "one of " + join(words, ", "));
  return static_cast<int>(found - words.begin());
}

int64_t parse_count(std::string_view name, const std::string& text) {
  constexpr std::string_view rule = "a whole number, 0 or more";
  const auto count = parse_number<int64_t>(name, text, rule);
  if (count < 0) reject(name, text, rule);
  return count;
}

Settings parse_settings(const std::string& text) {
  Settings settings;
  for (const std::string& part : split(text, ',')) {
    const size_t equals = part.find('=');
    if (equals == std::string::npos) reject("a setting", part, "name=value");
    settings[std::string(trim(part.substr(0, equals)))] = trim(part.substr(equals + 1));
  }
  return settings;
}

void apply(Problem& problem, const std::string& name, const std::string& text) {
  const Schema& schema = *problem.schema;
  if (const std::optional<size_t> field = schema.find_field(name)) {
    problem.values[*field] = parse_field(schema.fields[*field], text);
  } else if (const std::optional<size_t> scalar = find_scalar(schema, name)) {
    problem.scalars[*scalar] =
        schema.scalars[*scalar].type == WW_TYPE_F32
            ? double{parse_number<float>(name, text, "a number")}
            : static_cast<double>(parse_number<int64_t>(name, text, "a whole number"));
  } else if (name == "dtype") {
    set_dtype(problem, text);
  } else if (name == own_setting(schema, "data")) {
    problem.data = parse_word(name, text, data_names());
  } else if (name == own_setting(schema, "planted")) {
    problem.planted = parse_word(name, text, planted_names());
  } else if (name == own_setting(schema, "seed")) {
    problem.seed = static_cast<int32_t>(parse_count(name, text) % INT32_MAX);
  } else if (const std::optional<size_t> tensor = schema.find_tensor(name)) {
    problem.passing[*tensor] = static_cast<Passing>(parse_word(name, text, passings));
  } else if (name == "op" && schema.name == "linear") {
    if (text != "nt") reject(name, text, "nt, since a layer's weights are n by k");
  } else if (name == "op") {
    const int op = parse_word(name, text, ops);
    problem.set("transpose_a", op / 2);
    problem.set("transpose_b", op % 2);
  } else {
    problem.device_scalars = parse_word(name, text, {"0", "1"}) == 1;
  }
}

Problem make_problem(const Schema& schema, Settings settings) {
  const Words names = setting_names(schema);
  for (const auto& [name, value] : settings) {
    if (std::ranges::count(names, name) == 0)
      reject("a setting's name", name, "one of " + join(names, ", "));
  }
  if (is_windowed(schema)) expand_window(settings);
  for (const std::string& name : required_extents(schema)) settings.emplace(name, "");
  Problem problem(schema);
  if (const Field* type = type_field_of(schema)) {
    const Words dtypes = dtype_names(schema);
    const auto given = settings.extract("dtype");
    // A product's type_a does not say what the arithmetic is.
    if (given && (schema.name == "gemm" || !settings.contains(type->name))) {
      set_dtype(problem, given.mapped());
    } else if (type->value.empty()) {
      set_dtype(problem, std::ranges::count(dtypes, "f32") > 0 ? "f32" : dtypes[0]);
    }
  }
  for (const auto& [name, value] : settings) apply(problem, name, value);
  return completed(problem);
}

std::vector<Problem> make_problems(const Schema& schema, Settings settings) {
  const std::optional<size_t> field = schema.find_field("pass");
  if (!field || settings.contains("pass")) return {make_problem(schema, settings)};
  std::vector<Problem> problems;
  for (const std::string& pass : names_of(schema.fields[*field])) {
    // A convolution's filter gradient has no epilogue.
    if (schema.name == "conv" && pass == "filter_gradient" &&
        problems[0]["has_bias"] + problems[0]["activation"] != 0) {
      break;
    }
    settings["pass"] = pass;
    // Only plain weights have gradients, and only without an epilogue.
    if (schema.name == "experts" && !problems.empty() &&
        problems[0]["weights"] + problems[0]["activation"] + problems[0]["gate"] != 0) {
      break;
    }
    problems.push_back(make_problem(schema, settings));
  }
  return problems;
}

std::string dtype_of(const Problem& problem) {
  if (type_field_of(*problem.schema) == nullptr) return "";
  if (is_layer(*problem.schema) && problem.type() == WW_TYPE_BF16) {
    const Field& field = problem.schema->fields[problem.schema->find_field("weights").value()];
    for (const auto& [dtype, format] : weight_formats) {
      if (runtime::value_text(field, problem["weights"]) == format) return dtype;
    }
  }
  const int64_t compute = problem.schema->is_built_in() ? problem["type_compute"] : 0;
  return std::string(runtime::type_names[is_arithmetic(compute) && problem.type() == WW_TYPE_F32
                                             ? compute
                                             : problem.type()]);
}

std::string op_of(const Problem& problem) {
  if (problem.operation() == "gemm")
    return ops[2 * problem["transpose_a"] + problem["transpose_b"]];
  const std::optional<size_t> pass = problem.schema->find_field("pass");
  return pass ? runtime::value_text(problem.schema->fields[*pass], problem.values[*pass]) : "";
}

SettingList extra_settings(const Problem& problem) {
  const Schema& schema = *problem.schema;
  SettingList list = field_settings(problem);
  const std::vector<double> usual_scalars = Problem(schema).scalars;
  for (size_t index = 0; index < schema.scalars.size(); ++index) {
    const double value = problem.scalars[index];
    if (value == usual_scalars[index]) continue;
    list.emplace_back(schema.scalars[index].name, schema.scalars[index].type == WW_TYPE_F32
                                                      ? fmt::format("{}", static_cast<float>(value))
                                                      : fmt::format("{:.0f}", value));
  }
  if (problem.device_scalars) list.emplace_back("device_scalars", "1");
  Problem usual = problem;
  std::ranges::fill(usual.passing, Passing::usual);
  for (size_t tensor = 0; tensor < schema.tensors.size(); ++tensor) {
    const Passing passing = problem.passing_of(tensor);
    if (passing == usual.passing_of(tensor)) continue;
    list.emplace_back(schema.tensors[tensor].name, passings[static_cast<size_t>(passing)]);
  }
  if (problem.data != data_bounded)
    list.emplace_back(own_setting(schema, "data"), data_names()[problem.data]);
  if (problem.planted != planted_none) {
    list.emplace_back(own_setting(schema, "planted"), planted_names()[problem.planted]);
  }
  if (problem.seed != 0)
    list.emplace_back(own_setting(schema, "seed"), std::to_string(problem.seed));
  return list;
}

std::string describe(const Problem& problem) {
  const bool is_product = problem.operation() == "gemm";
  return spelt(
      problem,
      {{"", dtype_of(problem)},
       {"", is_product ? "" : problem.operation()},
       {"", op_of(problem)},
       {"", is_product ? fmt::format("{}x{}x{}", problem["m"], problem["n"], problem["k"]) : ""}},
      "");
}

std::string as_flags(const Problem& problem) {
  const bool is_product = problem.operation() == "gemm";
  return spelt(
      problem,
      {{"--dtype ", dtype_of(problem)},
       {is_product ? "--op " : "--pass ", op_of(problem)},
       {"", is_product ? fmt::format("-m {} -n {} -k {}", problem["m"], problem["n"], problem["k"])
                       : ""}},
      "--set ");
}

}  // namespace warpwright::harness
