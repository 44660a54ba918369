// Prepares foreign code for new control fields. Some of its waits guard no register: they hold a
// barrier or a fence back until a memory access is done. Those stay, with their scoreboards.
#include "asm/passes/dependences.hpp"
#include "asm/passes/in_flight.hpp"
#include "asm/passes/passes.hpp"

namespace warpwright::sass {
namespace {

// A wait is there for ordering if it drains a synchronizing instruction, or stands on one.
std::vector<uint8_t> find_ordering_waits(const Code& code, uint8_t& kept_scoreboards) {
  uint8_t synchronizing = 0;
  for (int node = 0; node < code.size(); ++node) {
    const Control& control = code.control(node);
    const InstructionClass& kind = code.nodes[node].kind;
    const int raised = 1 << control.write_scoreboard | 1 << control.read_scoreboard;
    // A scoreboard on what we take for fixed latency means that its author knew better.
    if (!kind.variable_latency) kept_scoreboards |= raised;
    if (!kind.ordered) continue;
    synchronizing |= raised;
    if (const auto wait = counted_wait(code.instruction(node))) {
      kept_scoreboards |= 1 << wait->scoreboard | wait->drained;
    }
  }
  std::vector<uint8_t> waits(code.size());
  for (int node = 0; node < code.size(); ++node) {
    const InstructionClass& kind = code.nodes[node].kind;
    const bool orders = kind.ordered && kind.flow != Flow::branch;
    waits[node] = code.control(node).wait_mask & (orders ? 0xff : synchronizing | kept_scoreboards);
  }
  return waits;
}

// Stalls may serve what we cannot see: code in another section, or the spacing of DMMAs.
std::vector<bool> find_kept_stalls(const Code& code) {
  const std::vector<int> cycles = cycles_after_each(code);
  std::vector<bool> kept(code.size());
  const auto keep_before = [&](int node, int reach) {
    look_back(code, node, cycles, reach,
              [&](const Predecessor& earlier) { kept[earlier.node] = true; });
  };
  for (int node = 0; node < code.size(); ++node) {
    const InstructionClass& kind = code.nodes[node].kind;
    if (kind.flow == Flow::call || kind.flow == Flow::ret) {
      kept[node] = true;
      keep_before(node, Timing::horizon / 2);
    }
    if (kind.pipe == Pipe::tensor && kind.variable_latency) keep_before(node, 3 * Timing::horizon);
  }
  return kept;
}

}  // namespace

void release_controls(Kernel& kernel, const Isa& isa) {
  const Code code(kernel, isa);
  uint8_t counted = 0;
  const std::vector<uint8_t> waits = find_ordering_waits(code, counted);
  const std::vector<bool> kept_stalls = find_kept_stalls(code);
  std::vector<bool> kept(2 * code.size());
  follow_events(code, [&](int node, InFlight& in_flight, bool) {
    if (!code.nodes[node].kind.ordered) return;
    for (const Pending& pending : in_flight) {
      if ((pending.scoreboards & waits[node]) != 0) kept[pending.event] = true;
    }
  });
  for (int node = 0; node < code.size(); ++node) {
    Statement& statement = kernel.statements[code.nodes[node].statement];
    if (statement.kind == Statement::Kind::raw) {
      throw Error(code.locate(node),
                  "cannot reschedule around a raw word: its registers are unknown",
                  {"assemble without --reschedule"});
    }
    Control& control = statement.instruction.control;
    const bool ordered = code.nodes[node].kind.ordered;
    const auto stays = [&](int event, uint8_t& scoreboard) {
      const bool keep = scoreboard != Control::no_scoreboard &&
                        (ordered || kept[event] || (counted >> scoreboard & 1) != 0);
      if (!keep) scoreboard = Control::no_scoreboard;
      return keep;
    };
    const bool drains = ordered && control.stall == 0;
    statement.pinned = {.stall = drains,
                        .write_scoreboard = stays(write_event(node), control.write_scoreboard),
                        .read_scoreboard = stays(read_event(node), control.read_scoreboard)};
    control.wait_mask = waits[node];
    if (!drains && (!kept_stalls[node] || control.stall == 0)) control.stall = 1;
    for (Operand& operand : statement.instruction.operands) operand.reuse = false;
  }
}

}  // namespace warpwright::sass
