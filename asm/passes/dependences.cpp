#include "asm/passes/dependences.hpp"

namespace warpwright::sass {
namespace {

// A scoreboard rises a cycle after its instruction issues, so a wait directly behind would miss it.
constexpr int scoreboard_rise_cycles = 2;
// That of the warpgroup MMAs takes a cycle more. An H100 sometimes misses it at a shorter distance.
constexpr int warpgroup_rise_cycles = 3;
// Beyond this many visits, a look back through a maze of tiny blocks gives up on the longer paths.
constexpr int most_visits = 4096;

Port port_of(const Node& node, const Access& access, int cell) {
  static const Symbol imad_wide("imad_wide");
  const Symbol name = node.traits.timing_class;
  if (access.operand == Access::guard) return {name, Role::guard};
  if ((node.addresses >> access.operand & 1) != 0) return {name, Role::address};
  const bool addend = access.slot == SourceSlot::c;
  if (node.kind.pipe == Pipe::tensor && addend) return {name, Role::addend};
  if (name != imad_wide) return {name};
  // The one result of IMAD.HI is a high word too.
  const bool high = cell != cell_of(access.first) || (access.write && access.width == 1 &&
                                                      access.first.file == RegisterFile::general);
  if (addend) return {name, high ? Role::addend_high : Role::addend};
  return {name, high ? Role::high : Role::plain};
}

bool may_pair(const Node& first, const Node& second) {
  return overlap(first.writes, second.reads | second.writes) || overlap(first.reads, second.writes);
}

bool waits_on(const Instruction& instruction, int scoreboard) {
  return (instruction.control.wait_mask >> scoreboard & 1) != 0;
}

struct Walk {
  const Code& code;
  const std::vector<int>& cycles_after;
  int reach;
  const std::function<void(const Predecessor&)>& visit;
  int visits = 0;

