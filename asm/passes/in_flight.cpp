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
    return queue == Queue::copy ||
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
  const bool guard_holds = place->guard_holds;
  *place = fresh;
  place->guard_holds = guard_holds;
}

void issue(const Code& code, int index, InFlight& in_flight) {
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
  if (on_either != 0) {
    for (Pending& pending : in_flight) {
      const Node& older = code.nodes[node_of(pending.event)];
      const uint8_t behind =
          is_write(pending.event)
              ? (same_queue(older.traits.write_queue, node.traits.write_queue) ? on_write : 0)
              : (reads_before(older, node) ? on_either : 0);
      count_later(pending, on_either, behind);
    }
  }
  if (node.late_reads.any()) add(in_flight, {.event = read_event(index), .scoreboards = on_either});
  if (node.kind.variable_latency && (node.writes.any() || node.traits.fences || on_write != 0)) {
    // A generic ATOM sets its predicate, which says whether the space allows it, as it reads.
    static const Symbol atom("ATOM");
    const bool early = instruction.opcode == atom && node.writes.any() &&
                       first_register(node.writes).file == RegisterFile::predicate;
    add(in_flight, {.event = write_event(index), .scoreboards = early ? on_either : on_write});
  }
  const bool writes_predicate = (node.writes >> first_cell(RegisterFile::predicate)).any();
  for (Pending& pending : in_flight) {
    pending.age = std::min(pending.age + 1, oldest_age);
    if (!writes_predicate) continue;
    const Register guard = code.instruction(node_of(pending.event)).guard.predicate;
    if (node.writes[cell_of(guard)]) pending.guard_holds = false;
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
                   const std::function<void(int node, InFlight&, bool settled)>& visit) {
  std::vector<InFlight> at_entry(code.blocks.size());
  const auto run_block = [&](int index, bool settled) {
    InFlight in_flight = at_entry[index];
    for (int node = code.blocks[index].begin; node < code.blocks[index].end; ++node) {
      visit(node, in_flight, settled);
      issue(code, node, in_flight);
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
      if (merge(at_entry[successor], at_exit)) stale.insert(successor);
    }
  }
  for (int index = 0; index < std::ssize(code.blocks); ++index) run_block(index, true);
}

}  // namespace warpwright::sass
