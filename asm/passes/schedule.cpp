// List scheduling. Instructions move within a stretch of a basic block that holds nothing fixed: no
// synchronization, .ordered region or pinned control field. The longest chain goes first, which
// puts loads early.
#include "asm/passes/dependences.hpp"
#include "asm/passes/passes.hpp"

namespace warpwright::sass {
namespace {

bool is_fixed(const Code& code, int node) {
  const Statement& statement = code.statement(node);
  const InstructionClass& kind = code.nodes[node].kind;
  return kind.ordered || kind.flow != Flow::next || statement.pinned != Pins() ||
         statement.ordered_region != Statement::unordered ||
         never_runs(statement.instruction.guard);
}

int latency_between(const Timing& timing, const Node& first, const Node& second) {
  int cycles = 1;
  for_each_pairing(first, second, [&](const Pairing& pairing, int) {
    cycles = std::max(cycles, timing.distance(pairing).safe);
  });
  if (overlap(first.late_reads, second.writes)) cycles = std::max(cycles, first.traits.read_cycles);
  if (overlap(first.writes, second.reads | second.writes)) {
    cycles = std::max(cycles, first.traits.write_cycles);
  }
  return cycles;
}

class Stretch {
 public:
  Stretch(const Code& code, int begin, int end) : code_(code), begin_(begin), tasks_(end - begin) {
    for (int task = 0; task < std::ssize(tasks_); ++task) link(task);
    // What follows the stretch may need any result, and most of all the next instruction's sources.
    for (int task = static_cast<int>(tasks_.size()) - 1; task >= 0; --task) {
      Task& current = tasks_[task];
      if (node(task).writes.any()) current.chain = node(task).traits.write_cycles;
      if (end < code.size()) {
        current.chain =
            std::max(current.chain, latency_between(code_.timing, node(task), code.nodes[end]));
      }
      for (const Edge& edge : current.dependents) {
        current.chain = std::max(current.chain, edge.cycles + tasks_[edge.task].chain);
      }
    }
  }

  // The nodes in their new order.
  std::vector<int> order() {
    std::vector<int> ready;
    for (int task = 0; task < std::ssize(tasks_); ++task) {
      if (tasks_[task].blockers == 0) ready.push_back(task);
    }
    std::array<int, pipe_count> pipe_free{};
    const auto pipe = [&](int task) { return static_cast<int>(node(task).kind.pipe); };
    std::vector<int> nodes;
    for (int now = 0; !ready.empty(); ++now) {
      const auto start = [&](int task) {
        return std::max({now, tasks_[task].earliest, pipe_free[pipe(task)]});
      };
      const auto best = std::ranges::min_element(
          ready, {}, [&](int task) { return std::tuple(start(task), -tasks_[task].chain, task); });
      const int task = *best;
      ready.erase(best);
      now = start(task);
      pipe_free[pipe(task)] = now + pipe_cycles(node(task).kind.pipe, code_.chip);
      nodes.push_back(begin_ + task);
      for (const Edge& edge : tasks_[task].dependents) {
        Task& dependent = tasks_[edge.task];
        dependent.earliest = std::max(dependent.earliest, now + edge.cycles);
        if (--dependent.blockers == 0) ready.push_back(edge.task);
      }
    }
    return nodes;
  }

 private:
  struct Edge {
    int task;
    int cycles;
  };

  struct Task {
    std::vector<Edge> dependents;
    int blockers = 0;
    int chain = 0;  // Cycles from its issue to the end of the longest chain that it starts.
    int earliest = 0;
  };

  // A register or a memory space.
  struct Resource {
    int writer = -1;
    std::vector<int> readers;
  };

  const Node& node(int task) const { return code_.nodes[begin_ + task]; }

  void depend(int earlier, int task) {
    if (earlier < 0 || earlier == task) return;
    std::vector<Edge>& edges = tasks_[earlier].dependents;
    if (!edges.empty() && edges.back().task == task) return;
    edges.push_back({task, latency_between(code_.timing, node(earlier), node(task))});
    ++tasks_[task].blockers;
  }

  void use(Resource& resource, int task, bool write) {
    depend(resource.writer, task);
    if (!write) return resource.readers.push_back(task);
    for (const int reader : resource.readers) depend(reader, task);
    resource = {task};
  }

  // Any two addresses in one space may be the same. Strong loads keep their order like stores.
  void link(int task) {
    static const Symbol strong("STRONG"), mmio("MMIO"), constant("CONSTANT");
    for (const Access& access : node(task).accesses) {
      for (int offset = 0; offset < access.width; ++offset) {
        use(cells_.at(cell_of(access.first) + offset), task, access.write);
      }
    }
    const Instruction& instruction = code_.instruction(begin_ + task);
    const InstructionClass& kind = node(task).kind;
    const bool is_strong = instruction.has(strong) || instruction.has(mmio);
    const uint8_t stores = kind.stores | (is_strong ? kind.loads : 0);
    const uint8_t loads = instruction.has(constant) ? 0 : kind.loads;
    for (size_t index = 0; index < spaces_.size(); ++index) {
      const int space = 1 << index;
      if (((loads | stores) & space) != 0) use(spaces_[index], task, (stores & space) != 0);
    }
  }

  const Code& code_;
  int begin_;
  std::vector<Task> tasks_;
  std::array<Resource, cell_count> cells_;
  std::array<Resource, 3> spaces_;  // Global, shared and local.
};

}  // namespace

void schedule(Kernel& kernel, const Isa& isa) {
  const Code code(kernel, isa);
  for (const Block& block : code.blocks) {
    for (int begin = block.begin, end = begin; begin < block.end; begin = ++end) {
      while (end < block.end && !is_fixed(code, end)) ++end;
      if (end - begin < 2) continue;
      std::vector<Statement> moved;
      for (const int node : Stretch(code, begin, end).order()) {
        moved.push_back(std::move(kernel.statements[code.nodes[node].statement]));
      }
      std::ranges::move(moved, kernel.statements.begin() + code.nodes[begin].statement);
    }
  }
}

}  // namespace warpwright::sass
