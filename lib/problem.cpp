#include "lib/problem.hpp"

#include <cstring>

#include "lib/operations/epilogue_name.hpp"
#include "lib/text.hpp"

namespace warpwright::runtime {
namespace {

#define WW_NAME(name) #name,
constexpr std::string_view gemm_fields[] = {WW_GEMM_FIELDS(WW_NAME) "epilogue"};
constexpr std::string_view conv_fields[] = {WW_CONV_DERIVED_FIELDS(WW_NAME)
                                                WW_CONV_FIELDS(WW_NAME)};
constexpr std::string_view pool_fields[] = {WW_POOL_DERIVED_FIELDS(WW_NAME)
                                                WW_POOL_FIELDS(WW_NAME)};
#undef WW_NAME

std::string value_text(std::string_view field, std::int64_t value) {
  if (field == "epilogue") return value == 0 ? "" : epilogue_name(value);
  const auto names = value_names(field);
  return names.empty() ? std::to_string(value) : std::string(names[value]);
}

std::optional<std::int64_t> parse_value(std::string_view field, std::string_view text) {
  if (field == "epilogue") return epilogue_number(text);
  const auto names = value_names(field);
  const auto name = std::ranges::find(names, text);
  return name != names.end() ? name - names.begin() : parse_integer(text);
}

FieldTexts list_differences(const Schema& schema, const FieldValues& original,
                            const FieldValues& changed) {
  FieldTexts texts;
  for (std::size_t index = schema.first_given; index < schema.fields.size(); ++index) {
    const std::int64_t value = changed[index];
    if (value == original[index]) continue;
    texts.emplace_back(schema.fields[index], value_text(schema.fields[index], value));
  }
  return texts;
}

// What a text leaves out is 0, and so takes its default, or else 1.
Problem blank_problem(const Schema& schema) {
  const Problem blanks[] = {GemmProblem{.batch = 1},
                            ConvProblem{.d = 1, .h = 1, .w = 1, .t = 1, .r = 1, .s = 1},
                            PoolProblem{.d = 1, .h = 1, .w = 1, .j = 1, .t = 1, .r = 1, .s = 1}};
  return blanks[&schema - schemas.data()];
}

void assign(const Schema& schema, std::string_view word, FieldValues& values) {
  const Assignment assignment(word);
  const auto given = schema.fields.subspan(schema.first_given);
  const auto field = std::ranges::find(given, assignment.name);
  const auto value = parse_value(assignment.name, assignment.value);
  if (field == given.end() || !value) {
    fail(WW_ERROR_INVALID_ARGUMENT, "\"", word, "\" is not part of a problem");
  }
  values[schema.first_given + (field - given.begin())] = *value;
}

}  // namespace

constinit const std::array<Schema, std::variant_size_v<Problem>> schemas = {{
    {"gemm", gemm_fields, 0, offsetof(GemmProblem, transpose_a) / 8},
    {"conv", conv_fields, offsetof(ConvProblem, n) / 8, offsetof(ConvProblem, pass) / 8},
    {"pool", pool_fields, offsetof(PoolProblem, n) / 8, offsetof(PoolProblem, pass) / 8},
}};

const Schema* find_schema(std::string_view operation) {
  const auto found = std::ranges::find(schemas, operation, &Schema::operation);
  return found == schemas.end() ? nullptr : &*found;
}

std::span<const std::string_view> value_names(std::string_view field) {
  if (field.starts_with("type")) return type_names;
  if (field.starts_with("scale_mode_")) return scale_mode_names;
  if (field == "activation") return activation_names;
  if (field == "bias_axis") return bias_axis_names;
  if (field == "rounding") return rounding_names;
  if (field == "pass") return pass_names;
  if (field == "layout") return layout_names;
  if (field == "mode") return pool_mode_names;
  return {};
}

FieldValues field_values(const Problem& problem) {
  FieldValues values{};
  const auto copy = [&values](const auto& fields) {
    static_assert(sizeof fields <= sizeof(FieldValues));
    std::memcpy(values.data(), &fields, sizeof fields);
  };
  std::visit(copy, problem);
  return values;
}

FieldTexts field_texts(const Problem& problem) {
  FieldValues none;
  none.fill(-1);
  return list_differences(schema_of(problem), none, field_values(problem));
}

FieldTexts telling_field_texts(const Problem& problem) {
  const auto defaults = [](const auto& fields) { return field_values(defaults_for(fields)); };
  return list_differences(schema_of(problem), std::visit(defaults, problem), field_values(problem));
}

std::string to_text(const Problem& problem) {
  std::string text(schema_of(problem).operation);
  for (const auto& [name, value] : telling_field_texts(problem)) {
    text.append(" ").append(name).append("=").append(value);
  }
  return text;
}

std::string describe_difference(const Problem& original, const Problem& changed) {
  const auto* product = std::get_if<GemmProblem>(&changed);
  std::string text;
  for (const auto& [name, value] :
       list_differences(schema_of(changed), field_values(original), field_values(changed))) {
    if (product != nullptr && name == "type_bias" && product->bias_axis == WW_BIAS_NONE) continue;
    text += concat(text.empty() ? "" : ", ", name, " = ", value);
  }
  return text;
}

Problem parse_problem(std::string_view text) {
  const auto words = split_words(text, " ");
  const Schema* schema = words.empty() ? nullptr : find_schema(words[0]);
  if (schema == nullptr) {
    fail(WW_ERROR_INVALID_ARGUMENT, "the problem \"", text,
         "\" does not begin with \"gemm\", \"conv\" or \"pool\"");
  }
  const Problem blank = blank_problem(*schema);
  FieldValues values = field_values(blank);
  for (const std::string_view word : std::span(words).subspan(1)) assign(*schema, word, values);
  const auto checked = [&values](auto given) -> Problem {
    std::memcpy(static_cast<void*>(&given), values.data(), sizeof given);
    return make_problem(to_desc(given));
  };
  return std::visit(checked, blank);
}

std::size_t hash_of_shape(const Problem& problem) {
  const auto bytes = [](const auto& fields) { return reinterpret_cast<const char*>(&fields); };
  const char* const fields = std::visit(bytes, problem);
  const Schema& schema = schema_of(problem);
  std::uint64_t hash = 0;
  for (std::size_t index = schema.first_given; index < schema.first_kind; ++index) {
    std::uint64_t value = 0;
    std::memcpy(&value, fields + index * sizeof value, sizeof value);
    // The products do not depend on each other, so they overlap.
    hash = std::rotl(hash, 7) + value * 0x9e3779b97f4a7c15;
  }
  return hash ^ (hash >> 32);
}

}  // namespace warpwright::runtime
