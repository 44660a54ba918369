#include "generator/pack/expression_functions.hpp"

#include <fmt/core.h>

#include "support/hash.hpp"

namespace warpwright::pack {
namespace {

// The content's hash is in the source because compiler caches do not look into .incbin.
constexpr const char* image_template = R"(
__asm__(".pushsection .rodata.{0}_{2}, \"a\"\n"
        ".balign 16\n"
        ".globl {0}\n"
        ".hidden {0}\n"
        "{0}:\n"
        ".incbin \"fatbins/{1}.fatbin\"\n"
        ".popsection");
extern const unsigned char {0}[] __asm__("{0}") __attribute__((visibility("hidden")));
)";

constexpr const char* function_template = R"(
{0} {{
{1}  static const ww_prebuilt choices[] = {{
{2}  }};
  const ww_operand operands[] = {{
{3}  }};
  return ww_evaluate_prebuilt(handle, choices, sizeof choices / sizeof *choices, operands,
                              sizeof operands / sizeof *operands, options, stream);
}}
)";

// An operand may be called anything, even `int` or `stream`, so its parameter has a suffix.
std::string prototype(const Library& library, const NamedExpression& expression) {
  std::string text =
      fmt::format("ww_status {}_{}(ww_handle* handle", library.name, expression.name);
  for (const auto& [name, kind] : expression.operands) {
    const char* type = kind == "tensor" ? "const ww_tensor*" : kind == "int" ? "int64_t" : "double";
    text += fmt::format(",\n    {} {}_", type, name);
  }
  return text + ",\n    const ww_evaluate_options* options, ww_stream stream)";
}

std::string operand(const format::Named& declared) {
  const auto& [name, kind] = declared;
  if (kind != "tensor") {
    return fmt::format("ww_{0}_operand(\"{1}\", {1}_)", kind == "int" ? "integer" : "real", name);
  }
  return fmt::format(
      "ww_tensor_operand(\"{0}\", {0}_ ? *{0}_ : ww_tensor_of(NULL, WW_TYPE_DEFAULT, 0, NULL))",
      name);
}

std::string define(const Library& library, const NamedExpression& expression) {
  std::string images, kernels, choices, operands;
  for (std::size_t index = 0; index < expression.choices.size(); ++index) {
    const NamedExpression::Choice& choice = expression.choices[index];
    kernels += fmt::format("  static const ww_prebuilt_kernel kernels_{}[] = {{\n", index);
    for (const auto& [form, kernel_index] : choice.forms) {
      const format::Kernel& kernel = library.kernels[kernel_index];
      const std::string symbol = fmt::format("{}_{}", library.name, kernel.name);
      images += fmt::format(image_template, symbol, kernel.name, content_hash(kernel.image));
      kernels += fmt::format("      {{\"{}\", \"{}\", {}}},\n", kernel.name, form, symbol);
    }
    kernels += "  };\n";
    choices += fmt::format("      {{\"{}\", kernels_{}, {}}},\n", choice.signature, index,
                           choice.forms.size());
  }
  for (const format::Named& declared : expression.operands) {
    operands += fmt::format("      {},\n", operand(declared));
  }
  return images +
         fmt::format(function_template, prototype(library, expression), kernels, choices, operands);
}

}  // namespace

std::string declare_expressions(const Library& library) {
  std::string text;
  for (const NamedExpression& expression : library.expressions) {
    text += "\n/* Built for these operands:\n";
    for (const NamedExpression::Choice& choice : expression.choices) {
      text += fmt::format(" *   {}\n", choice.signature.substr(0, choice.signature.find('|')));
    }
    text += fmt::format(" */\nWW_API {};\n", prototype(library, expression));
  }
  return text;
}

std::string define_expressions(const Library& library) {
  std::string text;
  for (const NamedExpression& expression : library.expressions) text += define(library, expression);
  return text;
}

}  // namespace warpwright::pack
