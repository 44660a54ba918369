#include "harness/problem.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <stdexcept>
#include <variant>

#include "harness/numbers.hpp"
#include "harness/window.hpp"
#include "support/text.hpp"

namespace warpwright::harness {
namespace {

using Words = std::vector<std::string>;
using Default = int64_t (*)(const Problem&);

struct Field {
  const char* name;
  std::variant<int64_t Problem::*, int32_t Problem::*, float Problem::*> member;
  Default usual;     // May depend only on the fields before this one.
  Words words = {};  // The names of its values, from 0.
};

template <int64_t value>
int64_t always(const Problem& /*problem*/) {
  return value;
}

template <auto member>
int64_t same_as(const Problem& problem) {
  return problem.*member;
}

template <Layout (*layout)(const Problem&)>
int64_t dense_rows(const Problem& problem) {
  return std::max<int64_t>(layout(problem).columns, 1);
}

template <Layout (*layout)(const Problem&), bool is_output = false>
int64_t dense_batch(const Problem& problem) {
  const int64_t count = is_output ? problem.outputs() : problem.batch;
  return count > 1 ? layout(problem).rows * layout(problem).leading : 0;
}

int64_t usual_output(const Problem& problem) {
  if (is_8_bit_float(problem.type_a)) return WW_TYPE_BF16;
  return problem.type_a == WW_TYPE_I8 ? WW_TYPE_I32 : problem.type_a;
}

bool needs_c(const Problem& problem) { return problem.beta != 0 || problem.device_scalars != 0; }

int64_t usual_addend(const Problem& problem) { return needs_c(problem) ? c_separate : c_absent; }

const std::vector<Field>& fields() {
  static const Words no_yes = {"0", "1"};
  static const Words stored(type_names().begin(), type_names().begin() + WW_TYPE_TF32);
  static const Words scale_modes = {"none", "per_tensor", "per_row"};
  static const std::vector<Field> all = {
      {"batch", &Problem::batch, always<1>},
      {"sum_batch", &Problem::sum_batch, always<0>, no_yes},
      {"type_a", &Problem::type_a, same_as<&Problem::type_a>, stored},
      {"type_compute", &Problem::type_compute, same_as<&Problem::type_compute>, type_names()},
      {"type_b", &Problem::type_b, same_as<&Problem::type_a>, stored},
      {"type_d", &Problem::type_d, usual_output, stored},
      {"type_c", &Problem::type_c, same_as<&Problem::type_d>, stored},
      {"type_bias", &Problem::type_bias, same_as<&Problem::type_d>, stored},
      {"lda", &Problem::lda, dense_rows<layout_of_a>},
      {"ldb", &Problem::ldb, dense_rows<layout_of_b>},
      {"ldd", &Problem::ldd, dense_rows<layout_of_d>},
      {"ldc", &Problem::ldc, same_as<&Problem::ldd>},
      {"stride_a", &Problem::stride_a, dense_batch<layout_of_a>},
      {"stride_b", &Problem::stride_b, dense_batch<layout_of_b>},
      {"stride_d", &Problem::stride_d, dense_batch<layout_of_d, true>},
      {"stride_c", &Problem::stride_c, dense_batch<layout_of_c, true>},
      {"align_a", &Problem::align_a, always<16>},
      {"align_b", &Problem::align_b, always<16>},
      {"align_d", &Problem::align_d, always<16>},
      {"align_c", &Problem::align_c, always<16>},
      {"align_bias", &Problem::align_bias, always<16>},
      {"bias_axis", &Problem::bias_axis, always<0>, {"none", "per_column", "per_row"}},
      {"activation", &Problem::activation, always<0>, {"none", "relu", "gelu", "silu"}},
      {"c_after_activation", &Problem::c_after_activation, always<0>, no_yes},
      {"scale_mode_a", &Problem::scale_mode_a, always<0>, scale_modes},
      {"scale_mode_b", &Problem::scale_mode_b, always<0>, scale_modes},
      {"batch_invariant", &Problem::batch_invariant, always<0>, no_yes},
      {"fast_accumulation", &Problem::fast_accumulation, always<0>, no_yes},
      {"rounding", &Problem::rounding, always<0>, {"nearest", "stochastic"}},
      {"mantissa_bits", &Problem::mantissa_bits, always<0>},
      {"alpha", &Problem::alpha, always<1>},
      {"beta", &Problem::beta, always<0>},
      {"device_scalars", &Problem::device_scalars, always<0>, no_yes},
      {"c", &Problem::c, usual_addend, {"absent", "separate", "in_place"}},
      {"data", &Problem::data, always<data_bounded>, data_names()},
      {"planted", &Problem::planted, always<planted_none>, planted_names()},
      {"seed", &Problem::seed, always<0>},
  };
  return all;
}

double value_of(const Problem& problem, const Field& field) {
  return std::visit([&](auto member) -> double { return problem.*member; }, field.member);
}

[[noreturn]] void reject(std::string_view name, std::string_view text, std::string_view rule) {
  throw std::invalid_argument(fmt::format("{} is '{}', but must be {}", name, text, rule));
}

template <typename Number>
void parse_number(std::string_view name, const std::string& text, Number& value) {
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  const bool parsed = error == std::errc() && stop == end;
  if constexpr (std::is_integral_v<Number>) {
    if (!parsed || value < 0) reject(name, text, "a whole number, 0 or more");
  } else if (!parsed || !std::isfinite(value)) {
    reject(name, text, "a number");
  }
}

void set_field(Problem& problem, const Field& field, const Settings& settings) {
  const auto given = settings.find(field.name);
  const auto assign = [&](auto member) {
    if (given == settings.end()) {
      problem.*member = field.usual(problem);
    } else if (field.words.empty()) {
      parse_number(field.name, given->second, problem.*member);
    } else {
      problem.*member = parse_word(field.name, given->second, field.words);
    }
  };
  std::visit(assign, field.member);
}

// The runtime checks the descriptor. These are the rules of the harness's own buffers.
void check_buffers(const Problem& problem) {
  if (needs_c(problem) && problem.c == c_absent) {
    reject("c", "absent", "given, as beta is not 0, or is on the device");
  }
  if (problem.data >= data_tiny &&
      (problem.type_a != WW_TYPE_F32 || problem.type_d != WW_TYPE_F32)) {
    reject("data", data_names()[problem.data], "another kind, as the tensors are not all f32");
  }
  const bool c_is_like_d = problem.type_c == problem.type_d && problem.ldc == problem.ldd &&
                           problem.stride_c == problem.stride_d &&
                           problem.align_c == problem.align_d;
  if (problem.c == c_in_place && !c_is_like_d) {
    reject("c", "in_place", "separate, as C and D differ in type, layout or alignment");
  }
  for (const auto& [name, layout] : {std::pair{"lda", layout_of_a(problem)},
                                     {"ldb", layout_of_b(problem)},
                                     {"ldd", layout_of_d(problem)},
                                     {"ldc", layout_of_c(problem)}}) {
    if (layout.leading < layout.columns) {
      reject(name, std::to_string(layout.leading), fmt::format("at least {}", layout.columns));
    }
    if (1.0 * layout.count * layout.stride + 1.0 * layout.rows * layout.leading > 0x1p48) {
      throw std::invalid_argument("a matrix has over 2^48 elements, which no device holds");
    }
  }
}

std::string joined_extras(const Problem& problem, std::string_view prefix) {
  Words parts;
  for (const auto& [name, value] :
       problem.windowed ? window_settings(problem, true) : extra_settings(problem)) {
    parts.push_back(fmt::format("{}={}", name, value));
  }
  return parts.empty() ? "" : fmt::format("{}{}", prefix, join(parts, ","));
}

Layout stored(int type, int64_t rows, int64_t columns, int64_t count, int64_t leading,
              int64_t stride) {
  return {type, rows, columns, stride == 0 ? std::min<int64_t>(count, 1) : count, leading, stride};
}

Layout tensor(int type, int64_t elements) { return {type, 1, elements, 1, elements}; }

}  // namespace

double Problem::operations() const {
  return windowed ? count_operations(Window(*windowed)) : 2.0 * m * n * k * batch;
}

int64_t Layout::span_bytes() const {
  if (elements() == 0) return 0;
  return ((count - 1) * stride + (rows - 1) * leading + columns) * size_of(type);
}

Layout layout_of_a(const Problem& problem) {
  if (problem.windowed) return tensor(problem.type_a, elements_read(*problem.windowed)[0]);
  Layout layout =
      stored(problem.type_a, problem.m, problem.k, problem.batch, problem.lda, problem.stride_a);
  if (problem.transpose_a) std::swap(layout.rows, layout.columns);
  return layout;
}

Layout layout_of_b(const Problem& problem) {
  if (problem.windowed) return tensor(problem.type_b, elements_read(*problem.windowed)[1]);
  Layout layout =
      stored(problem.type_b, problem.k, problem.n, problem.batch, problem.ldb, problem.stride_b);
  if (problem.transpose_b) std::swap(layout.rows, layout.columns);
  return layout;
}

Layout layout_of_c(const Problem& problem) {
  return stored(problem.type_c, problem.m, problem.n, problem.outputs(), problem.ldc,
                problem.stride_c);
}

Layout layout_of_d(const Problem& problem) {
  return {problem.type_d, problem.m, problem.n, problem.outputs(), problem.ldd, problem.stride_d};
}

Words setting_names(const std::string& operation) {
  if (operation != "gemm") return window_setting_names(operation);
  Words names = {"dtype", "op", "m", "n", "k"};
  for (const Field& field : fields()) names.emplace_back(field.name);
  return names;
}

bool is_count_setting(const std::string& operation, const std::string& name) {
  if (operation != "gemm") return is_window_count(name);
  const auto field = std::ranges::find(fields(), name, &Field::name);
  if (field == fields().end()) return name == "m" || name == "n" || name == "k";
  return field->words.empty() && !std::holds_alternative<float Problem::*>(field->member);
}

Words dtype_names(const std::string& operation) {
  if (operation == "pool") return {"f32", "f16", "bf16"};
  if (operation == "conv") return {"f32", "f32_split", "tf32", "f16", "bf16"};
  return {"f32", "f32_split", "tf32", "f16", "bf16", "e4m3", "e5m2", "i8"};
}

const Words& data_names() {
  static const Words names = {"bounded", "integers", "normal", "positive", "wide", "tiny", "huge"};
  return names;
}

const Words& planted_names() {
  static const Words names = {"none", "inf", "nan", "outlier"};
  return names;
}

const Words& type_names() {
  static const Words names = {"",     "f32", "f16", "bf16", "e4m3",
                              "e5m2", "i8",  "i32", "tf32", "f32_split"};
  return names;
}

int parse_word(std::string_view name, const std::string& text, Words words) {
  if (words[0] == "0" && (text == "true" || text == "yes")) return 1;
  if (words[0] == "0" && (text == "false" || text == "no")) return 0;
  const auto found = std::ranges::find(words, text);
  if (found != words.end() && !text.empty()) return static_cast<int>(found - words.begin());
  std::erase(words, "");
  reject(name, text, "one of " + join(words, ", "));
}

int64_t parse_count(std::string_view name, const std::string& text) {
  int64_t count = 0;
  parse_number(name, text, count);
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

Problem make_problem(const Settings& settings) {
  const auto text = [&](const char* name, const char* usual) {
    return settings.contains(name) ? settings.at(name) : usual;
  };
  const std::string operation = text("operation", "gemm");
  parse_word("operation", operation, {"gemm", "conv", "pool"});
  const Words names = setting_names(operation);
  for (const auto& [name, value] : settings) {
    if (name != "operation" && std::ranges::count(names, name) == 0) {
      reject("a setting's name", name, "one of " + join(names, ", "));
    }
  }
  if (operation != "gemm") return make_window_problem(operation, settings);
  const std::string dtype = text("dtype", "f32");
  parse_word("dtype", dtype, dtype_names());
  const auto type = static_cast<ww_type>(parse_word("dtype", dtype, type_names()));
  Problem problem{ww_gemm_desc_of(type, 0, 0, 0)};
  if (problem.type_compute == WW_TYPE_DEFAULT) {
    problem.type_compute = type == WW_TYPE_I8 ? WW_TYPE_I32 : WW_TYPE_F32;
  }
  const int op = parse_word("op", text("op", "nn"), {"nn", "nt", "tn", "tt"});
  problem.transpose_a = op / 2;
  problem.transpose_b = op % 2;
  parse_number("m", text("m", ""), problem.m);
  parse_number("n", text("n", ""), problem.n);
  parse_number("k", text("k", ""), problem.k);
  for (const Field& field : fields()) set_field(problem, field, settings);
  check_buffers(problem);
  return problem;
}

std::vector<Problem> make_problems(Settings settings) {
  const std::string operation = settings.emplace("operation", "gemm").first->second;
  if (operation == "gemm" || settings.contains("pass")) return {make_problem(settings)};
  std::vector<Problem> problems;
  for (const std::string_view pass : runtime::pass_names) {
    // The filter gradient is left out where it would be an error.
    const bool lacks_it =
        operation == "pool" ||
        (!problems.empty() && (problems[0].bias_axis != 0 || problems[0].activation != 0));
    if (pass == "filter_gradient" && lacks_it) break;
    settings["pass"] = pass;
    problems.push_back(make_problem(settings));
  }
  return problems;
}

runtime::Problem to_runtime(const Problem& problem) {
  return problem.windowed ? *problem.windowed : runtime::make_problem(problem);
}

std::string operation_of(const Problem& problem) {
  return problem.windowed ? problem.windowed->schema->name : "gemm";
}

std::string dtype_of(const Problem& problem) {
  return type_names()[problem.type_a == WW_TYPE_F32 ? problem.type_compute : problem.type_a];
}

std::string op_of(const Problem& problem) {
  if (problem.windowed) return std::string(runtime::pass_names[Window(*problem.windowed).pass]);
  return {problem.transpose_a ? 't' : 'n', problem.transpose_b ? 't' : 'n'};
}

SettingList extra_settings(const Problem& problem) {
  if (problem.windowed) return window_settings(problem, false);
  SettingList extras;
  for (const Field& field : fields()) {
    const double value = value_of(problem, field);
    if (value == field.usual(problem)) continue;
    const auto number = [&](auto member) { return fmt::format("{}", problem.*member); };
    extras.emplace_back(field.name, field.words.empty() ? std::visit(number, field.member)
                                                        : field.words[static_cast<size_t>(value)]);
  }
  return extras;
}

std::string describe(const Problem& problem) {
  if (problem.windowed) {
    return fmt::format("{} {} {}{}", dtype_of(problem), operation_of(problem), op_of(problem),
                       joined_extras(problem, " "));
  }
  return fmt::format("{} {} {}x{}x{}{}", dtype_of(problem), op_of(problem), problem.m, problem.n,
                     problem.k, joined_extras(problem, " "));
}

std::string as_flags(const Problem& problem) {
  if (problem.windowed) {
    return fmt::format("--dtype {} --pass {}{}", dtype_of(problem), op_of(problem),
                       joined_extras(problem, " --set "));
  }
  return fmt::format("--dtype {} --op {} -m {} -n {} -k {}{}", dtype_of(problem), op_of(problem),
                     problem.m, problem.n, problem.k, joined_extras(problem, " --set "));
}

}  // namespace warpwright::harness
