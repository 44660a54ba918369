#include "asm/passes/code.hpp"

#include <cmath>

#include "asm/passes/control_flow.hpp"

namespace warpwright::sass {
namespace {

void add_accesses(Node& node, const Instruction& instruction, const Isa& isa) {
  if (never_runs(instruction.guard)) return;
  node.accesses = isa.accesses(instruction);
  std::erase_if(node.accesses,
                [](const Access& access) { return access.first.file == RegisterFile::barrier; });
  for (const Access& access : node.accesses) {
    if (access.operand != Access::guard && node.kind.variable_latency &&
        instruction.operands[access.operand].kind != OperandKind::reg) {
      node.addresses |= 1 << access.operand;
    }
    if (access.first.is_named()) continue;
    const RegisterFile file = access.first.file;
    const bool late = !access.write && node.kind.variable_latency &&
                      (file == RegisterFile::general ||
                       (file == RegisterFile::uniform && node.traits.reads_uniforms_late));
    const int first = cell_of(access.first);
    for (int cell = first; cell < std::min(first + access.width, cell_count); ++cell) {
      (access.write ? node.writes : node.reads).set(cell);
      if (late) node.late_reads.set(cell);
    }
  }
}

}  // namespace

Code::Code(const Kernel& source, const Isa& isa)
    : kernel(source), chip(isa.chip()), timing(Timing::of(chip)) {
  nodes.reserve(kernel.statements.size());
  for (int index = 0; index < std::ssize(kernel.statements); ++index) {
    const Statement& current = kernel.statements[index];
    if (current.is_label()) continue;
    Node& node = nodes.emplace_back();
    node.statement = index;
    if (current.kind == Statement::Kind::raw) {
      node.kind.ordered = true;
      continue;
    }
    try {
      node.kind = isa.classify(current.instruction);
      node.traits = traits_of(current.instruction, node.kind);
      node.is_timed =
          !node.kind.variable_latency || (node.kind.pipe == Pipe::fp64 && chip.fp64_needs_stalls);
      add_accesses(node, current.instruction, isa);
    } catch (const EncodingError& error) {
      throw Error(kernel.locate(current.place), error.message, error.notes);
    }
  }
  find_blocks(*this);
  find_loops(*this);
}

double Code::frequency(int node) const {
  return std::pow(16.0, std::min(blocks[nodes[node].block].loop_depth, 4));
}

bool stays_in_thread(const Node& node) {
  const InstructionClass& kind = node.kind;
  if (kind.pipe == Pipe::memory) return (kind.loads | kind.stores) != 0;
  if (kind.pipe != Pipe::other) return kind.pipe < Pipe::tensor;
  return std::ranges::all_of(node.accesses, [](const Access& access) {
    return !access.write || access.first.file == RegisterFile::general;
  });
}

Statement nop_beside(const Statement& neighbour) {
  Statement nop;
  nop.instruction.opcode = Symbol("NOP");
  nop.place = neighbour.place;
  return nop;
}

}  // namespace warpwright::sass
