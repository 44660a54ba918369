#include "asm/passes/waits.hpp"

#include <limits>
#include <numeric>
#include <set>

namespace warpwright::sass {
namespace {

constexpr int never = std::numeric_limits<int>::max() / 2;

int usual_cycles(const Code& code, int event) {
  const Traits& traits = code.nodes[node_of(event)].traits;
  return is_write(event) ? traits.write_cycles : traits.read_cycles;
}

// How much longer it will take. Latencies have a long tail, so even an old event costs a little.
double cycles_left(const Code& code, const Pending& pending) {
  const double usual = usual_cycles(code, pending.event);
  const double lateness = pending.age / usual;
  return std::max(0.0, usual - pending.age) + usual / 4 / (1 + lateness * lateness * lateness);
}

bool is_pinned(const Code& code, int event) {
  const Pins& pinned = code.statement(node_of(event)).pinned;
  return is_write(event) ? pinned.write_scoreboard : pinned.read_scoreboard;
}

class Planner {
 public:
  Planner(const Code& code, const WaitRule& rule)
      : code_(code), rule_(rule), slack_(2 * code.size(), never), leaders_(slack_.size()) {
    std::iota(leaders_.begin(), leaders_.end(), 0);
  }

  WaitPlan run() {
    simulate([&](int, const Pending& awaited, const InFlight&) {
      slack_[awaited.event] = std::min(slack_[awaited.event], awaited.age);
    });
    for (const Block& block : code_.blocks) choose_leaders(block);

    WaitPlan plan;
    simulate([&](int node, const Pending& awaited, const InFlight& in_flight) {
      const int leader = leaders_[awaited.event];
      const double anyway = std::max(0, usual_cycles(code_, awaited.event) - awaited.age);
      for (const Pending& other : in_flight) {
        if (other.event == leader || !is_counted(other.event)) continue;
        const double lost = std::max(cycles_left(code_, other) - anyway, 0.01);
        plan.sharing_cost[leader][other.event] += lost * code_.frequency(node);
        plan.sharing_cost[other.event][leader] += lost * code_.frequency(node);
      }
    });
    for (int event = 0; event < std::ssize(slack_); ++event) {
      if (is_counted(event)) plan.counted.push_back(event);
    }
    return plan;
  }

 private:
  bool is_counted(int event) const { return leaders_[event] == event && slack_[event] != never; }

  // Runs the code with a scoreboard for each leader, and reports every wait.
  template <typename Report>
  void simulate(Report report) const {
    follow_events(code_, [&](int node, InFlight& in_flight, bool settled) {
      std::set<int> awaited;
      for (const Pending& pending : in_flight) {
        if (!rule_.must_wait(pending, node)) continue;
        if (awaited.insert(leaders_[pending.event]).second && settled) {
          report(node, pending, in_flight);
        }
      }
      if (awaited.empty()) return;
      std::erase_if(in_flight, [&](const Pending& pending) {
        return awaited.contains(leaders_[pending.event]) ||
               awaited.contains(write_event(node_of(pending.event))) ||
               is_read_before(pending, awaited);
      });
    });
  }

  // Whether the pending event is a read that precedes an awaited event in its block and queue.
  bool is_read_before(const Pending& pending, const std::set<int>& awaited) const {
    const int node = node_of(pending.event);
    return !is_write(pending.event) && std::ranges::any_of(awaited, [&](int event) {
      return pending.age > node_of(event) - node && covers(event, pending.event);
    });
  }

  // Whether `later` is sure to happen after `event`, once both have issued.
  bool covers(int later, int event) const {
    if (node_of(later) == node_of(event)) return later > event;
    const Node& first = code_.nodes[node_of(event)];
    const Node& second = code_.nodes[node_of(later)];
    if (later < event || first.block != second.block) return false;
    if (!is_write(event)) {
      return first.traits.read_queue != Queue::none &&
             first.traits.read_queue == second.traits.read_queue;
    }
    return is_write(later) && first.traits.write_queue != Queue::none &&
           first.traits.write_queue == second.traits.write_queue &&
           code_.instruction(node_of(later)).guard.always();
  }

  // An event needs no scoreboard if a later one covers it, and waiting for that one instead costs
  // nothing: it is due no later, or has had ample time.
  void choose_leaders(const Block& block) {
    std::vector<int> leaders;
    for (int event = write_event(block.end - 1); event >= read_event(block.begin); --event) {
      if (slack_[event] == never || is_pinned(code_, event)) continue;
      for (auto leader = leaders.rbegin(); leader != leaders.rend(); ++leader) {
        const int slack = slack_[event] - (node_of(*leader) - node_of(event));
        if (slack <= 0) break;
        const int ample = 2 * usual_cycles(code_, *leader);
        if (!covers(*leader, event) || slack < std::min(slack_[*leader], ample)) continue;
        leaders_[event] = *leader;
        slack_[*leader] = std::min(slack_[*leader], slack);
        break;
      }
      if (leaders_[event] == event) leaders.push_back(event);
    }
  }

  const Code& code_;
  const WaitRule& rule_;
  std::vector<int> slack_;    // By event: instructions from its issue to its first wait.
  std::vector<int> leaders_;  // By event: the one whose scoreboard stands for it.
};

}  // namespace

std::vector<int> entries_of(const Code& code, const Loop& loop) {
  std::vector<int> nodes;
  for (const int block : code.blocks[loop.header].predecessors) {
    if (!std::ranges::binary_search(loop.blocks, block))
      nodes.push_back(code.blocks[block].end - 1);
  }
  return nodes;
}

WaitRule::WaitRule(const Code& code) : code_(code) {
  for (const Loop& loop : code.loops) {
    Footprint footprint;
    RegisterSet prefetched;  // The loop waits for these anyway, and draining them early is dear.
    for (const int block : loop.blocks) {
      for (int index = code.blocks[block].begin; index < code.blocks[block].end; ++index) {
        const Node& node = code.nodes[index];
        footprint.touched |= node.reads | node.writes;
        footprint.written |= node.writes;
        if ((node.kind.loads & space::global) != 0) prefetched |= node.writes;
      }
    }
    footprint.touched &= ~prefetched;
    for (const int node : entries_of(code, loop)) loop_ahead_[node] = footprint;
  }
}

bool WaitRule::must_wait(const Pending& pending, int node) const {
  const Node& earlier = code_.nodes[node_of(pending.event)];
  if (earlier.kind.pipe == Pipe::warpgroup) return false;  // Only WARPGROUP.DEPBAR can.
  if (clash(code_, pending, node).any()) return true;
  // How far apart a chain of DMMAs must be without a wait is not known.
  if (earlier.kind.pipe == Pipe::tensor && is_write(pending.event) &&
      overlap(earlier.writes, code_.nodes[node].reads)) {
    return true;
  }
  if (earlier.traits.fences && code_.nodes[node].kind.pipe == Pipe::memory) return true;
  if (node + 1 != code_.blocks[code_.nodes[node].block].end) return false;
  const auto loop = loop_ahead_.find(node);
  if (loop == loop_ahead_.end()) return false;
  return is_write(pending.event) ? overlap(earlier.writes, loop->second.touched)
                                 : overlap(earlier.late_reads, loop->second.written);
}

WaitPlan plan_waits(const Code& code, const WaitRule& rule) { return Planner(code, rule).run(); }

}  // namespace warpwright::sass
