#include "generator/fusion/kernels/inlining.hpp"

#include <fmt/core.h>

#include "generator/fusion/backend/nvptx.hpp"
#include "lib/status.hpp"
#include "support/text.hpp"

namespace warpwright::fusion {
namespace {

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  for (std::size_t at = 0; (at = text.find(from, at)) != std::string::npos; at += to.size()) {
    text.replace(at, from.size(), to);
  }
}

std::string write_function(const Program& program, Precision precision) {
  ir::Writer writer;
  // Braces are special in LLVM's inline assembly, so the registers' names come between bars.
  const auto register_of = [&](int view) {
    return fmt::format("<|{}|>",
                       program.signature.operands[program.signature.views[view].operand].name);
  };
  ir::Values values;
  for (const Node& node : program.nodes) {
    ir::Values arguments;
    for (const NodeId argument : node.arguments) arguments.push_back(values[argument]);
    values.push_back(
        node.op == Op::load
            ? writer.assembly("float", fmt::format("mov.f32 $0, {};", register_of(node.slot)), {})
            : compute(writer, program, node, arguments, precision));
  }
  const NodeId result = program.outputs[0].value;
  writer.assembly("void",
                  fmt::format("mov.f32 {}, $0;", register_of(program.signature.outputs[0].view)),
                  {to_memory(values[result], program.nodes[result].type, {WW_TYPE_F32})});
  return writer.module("element", "", "");
}

// The function's body, with registers that hide none of the host kernel's.
std::string as_block(const std::string& ptx) {
  const std::size_t start = ptx.find("\n{\n") + 3;
  std::string block = "{\n";
  for (const std::string& line : split(ptx.substr(start, ptx.rfind('}') - start), '\n')) {
    const std::string_view code = trim(std::string_view(line).substr(0, line.find("//")));
    if (!code.empty()) block += fmt::format("{}\n", code == "ret;" ? "bra $L__done;" : code);
  }
  block += "$L__done:\n}";
  replace_all(block, "bra $L__done;\n$L__done:", "$L__done:");
  if (block.find("bra $L__done") == std::string::npos) replace_all(block, "$L__done:\n", "");
  replace_all(block, "%", "%fused_");
  replace_all(block, "<|", "{{");
  replace_all(block, "|>", "}}");
  return block;
}

}  // namespace

std::string write_inline_ptx(const Program& program, Precision precision) {
  const auto is_plain = [](const Signature::View& view) {
    return view.kind == Signature::View::Kind::plain;
  };
  if (!program.reductions.empty() || !std::ranges::all_of(program.signature.views, is_plain) ||
      program.outputs.size() != 1) {
    runtime::fail(WW_ERROR_UNSUPPORTED, "this expression must give one value from one element of ",
                  "each input: it cannot reduce, index, draw random numbers or assign to an input");
  }
  const std::string ptx = compile_to_ptx(write_function(program, precision));
  if (ptx.find(".global") != std::string::npos || ptx.find(".local") != std::string::npos) {
    runtime::fail(
        WW_ERROR_UNSUPPORTED,
        "sin, cos and tan need tables in memory, and cannot be fused into another kernel");
  }
  return as_block(ptx);
}

}  // namespace warpwright::fusion
