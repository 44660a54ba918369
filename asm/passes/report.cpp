#include "asm/passes/report.hpp"

#include "asm/passes/in_flight.hpp"
#include "asm/passes/reuse_cache.hpp"

namespace warpwright::sass {
namespace {

constexpr int shared_granule = 128;

int count_used(const RegisterSet& used, RegisterFile file, int size) {
  while (size > 0 && !used[first_cell(file) + size - 1]) --size;
  return size;
}

void add_occupancy(Report& report, const Chip& chip) {
  const int by_registers = chip.warps_by_registers(report.registers);
  report.warps_per_sm = by_registers;
  report.limited_by = by_registers < chip.threads_per_sm / 32 ? "registers" : "warps";
  if (report.threads == 0) return;
  const int warps = (report.threads + 31) / 32;
  const auto granules =
      (report.shared_bytes + chip.reserved_shared_bytes + shared_granule - 1) / shared_granule;
  report.blocks_per_sm = by_registers / warps;
  for (const auto& [blocks, limit] :
       {std::pair(static_cast<int>(chip.shared_bytes_per_sm / shared_granule / granules),
                  "shared memory"),
        std::pair(chip.blocks_per_sm, "blocks")}) {
    if (blocks >= report.blocks_per_sm) continue;
    report.blocks_per_sm = blocks;
    report.limited_by = limit;
  }
  report.warps_per_sm = report.blocks_per_sm * warps;
}

// A bank gives one register a cycle. Slower pipes have that much longer to fetch.
std::vector<int> conflict_cycles(const Code& code) {
  std::vector<int> cycles(code.size());
  for (const Block& block : code.blocks) {
    ReuseCache cache;
    for (int node = block.begin; node < block.end; ++node) {
      const int reads = std::ranges::max(cache.run(code, node).bank_reads);
      const Pipe pipe = code.nodes[node].kind.pipe;
      if (pipe <= Pipe::half) cycles[node] = std::max(0, reads - pipe_cycles(pipe, code.chip));
    }
  }
  return cycles;
}

std::vector<bool> find_early_waits(const Code& code) {
  std::vector<bool> early(code.size());
  follow_events(code, [&](int node, InFlight& in_flight, bool) {
    early[node] = std::ranges::any_of(in_flight, [&](const Pending& pending) {
      const Control& control = code.control(node_of(pending.event));
      const Traits& traits = code.nodes[node_of(pending.event)].traits;
      const bool write = is_write(pending.event);
      const int own = write ? control.write_scoreboard : control.read_scoreboard;
      return (code.control(node).wait_mask >> own & 1) != 0 &&
             pending.age < (write ? traits.write_cycles : traits.read_cycles) / 2;
    });
  });
  return early;
}

LoopReport report_on(const Code& code, const Loop& loop, const std::vector<int>& conflicts,
                     const std::vector<bool>& early_waits) {
  const Block& header = code.blocks[loop.header];
  LoopReport report{code.locate(header.begin), header.loop_depth};
  std::array<int, pipe_count> busy{};
  for (const int block : loop.blocks) {
    for (int node = code.blocks[block].begin; node < code.blocks[block].end; ++node) {
      const Instruction& instruction = code.instruction(node);
      const Pipe pipe = code.nodes[node].kind.pipe;
      ++report.instructions;
      report.stall_cycles += instruction.control.stall;
      report.issue_cycles += 1 + conflicts[node];
      busy[static_cast<int>(pipe)] += pipe_cycles(pipe, code.chip);
      report.bank_conflicts += conflicts[node] > 0 ? 1 : 0;
      report.reused_operands +=
          static_cast<int>(std::ranges::count(instruction.operands, true, &Operand::reuse));
      report.waits += instruction.control.wait_mask != 0 ? 1 : 0;
      report.early_waits += early_waits[node] ? 1 : 0;
    }
  }
  report.issue_cycles = std::max(report.issue_cycles, std::ranges::max(busy));
  return report;
}

}  // namespace

Report report_on(const Code& code, const LaunchShape& launch) {
  const Kernel& kernel = code.kernel;
  RegisterSet used;
  for (const Node& node : code.nodes) used |= node.reads | node.writes;
  Report report{
      .instructions = code.size(),
      .registers = kernel.declared_registers != 0
                       ? kernel.declared_registers
                       : count_used(used, RegisterFile::general, code.chip.registers_per_thread) +
                             hidden_registers,
      .uniform_registers = count_used(used, RegisterFile::uniform, uniform_cells),
      .shared_bytes = static_cast<int>(kernel.shared_bytes) + launch.dynamic_shared_bytes,
      .threads = launch.threads != 0 ? launch.threads : kernel.threads};
  add_occupancy(report, code.chip);

  const std::vector<int> conflicts = conflict_cycles(code);
  for (int node = 0; node < code.size(); ++node) {
    if (conflicts[node] > 0) report.bank_conflicts.push_back(node);
  }
  const std::vector<bool> early_waits = find_early_waits(code);
  for (const Loop& loop : code.loops) {
    report.loops.push_back(report_on(code, loop, conflicts, early_waits));
  }
  return report;
}

}  // namespace warpwright::sass
