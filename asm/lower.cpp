#include "asm/lower.hpp"

#include <fmt/core.h>

#include "asm/encode.hpp"
#include "asm/isa/classes.hpp"
#include "asm/passes/check.hpp"
#include "asm/passes/passes.hpp"

namespace warpwright::sass {

void require_on_target(const Kernel& kernel, const std::string& target) {
  const Chip* chip = Chip::find(target);
  if (chip == nullptr || !chip->has(Feature::wgmma) || target != chip->name) return;
  static const Symbol reconfigure("USETMAXREG");
  for (const Statement& statement : kernel.statements) {
    if (statement.kind != Statement::Kind::instruction) continue;
    const Instruction& instruction = statement.instruction;
    if (class_of(instruction).pipe != Pipe::warpgroup && instruction.opcode != reconfigure)
      continue;
    throw Error(
        kernel.locate(statement.place),
        fmt::format("{0} needs {1}a, but the target is {1}", instruction.opcode.text(), target),
        {kernel.foreign ? fmt::format("compile the original for {}a", target)
                        : fmt::format("write '.target {}a'", target)});
  }
}

void lower(Kernel& kernel, const std::string& target, const AssembleOptions& options) {
  if (!kernel.foreign) require_on_target(kernel, target);
  const auto open = std::ranges::find_if(kernel.statements, [&](const Statement& statement) {
    return !statement.is_label() && (options.reschedule || statement.pinned != Pins::all());
  });
  if (open == kernel.statements.end() && kernel.variables.empty()) return;
  if (!is_modelled(target)) {
    throw Error(kernel.locate(open == kernel.statements.end() ? kernel.place : open->place),
                fmt::format("registers and control fields cannot be computed for {}", target),
                {"number the registers and give every field, as in {= stall=6 write=0 wait=1,2}"});
  }
  const Isa& isa = Isa::of(target);
  validate(kernel, isa);
  allocate_registers(kernel, isa);
  if (!kernel.foreign) schedule(kernel, isa);
  if (options.reschedule) release_controls(kernel, isa);
  assign_scoreboards(kernel, isa);
  assign_stalls(kernel, isa);
  assign_reuse(kernel, isa);
}

void require_no_hazard(const Kernel& kernel, const std::string& target) {
  if (!is_modelled(target)) return;
  for (const Finding& finding : find_hazards(Code(kernel, Isa::of(target)))) {
    if (finding.is_error()) throw Error(finding.where, finding.message, finding.notes);
  }
}

}  // namespace warpwright::sass
