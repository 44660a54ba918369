#include "generator/pack/operation_functions.hpp"

#include <fmt/core.h>

#include "lib/catalog/release_0_1.hpp"
#include "lib/text.hpp"

namespace warpwright::pack {
namespace {

using namespace runtime;

// Each list ends in an item that is not counted, since C has no empty arrays.
constexpr const char* operation_template = R"(
{0} {{
  const ww_field fields[] = {{{2}{{NULL, 0}}}};
  const void* const tensors[] = {{{3}NULL}};
  const ww_scalar scalars[] = {{{4}{{0}}}};
  const ww_problem problem = {{sizeof problem, "{1}", fields, sizeof fields / sizeof *fields - 1}};
  const ww_arguments args = {{sizeof args, tensors, {5}, scalars, {6}, NULL, 0}};
  return ww_call_with(handle, &problem, &args, options, stream);
}}
)";

// warpwright.h has the functions of the others.
// The default library's operations have their functions in the public headers, written by hand.
bool gets_function(const Library& library, const Declaration& operation) {
  return library.name != "ww_default" && find_schema(basic_schemas(), operation.name) == nullptr;
}

// A field may be called anything, even `int` or `stream`, so its parameter has a suffix.
std::string prototype(const Library& library, const Declaration& operation) {
  std::string text = fmt::format("ww_status {}_{}(ww_handle* handle", library.name, operation.name);
  const auto add = [&](const char* type, const std::string& name) {
    text += fmt::format(",\n    {} {}_", type, name);
  };
  for (const Field& field : operation.fields) {
    if (field.value.empty()) add(field.role == WW_FIELD_TYPE ? "ww_type" : "int64_t", field.name);
  }
  for (const Tensor& tensor : operation.tensors)
    add(tensor.access == WW_READ ? "const void*" : "void*", tensor.name);
  for (const Scalar& scalar : operation.scalars)
    add(scalar.type == WW_TYPE_F32 ? "float" : "int64_t", scalar.name);
  return text + ",\n    const ww_call_options* options, ww_stream stream)";
}

std::string enumerate_values(const Library& library, const Declaration& operation) {
  std::string text;
  for (const Field& field : operation.fields) {
    if (field.role != WW_FIELD_MODE || field.values.empty() || parse_integer(field.values[0].name))
      continue;
    const auto enumerator = [&](const NamedNumber& value) {
      std::string name =
          fmt::format("{}_{}_{}_{}", library.name, operation.name, field.name, value.name);
      std::ranges::transform(name, name.begin(),
                             [](unsigned char letter) { return std::toupper(letter); });
      return fmt::format("  {} = {}", name, value.number);
    };
    text += fmt::format("\nenum {{\n{}\n}};\n", join(field.values, enumerator, ",\n"));
  }
  return text;
}

}  // namespace

std::string declare_operations(const Library& library) {
  std::string text;
  for (const Declaration& operation : library.operations) {
    if (!gets_function(library, operation)) continue;
    text += enumerate_values(library, operation) +
            "\n/* As ww_call(). `options` may be null, or give any of these fields:\n";
    for (const Field& field : operation.fields) {
      if (field.value.empty() || field.role == WW_FIELD_DERIVED || field.role == WW_FIELD_ALIGNMENT)
        continue;
      text += fmt::format(" *   {}, by default {}\n", field.name, field.value);
    }
    text += fmt::format(" */\nWW_API {};\n", prototype(library, operation));
  }
  return text;
}

std::string define_operations(const Library& library) {
  std::string text;
  for (const Declaration& operation : library.operations) {
    if (!gets_function(library, operation)) continue;
    std::string fields, tensors, scalars;
    for (const Field& field : operation.fields) {
      if (field.value.empty()) fields += fmt::format("{{\"{0}\", {0}_}}, ", field.name);
    }
    for (const Tensor& tensor : operation.tensors) tensors += tensor.name + "_, ";
    for (const Scalar& scalar : operation.scalars) {
      scalars += fmt::format("{{.{} = {}_}}, ", scalar.type == WW_TYPE_F32 ? "real" : "integer",
                             scalar.name);
    }
    text += fmt::format(operation_template, prototype(library, operation), operation.name, fields,
                        tensors, scalars, operation.tensors.size(), operation.scalars.size());
  }
  return text;
}

}  // namespace warpwright::pack
