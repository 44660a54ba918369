// Problems by name and as text. lib/schema/resolve.cpp checks them.
#include "lib/problem.hpp"

#include "lib/operations/epilogue_name.hpp"
#include "lib/status.hpp"
#include "lib/text.hpp"

namespace warpwright::runtime {
namespace {

bool is_named_epilogue(const Field& field) {
  return field.name == "epilogue" && field.role == WW_FIELD_MODE && field.values.empty();
}

std::size_t settable_field(const Schema& schema, std::string_view name) {
  const std::optional<std::size_t> index = schema.find_field(name);
  if (index && schema.fields[*index].role != WW_FIELD_DERIVED) return *index;
  const auto name_of = [&](std::size_t given) { return schema.fields[given].name; };
  fail(WW_ERROR_INVALID_ARGUMENT, "\"", name, "\" is not part of a problem of ", schema.name,
       ", whose fields are: ", join(schema.given_fields(), name_of));
}

// Calls `use(field, value)` for those that are set, in the order of the text.
template <typename Use>
void for_given_fields(const Problem& problem, Use use) {
  for (const std::size_t index : problem.schema->given_fields()) {
    const Field& field = problem.schema->fields[index];
    const std::int64_t value = problem.values[index];
    if (value != unset && field.shown != Field::Shown::never) use(field, value);
  }
}

}  // namespace

std::int64_t Problem::operator[](std::string_view field) const {
  const std::optional<std::size_t> index = schema->find_field(field);
  return values[index ? *index : settable_field(*schema, field)];
}

void Problem::set(std::string_view field, std::int64_t value) {
  values[settable_field(*schema, field)] = value;
}

void Problem::set(std::string_view field, std::string_view text) {
  const std::size_t index = settable_field(*schema, field);
  const Field& declared = schema->fields[index];
  const auto named = std::ranges::find(declared.values, text, &NamedNumber::name);
  if (is_named_epilogue(declared)) {
    values[index] = text.empty() ? 0 : epilogue_number(text);
  } else if (named != declared.values.end()) {
    values[index] = named->number;
  } else if (const std::optional<std::int64_t> number = parse_integer(text)) {
    values[index] = *number;
  } else {
    fail(WW_ERROR_INVALID_ARGUMENT, field, " is \"", text, "\", but it must be ",
         declared.values.empty() ? "an integer"
                                 : "one of " + join(declared.values, &NamedNumber::name));
  }
}

std::string value_text(const Field& field, std::int64_t value) {
  if (is_named_epilogue(field)) {
    const char* name = epilogue_name(value);
    return name != nullptr ? name : "";
  }
  const auto named = std::ranges::find(field.values, value, &NamedNumber::number);
  return named != field.values.end() ? named->name : std::to_string(value);
}

FieldTexts field_texts(const Problem& problem) {
  FieldTexts texts;
  for_given_fields(problem, [&](const Field& field, std::int64_t value) {
    texts.emplace_back(field.name, value_text(field, value));
  });
  return texts;
}

FieldTexts telling_field_texts(const Problem& problem) {
  return field_texts(without_defaults(problem));
}

std::vector<ww_field> given_fields(const Problem& problem) {
  std::vector<ww_field> fields;
  for_given_fields(problem, [&](const Field& field, std::int64_t value) {
    fields.push_back({field.name.c_str(), value});
  });
  return fields;
}

std::string to_text(const Problem& problem) {
  std::string text;
  text.reserve(128);
  text = problem.schema->name;
  for_given_fields(without_defaults(problem), [&](const Field& field, std::int64_t value) {
    text.append(" ").append(field.name).append("=").append(value_text(field, value));
  });
  return text;
}

Problem parse_problem(std::string_view text, Schemas schemas) {
  const auto words = split_words(text, " ");
  Problem given(require_schema(schemas, words.empty() ? "" : words[0]));
  for (const std::string_view word : std::span(words).subspan(1)) {
    const Assignment assignment(word);
    given.set(assignment.name, assignment.value);
  }
  return resolve(given);
}

}  // namespace warpwright::runtime
