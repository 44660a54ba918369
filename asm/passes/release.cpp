// Prepares foreign code for new control fields. Some of its waits guard no register: they hold a
// barrier or a fence back until a memory access is done. Those stay, with their scoreboards.
#include "asm/passes/in_flight.hpp"
#include "asm/passes/passes.hpp"

namespace warpwright::sass {
namespace {

// A wait is there for ordering if it drains a synchronizing instruction, or stands on one.
std::vector<uint8_t> find_ordering_waits(const Code& code, uint8_t& kept_scoreboards) {
  uint8_t synchronizing = 0;
  for (int node = 0; node < code.size(); ++node) {
    const Control& control = code.control(node);
    if (!code.nodes[node].kind.ordered) continue;
    synchronizing |= 1 << control.write_scoreboard | 1 << control.read_scoreboard;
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

}  // namespace

void release_controls(Kernel& kernel, const Isa& isa) {
  const Code code(kernel, isa);
  uint8_t counted = 0;
  const std::vector<uint8_t> waits = find_ordering_waits(code, counted);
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
    if (!drains) control.stall = 1;
    for (Operand& operand : statement.instruction.operands) operand.reuse = false;
  }
}

}  // namespace warpwright::sass
