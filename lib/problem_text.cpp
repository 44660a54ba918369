// Problems as text, for tuning files and messages.
#include "lib/problem.hpp"
#include "lib/status.hpp"
#include "lib/text.hpp"

namespace warpwright::runtime {
namespace {

struct Field {
  std::string_view name;
  std::int64_t Problem::*member;
};

#define WW_DESCRIBE(name) {#name, &Problem::name},
constexpr Field fields[] = {WW_PROBLEM_FIELDS(WW_DESCRIBE)};
#undef WW_DESCRIBE

std::span<const std::string_view> value_names(const Field& field) {
  if (field.name.starts_with("type_")) return type_names;
  if (field.name.starts_with("scale_mode_")) return scale_mode_names;
  if (field.member == &Problem::activation) return activation_names;
  if (field.member == &Problem::bias_axis) return bias_axis_names;
  return {};
}

std::string value_text(const Problem& problem, const Field& field) {
  const auto names = value_names(field);
  const std::int64_t value = problem.*field.member;
  return names.empty() ? std::to_string(value) : std::string(names[value]);
}

// What each field would be, had it alone been left out.
Problem defaults_for(const Problem& problem) {
  ww_gemm_desc desc =
      ww_gemm_desc_of(static_cast<ww_type>(problem.type_a), problem.m, problem.n, problem.k);
  desc.transpose_a = static_cast<std::int32_t>(problem.transpose_a);
  desc.transpose_b = static_cast<std::int32_t>(problem.transpose_b);
  Problem defaults = make_problem(desc);
  defaults.ldc = problem.ldd;
  defaults.type_c = defaults.type_bias = problem.type_d;
  defaults.transpose_a = defaults.transpose_b = 0;
  defaults.m = defaults.n = defaults.k = defaults.type_a = -1;
  return defaults;
}

std::string list_differences(const Problem& original, const Problem& changed,
                             std::string_view equals, std::string_view separator) {
  std::string text;
  for (const Field& field : fields) {
    if (original.*field.member == changed.*field.member) continue;
    if (!text.empty()) text += separator;
    text.append(field.name).append(equals).append(value_text(changed, field));
  }
  return text;
}

}  // namespace

std::string to_text(const Problem& problem) {
  return "gemm " + list_differences(defaults_for(problem), problem, "=", " ");
}

std::vector<std::pair<std::string_view, std::string>> field_texts(const Problem& problem) {
  std::vector<std::pair<std::string_view, std::string>> texts;
  for (const Field& field : fields) texts.emplace_back(field.name, value_text(problem, field));
  return texts;
}

std::string describe_difference(const Problem& original, const Problem& changed) {
  Problem compared = original;
  if (changed.bias_axis == WW_BIAS_NONE) compared.type_bias = changed.type_bias;
  return list_differences(compared, changed, " = ", ", ");
}

Problem parse_problem(std::string_view text) {
  const auto words = split_words(text, " ");
  if (words.empty() || words[0] != "gemm") {
    fail(WW_ERROR_INVALID_ARGUMENT, "the problem \"", text, "\" does not begin with \"gemm\"");
  }
  Problem given{.batch = 1};
  for (const std::string_view word : std::span(words).subspan(1)) {
    const Assignment assignment(word);
    const Field* field = std::ranges::find(fields, assignment.name, &Field::name);
    std::optional<std::int64_t> value;
    if (field != std::end(fields)) {
      const auto names = value_names(*field);
      const auto name = std::ranges::find(names, assignment.value);
      value = name != names.end() ? name - names.begin() : parse_integer(assignment.value);
    }
    if (!value) fail(WW_ERROR_INVALID_ARGUMENT, "\"", word, "\" is not part of a problem");
    given.*field->member = *value;
  }
  return make_problem(to_desc(given));
}

}  // namespace warpwright::runtime