  void step(int later, const Predecessor& path) {
    code.for_each_previous(later, [&](int node) {
      Predecessor earlier = path;
      earlier.node = node;
      earlier.awaited |= code.control(later).wait_mask;
      earlier.cycles += cycles_after[node];
      if (earlier.cycles >= reach || ++visits > most_visits) return;
      if (earlier.last_unpinned < 0 && !code.statement(node).pinned.stall) {
        earlier.last_unpinned = node;
      }
      visit(earlier);
      earlier.touched |= code.nodes[node].writes;
      if (code.instruction(node).guard.always()) earlier.replaced |= code.nodes[node].writes;
      step(node, earlier);
    });
  }
};

}  // namespace

void for_each_pairing(const Node& first, const Node& second,
                      const std::function<void(const Pairing&, int cell)>& visit) {
  // On an H100, R2P undoes a write to any predicate that is still on its way.
  static const Symbol r2p("R2P"), cs2r("CS2R");
  if (second.traits.timing_class == r2p && !first.kind.variable_latency) {
    for (const Access& access : first.accesses) {
      if (!access.write || access.first.file != RegisterFile::predicate) continue;
      visit(
          {Hazard::write_after_write, RegisterFile::predicate, {first.traits.timing_class}, {r2p}},
          cell_of(access.first));
    }
  }
  if (!may_pair(first, second)) return;
  if (first.kind.pipe == Pipe::warpgroup && second.kind.pipe == Pipe::warpgroup) {
    const RegisterSet chained = first.writes & second.writes;
    if (chained.none()) return;
    return visit({Hazard::read_after_write,
                  RegisterFile::general,
                  {first.traits.chain_class},
                  {second.traits.timing_class, Role::addend}},
                 cell_of(first_register(chained)));
  }
  for (const Access& a : first.accesses) {
    const int a_cell = cell_of(a.first);
    if (a.write ? !first.is_timed : first.late_reads[a_cell]) continue;
    for (const Access& b : second.accesses) {
      if (!a.write && !b.write) continue;
      const Hazard hazard = !b.write  ? Hazard::read_after_write
                            : a.write ? Hazard::write_after_write
                                      : Hazard::write_after_read;
      // A load's result arrives long after an arithmetic or tensor pipe has fetched its operands.
      if (!a.write && uses_reuse_cache(first.kind) && first.kind.pipe != Pipe::fp64 &&
          second.kind.pipe == Pipe::memory) {
        continue;
      }
      const int b_cell = cell_of(b.first);
      const int end = std::min({a_cell + a.width, b_cell + b.width, cell_count});
      for (int cell = std::max(a_cell, b_cell); cell < end; ++cell) {
        Port from = port_of(first, a, cell);
        // A 32-bit clock can be read sooner than a pair of registers from CS2R.
        if (!b.write && a.width == 1 && from.timing_class == cs2r) from.role = Role::narrow;
        // An MMA is done with all of its sources at the same time.
        if (!a.write && first.kind.pipe == Pipe::tensor && from.role == Role::addend)
          from.role = Role::plain;
        visit({hazard, a.first.file, from, port_of(second, b, cell)}, cell);
      }
    }
  }
}

void look_back(const Code& code, int node, const std::vector<int>& cycles_after, int reach,
               const std::function<void(const Predecessor&)>& visit) {
  Walk{code, cycles_after, reach, visit}.step(node, {});
}

bool are_exclusive(const Code& code, const Predecessor& earlier, int node) {
  const Guard& guard = code.instruction(node).guard;
  if (!are_opposite(code.instruction(earlier.node).guard, guard)) return false;
  // A uniform guard is the same in all threads, so then only one of the two runs at all.
  if (guard.predicate.file == RegisterFile::predicate &&
      !(stays_in_thread(code.nodes[earlier.node]) && stays_in_thread(code.nodes[node]))) {
    return false;
  }
  const int cell = cell_of(guard.predicate);
  return !earlier.touched[cell] && !code.nodes[earlier.node].writes[cell] &&
         !code.nodes[node].writes[cell];
}

bool synchronizes(const Code& code, int node) {
  const std::string_view opcode = code.instruction(node).opcode.text();
  return code.nodes[node].kind.ordered && !opcode.empty() && !opcode.starts_with("CS2");
}

std::vector<int> cycles_after_each(const Code& code) {
  std::vector<int> cycles(code.size());
  for (int node = 0; node < code.size(); ++node) {
    const int stall = code.control(node).stall;
    cycles[node] = stall == 0 ? Timing::horizon : stall;  // Stall 0 drains the pipeline.
  }
  return cycles;
}

int reach_of(const Code& code) {
  const auto is_tensor = [](const Node& node) {
    return node.kind.pipe == Pipe::tensor || node.kind.pipe == Pipe::warpgroup;
  };
  return std::ranges::any_of(code.nodes, is_tensor) ? Timing::horizon : Timing::horizon / 2;
}

Requirement requirement_between(const Code& code, const Predecessor& earlier, int node) {
  using Reason = Requirement::Reason;
  const Timing& timing = code.timing;
  const Node& first = code.nodes[earlier.node];
  const Node& second = code.nodes[node];
  Requirement result;
  const auto raise = [&](const Requirement& other) {
    const int least = std::max(result.distance.least, other.distance.least);
    if (other.distance.safe > result.distance.safe) result = other;
    result.distance.least = least;
  };
  for_each_pairing(first, second, [&](const Pairing& pairing, int cell) {
    if (was_awaited(code, earlier)) return;
    if (earlier.replaced[cell] || are_exclusive(code, earlier, node)) return;
    Distance distance = timing.distance(pairing);
    // With only ptxas to go by, nothing proves the least distance but that from a write to a read
    // with no other write between.
    const bool is_plain_read = pairing.hazard == Hazard::read_after_write && !earlier.touched[cell];
    if (!is_plain_read && !code.chip.stalls_confirmed) distance.least = 1;
    raise({distance, Reason::registers, pairing.hazard, cell});
  });
  const Instruction& instruction = code.instruction(earlier.node);
  if (synchronizes(code, earlier.node)) {
    const Symbol name = issue_name(instruction);
    raise({timing.stall(name), Reason::synchronization});
    if (second.kind.variable_latency) raise({timing.settling(name), Reason::synchronization});
  }
  if (earlier.cycles < scoreboard_rise_cycles &&
      (waits_on(code.instruction(node), instruction.control.write_scoreboard) ||
       waits_on(code.instruction(node), instruction.control.read_scoreboard))) {
    raise({{scoreboard_rise_cycles, scoreboard_rise_cycles}, Reason::scoreboard});
  }
  if (earlier.cycles < warpgroup_rise_cycles && commits_warpgroup(instruction, first.kind)) {
    const auto wait = counted_wait(code.instruction(node));
    if (wait && wait->scoreboard == warpgroup_scoreboard) {
      raise({{warpgroup_rise_cycles, warpgroup_rise_cycles}, Reason::scoreboard});
    }
  }
  return result;
}

}  // namespace warpwright::sass
