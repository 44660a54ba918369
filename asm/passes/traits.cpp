#include "asm/passes/traits.hpp"

#include <string>

namespace warpwright::sass {
namespace {

// The opcode and its first modifiers.
Symbol spelled_out(const Instruction& instruction, size_t count) {
  std::string name(instruction.opcode.text());
  for (size_t index = 0; index < std::min(count, instruction.modifiers.size()); ++index) {
    name.append(".").append(instruction.modifiers[index].text());
  }
  return Symbol(name);
}

// An MMA takes as long with either sign of its integers, either 8-bit float, and saturation.
Symbol product_class(const Instruction& instruction) {
  std::string name(instruction.opcode.text());
  for (const Symbol modifier : instruction.modifiers) {
    std::string text(modifier.text());
    if (text == "U8" || text == "U4") text[0] = 'S';
    if (text == "E5M2") text = "E4M3";
    if (text != "SAT" && !name.ends_with("." + text)) name += "." + text;
  }
  return Symbol(name);
}

Symbol fixed_class(const Instruction& instruction, Pipe pipe) {
  static const Symbol alu("alu"), fma("fma"), imad("imad"), imad_wide("imad_wide"), half("half"),
      half_mma("half_mma"), half_compare("half_compare"), fp64("fp64"), uniform("uniform"),
      uniform_move("uniform_move"), branch("branch");
  static const Symbol wide("WIDE"), high("HI"), mma("MMA"), uldc("ULDC"), umov("UMOV"),
      voteu("VOTEU"), vote("VOTE"), elect("ELECT"), r2p("R2P"), hadd2("HADD2"), hmul2("HMUL2"),
      hfma2("HFMA2");
  const Symbol opcode = instruction.opcode;
  if (opcode == voteu || opcode == vote || opcode == elect || opcode == r2p) return opcode;
  switch (pipe) {
    case Pipe::alu:
      return alu;
    case Pipe::fma:
      return fma;
    case Pipe::fma_heavy:
      return instruction.has(wide) || instruction.has(high) ? imad_wide : imad;
    case Pipe::half:
      // Comparisons read a cycle earlier than the arithmetic.
      if (opcode != hadd2 && opcode != hmul2 && opcode != hfma2) return half_compare;
      return instruction.has(mma) ? half_mma : half;
    case Pipe::fp64:
      return fp64;
    case Pipe::tensor:
      return product_class(instruction);
    case Pipe::uniform:
      return opcode == uldc || opcode == umov ? uniform_move : uniform;
    case Pipe::branch:
      return branch;
    default:
      return opcode;
  }
}

// Two instructions share a queue only where ptxas relies on their order.
Traits variable_traits(const Instruction& instruction, const InstructionClass& kind) {
  static const Symbol warpgroup("warpgroup"), bulk("bulk"), transcendent("transcendent");
  static const Symbol shfl("SHFL"), ldgsts("LDGSTS"), syncs("SYNCS"), s2ur("S2UR"), fence("FENCE");
  const Symbol opcode = instruction.opcode;
  const uint8_t spaces = kind.loads | kind.stores;
  if (kind.pipe == Pipe::warpgroup) {
    return {warpgroup, Queue::warpgroup,           Queue::warpgroup, 128, 128, false,
            false,     spelled_out(instruction, 1)};
  }
  if (kind.pipe == Pipe::tensor) return {opcode, Queue::tensor, Queue::tensor, 32, 64};
  if (kind.pipe == Pipe::transcendent) {
    return {transcendent, Queue::transcendent, Queue::transcendent, 12, 24};
  }
  if (kind.pipe == Pipe::fp64) {
    return {fixed_class(instruction, kind.pipe), Queue::fp64, Queue::fp64, 16, 48};
  }
  if (kind.pipe == Pipe::texture) return {opcode, Queue::texture, Queue::texture, 40, 400};
  if (opcode.text().starts_with('U')) return {bulk, Queue::bulk, Queue::none, 40, 40, true};
  if (opcode == fence) return {opcode, Queue::none, Queue::none, 16, 32, false, true};
  if (opcode == ldgsts) return {opcode, Queue::copy, Queue::none, 48, 400};
  if (opcode.text() == "LDGDEPBAR") return {opcode, Queue::copy, Queue::none, 16, 32};
  if (opcode.text() == "REDUX") return {opcode, Queue::reduction, Queue::reduction, 16, 32};
  if (opcode == syncs) return {opcode, Queue::mbarrier, Queue::none, 20, 40};
  if (opcode.text() == "STAS") return {opcode, Queue::remote, Queue::none, 16, 32};
  if (opcode.text() == "MOVM") return {opcode, Queue::transpose, Queue::transpose, 16, 32};
  if (opcode == s2ur) return {opcode, Queue::none, Queue::special, 16, 32};
  if (opcode == shfl) return {opcode, Queue::memory, Queue::shared, 20, 32};
  if (opcode.text() == "QSPC") return {opcode, Queue::memory, Queue::none, 16, 32};
  if (kind.ordered || spaces == 0 || spaces == space::constant) {
    return {opcode, Queue::none, Queue::none, 16, 32};
  }
  if (spaces == space::shared) return {opcode, Queue::memory, Queue::shared, 20, 40};
  return {opcode, Queue::memory, Queue::none, 32, 400};
}

}  // namespace

Traits traits_of(const Instruction& instruction, const InstructionClass& kind) {
  if (kind.variable_latency) return variable_traits(instruction, kind);
  return {fixed_class(instruction, kind.pipe)};
}

bool uses_reuse_cache(const InstructionClass& kind) {
  return !kind.variable_latency && kind.pipe <= Pipe::tensor;
}

std::optional<CountedWait> counted_wait(const Instruction& instruction) {
  static const Symbol depbar("DEPBAR");
  const bool of_warpgroup = instruction.has(depbar);
  if (instruction.opcode != depbar && !of_warpgroup) return std::nullopt;
  CountedWait wait{.scoreboard = of_warpgroup ? warpgroup_scoreboard : Control::no_scoreboard};
  for (const Operand& operand : instruction.operands) {
    const std::string_view name = operand.name.text();
    if (name.starts_with("SB")) wait.scoreboard = name.back() - '0';
    if (operand.kind == OperandKind::integer) wait.outstanding = static_cast<int>(operand.value);
    if (operand.kind == OperandKind::set) wait.drained = static_cast<uint8_t>(operand.value);
  }
  return wait;
}

bool commits_warpgroup(const Instruction& instruction, const InstructionClass& kind) {
  return kind.pipe == Pipe::warpgroup && kind.variable_latency &&
         instruction.operands.back().name.text().starts_with("gsb");
}

}  // namespace warpwright::sass
