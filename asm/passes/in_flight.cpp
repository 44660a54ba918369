#include "asm/passes/in_flight.hpp"

#include <set>

namespace warpwright::sass {
namespace {

constexpr int oldest_age = 1024;
constexpr int largest_count = 63;

uint8_t bit_of(int scoreboard) {
  return scoreboard == Control::no_scoreboard ? 0 : static_cast<uint8_t>(1 << scoreboard);
}

bool same_queue(Queue a, Queue b) { return a == b && a != Queue::none; }

// ptxas also relies on the order of an LDGSTS and a global or local access, but not a shared one.
bool reads_before(const Node& earlier, const Node& later) {
  const auto uses_cache = [](const Node& node) {
    const Queue queue = node.traits.read_queue;
    const int spaces = node.kind.loads | node.kind.stores;
    return (queue == Queue::copy && !node.kind.ordered) ||
           (queue == Queue::memory && (spaces == space::global || spaces == space::local));
  };
  return same_queue(earlier.traits.read_queue, later.traits.read_queue) ||
         (uses_cache(earlier) && uses_cache(later));
}

void apply_counted_wait(InFlight& in_flight, const CountedWait& wait) {
  wait_on(in_flight, wait.drained);
  std::erase_if(in_flight, [&](const Pending& pending) {
    return (pending.scoreboards & bit_of(wait.scoreboard)) != 0 &&
           pending.younger[wait.scoreboard] >= wait.outstanding;
  });
}

// `raised` are scoreboards that a later instruction raises, and `behind` those of them that fall
// only after the pending event.
void count_later(Pending& pending, uint8_t raised, uint8_t behind) {
  for (int scoreboard = 0; scoreboard <= warpgroup_scoreboard; ++scoreboard) {
    uint8_t& younger = pending.younger[scoreboard];
    if ((raised & pending.scoreboards & 1 << scoreboard) != 0 && younger < largest_count) ++younger;
  }
  pending.scoreboards |= behind;
}

void add(InFlight& in_flight, const Pending& fresh) {
  const auto place = std::ranges::lower_bound(in_flight, fresh.event, {}, &Pending::event);
  if (place == in_flight.end() || place->event != fresh.event) {
    in_flight.insert(place, fresh);
    return;
  }
  // The last round of a loop left it pending. The same wait covers both rounds.
  const Pending last = *place;
  *place = fresh;
  place->guard_holds = last.guard_holds;
  if (last.cause != fresh.cause) place->cause.reset();
}

// Whether it is R2P PR, RZ, MASK, which clears the predicates that it writes.
bool clears_predicates(const Instruction& instruction) {
  return instruction.opcode.text() == "R2P" && instruction.operands[1].base &&
         instruction.operands[1].base->is_zero();
}

// The instruction's guard or, if that was cleared wherever another is false, the other:
//   @!P1 R2P PR, RZ, 0x8 ;  @P1 R2P PR, R9, 0x8 ;  @P3 LDG ...
std::optional<Guard> cause_of(const Code& code, int index) {
  const Guard& own = code.instruction(index).guard;
  if (own.always() || !stays_in_thread(code.nodes[index])) return std::nullopt;
  std::optional<Guard> setter;
  RegisterSet written;
  const int begin = code.blocks[code.nodes[index].block].begin;
  for (int node = index - 1; node >= begin && !own.invert; --node) {
    written |= code.nodes[node].writes;
    if (!code.nodes[node].writes[cell_of(own.predicate)]) continue;
    const Instruction& writer = code.instruction(node);
    if (writer.guard.always() || written[cell_of(writer.guard.predicate)]) break;
    if (setter && setter != writer.guard)
      return are_opposite(*setter, writer.guard) && clears_predicates(writer) ? setter : own;
    setter = writer.guard;
  }
  return own;
}

void pass_barrier(const Code& code, InFlight& in_flight) {
  for (Pending& pending : in_flight) {
    const Queue queue = code.nodes[node_of(pending.event)].traits.write_queue;
    pending.passed_barrier |= queue == Queue::shared;
  }
}

// Drops the events of instructions that cannot have run if a block's branch leads to `successor`.
InFlight along_edge(const Code& code, int block, int successor, InFlight in_flight) {
  const int last = code.blocks[block].end - 1;
  const Instruction& branch = code.instruction(last);
  if (code.nodes[last].kind.flow != Flow::branch || branch.operands.size() != 1 ||
      code.blocks[block].successors.size() != 2) {
    return in_flight;
  }
  Guard false_here = branch.guard;
  if (successor != block + 1) false_here.invert = !false_here.invert;
  std::erase_if(in_flight, [&](const Pending& pending) { return pending.cause == false_here; });
  return in_flight;
}

void issue(const Code& code, int index, InFlight& in_flight, Proofs proofs) {
  const Node& node = code.nodes[index];
  const Instruction& instruction = code.instruction(index);
  wait_on(in_flight, instruction.control.wait_mask);
  if (node.kind.ordered) {
    if (const auto counted = counted_wait(instruction)) apply_counted_wait(in_flight, *counted);
  }
  const uint8_t on_write =
      bit_of(instruction.control.write_scoreboard) |
      (commits_warpgroup(instruction, node.kind) ? 1 << warpgroup_scoreboard : 0);
  const uint8_t on_either = on_write | bit_of(instruction.control.read_scoreboard);
  const bool closes_group = node.kind.ordered && node.traits.read_queue == Queue::copy;
  const bool covers_reads = !closes_group || proofs == Proofs::all;
  if (on_either != 0) {
    for (Pending& pending : in_flight) {
      const Node& older = code.nodes[node_of(pending.event)];
      const uint8_t behind =
          is_write(pending.event)
              ? (same_queue(older.traits.write_queue, node.traits.write_queue) ? on_write : 0)
              : (covers_reads && reads_before(older, node) ? on_either : 0);
      count_later(pending, on_either, behind);
    }
  }
  const bool proves_all = proofs == Proofs::all;
  if (proves_all && code.chip.barrier_drains_shared && instruction.opcode.text() == "BAR" &&
      instruction.has("SYNC")) {
    pass_barrier(code, in_flight);
  }
  const auto cause =
      proves_all && node.kind.variable_latency ? cause_of(code, index) : std::nullopt;
  if (node.late_reads.any())
    add(in_flight, {.event = read_event(index), .cause = cause, .scoreboards = on_either});
  if (node.kind.variable_latency && (node.writes.any() || node.traits.fences || on_write != 0)) {
    // A generic ATOM sets its predicate, which says whether the space allows it, as it reads.
    static const Symbol atom("ATOM");
    const bool early = instruction.opcode == atom && node.writes.any() &&
                       first_register(node.writes).file == RegisterFile::predicate;
    add(in_flight,
        {.event = write_event(index), .cause = cause, .scoreboards = early ? on_either : on_write});
  }
  const bool writes_predicate = (node.writes >> first_cell(RegisterFile::predicate)).any();
  for (Pending& pending : in_flight) {
    pending.age = std::min(pending.age + 1, oldest_age);
    if (!writes_predicate) continue;
    const Register guard = code.instruction(node_of(pending.event)).guard.predicate;
    if (node.writes[cell_of(guard)]) pending.guard_holds = false;
    if (pending.cause && node.writes[cell_of(pending.cause->predicate)]) pending.cause.reset();
  }
}

// Keeps what holds on both paths. Returns whether `into` changed.
bool merge(InFlight& into, const InFlight& from) {
  bool changed = false;
  for (const Pending& other : from) {
    const auto place = std::ranges::lower_bound(into, other.event, {}, &Pending::event);
    if (place == into.end() || place->event != other.event) {
      into.insert(place, other);
      changed = true;
      continue;
    }
    const Pending before = *place;
    place->age = std::min(place->age, other.age);
    place->guard_holds &= other.guard_holds;
    if (place->cause != other.cause) place->cause.reset();
    place->passed_barrier &= other.passed_barrier;
    place->scoreboards &= other.scoreboards;
    for (size_t index = 0; index < other.younger.size(); ++index) {
      place->younger[index] = std::min(place->younger[index], other.younger[index]);
    }
    changed |= *place != before;
  }
  return changed;
}

}  // namespace

RegisterSet clash(const Code& code, const Pending& pending, int node) {
  const Node& earlier = code.nodes[node_of(pending.event)];
  const Node& later = code.nodes[node];
  RegisterSet cells;
  if (!is_write(pending.event)) {
    if (reads_before(earlier, later)) return {};
    cells = earlier.late_reads & later.writes;
  } else if (!same_queue(earlier.traits.write_queue, later.traits.write_queue)) {
    cells = earlier.writes & (later.reads | later.writes);
  } else if (later.traits.write_queue < Queue::tensor) {  // MMAs hand on their accumulators.
    cells = earlier.writes & later.reads;
  }
  if (cells.none()) return {};
  // Opposite guards select different threads, which matters unless data crosses between threads.
  const Guard& guard = code.instruction(node).guard;
  const bool exclusive = pending.guard_holds && !cells[cell_of(guard.predicate)] &&
                         are_opposite(code.instruction(node_of(pending.event)).guard, guard) &&
                         stays_in_thread(earlier) && stays_in_thread(later);
  return exclusive ? RegisterSet() : cells;
}

void wait_on(InFlight& in_flight, uint8_t mask) {
  if (mask == 0) return;
  std::erase_if(in_flight,
                [&](const Pending& pending) { return (pending.scoreboards & mask) != 0; });
}

void follow_events(const Code& code,
                   const std::function<void(int node, InFlight&, bool settled)>& visit,
                   Proofs proofs) {
  std::vector<InFlight> at_entry(code.blocks.size());
  const auto run_block = [&](int index, bool settled) {
    InFlight in_flight = at_entry[index];
    for (int node = code.blocks[index].begin; node < code.blocks[index].end; ++node) {
      visit(node, in_flight, settled);
      issue(code, node, in_flight, proofs);
    }
    return in_flight;
  };
  std::set<int> stale;
  for (int index = 0; index < std::ssize(code.blocks); ++index) stale.insert(index);
  for (int index = -1; !stale.empty();) {
    const auto next = stale.upper_bound(index);
    index = stale.extract(next == stale.end() ? stale.begin() : next).value();
    const InFlight at_exit = run_block(index, false);
    for (const int successor : code.blocks[index].successors) {
      if (merge(at_entry[successor], along_edge(code, index, successor, at_exit)))
        stale.insert(successor);
    }
  }
  for (int index = 0; index < std::ssize(code.blocks); ++index) run_block(index, true);
}

}  // namespace warpwright::sass
