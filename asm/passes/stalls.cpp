// Stall counts. Each instruction is held back, as late as possible, until it is far enough from
// everything it depends on, along every path that leads to it.
#include "asm/passes/dependences.hpp"
#include "asm/passes/passes.hpp"

namespace warpwright::sass {
namespace {

constexpr int longest_stall = 15;
constexpr int longest_stall_without_yield = 11;
// What ptxas leaves between two adjacent instructions of variable latency.
constexpr int queue_spacing = 4;

class Stalls {
 public:
  Stalls(Kernel& kernel, const Isa& isa)
      : kernel_(kernel),
        code_(kernel, isa),
        reach_(reach_of(code_)),
        cycles_(cycles_after_each(code_)),
        padding_(code_.size()) {}

  void run() {
    // What an instruction needs for itself comes first, since padding cannot stand in for it.
    for (int node = 0; node < code_.size(); ++node) {
      if (!synchronizes(code_, node) || code_.statement(node).pinned.stall) continue;
      const int own = code_.timing.stall(issue_name(code_.instruction(node))).safe;
      cycles_[node] = std::max(cycles_[node], own);
    }
    for (int node = 0; node + 1 < code_.size(); ++node) {
      if (!code_.statement(node).pinned.stall && code_.nodes[node].kind.variable_latency &&
          code_.nodes[node + 1].kind.variable_latency) {
        cycles_[node] = std::max(cycles_[node], queue_spacing);
      }
    }
    // Stalls further down count towards a back edge, so loop heads come last.
    for (const bool back_edges : {false, true}) {
      for (int node = 0; node < code_.size(); ++node) {
        if (back_edges && code_.blocks[code_.nodes[node].block].begin + reach_ < node) continue;
        while (fix_one_shortfall(node, back_edges)) {
        }
      }
    }
    write_back();
  }

 private:
  bool fix_one_shortfall(int node, bool back_edges) {
    int shortfall = 0;
    int payer = -1;
    look_back(code_, node, cycles_, reach_, [&](const Predecessor& earlier) {
      if (earlier.node >= node && !back_edges) return;
      // The checker reports what the author pinned too short. In edited code we pad instead.
      const bool may_pad = kernel_.foreign && !code_.statement(node).pinned.stall;
      if (earlier.last_unpinned < 0 && !may_pad) return;
      const int missing =
          requirement_between(code_, earlier, node).distance.safe - earlier.cycles - padding_[node];
      if (missing <= shortfall) return;
      shortfall = missing;
      payer = earlier.last_unpinned;
    });
    if (shortfall == 0) return false;
    // NOPs behind a branch would lie on one of its paths only.
    if (payer >= 0 && code_.nodes[payer].kind.flow == Flow::next) {
      cycles_[payer] += shortfall;
    } else if (payer >= 0 && cycles_[payer] < longest_stall_without_yield) {
      cycles_[payer] = std::min(cycles_[payer] + shortfall, longest_stall_without_yield);
    } else {
      padding_[node] += shortfall;
    }
    return true;
  }

  static void set_stall(Statement& statement, int cycles) {
    Control& control = statement.instruction.control;
    control.stall = static_cast<uint8_t>(cycles);
    if (!statement.pinned.yield) control.yield = cycles > longest_stall_without_yield;
  }

  static void append_nops(std::vector<Statement>& out, Statement nop, int cycles) {
    for (; cycles > 0; cycles -= longest_stall) {
      set_stall(nop, std::min(cycles, longest_stall));
      out.push_back(nop);
    }
  }

  void write_back() {
    std::vector<Statement> out;
    out.reserve(kernel_.statements.size());
    int node = -1;
    for (Statement& statement : kernel_.statements) {
      if (statement.is_label()) {
        out.push_back(std::move(statement));
        continue;
      }
      ++node;
      const Statement nop = nop_beside(statement);
      Control& control = statement.instruction.control;
      int excess = 0;
      if (!statement.pinned.stall) {
        const InstructionClass& kind = code_.nodes[node].kind;
        const bool may_yield =
            !kind.variable_latency && !kind.ordered && (control.yield || !statement.pinned.yield);
        set_stall(statement,
                  std::min(cycles_[node], may_yield ? longest_stall : longest_stall_without_yield));
        excess = cycles_[node] - control.stall;
      } else if (!statement.pinned.yield) {
        control.yield = control.stall == 0 || control.stall > longest_stall_without_yield;
      }
      append_nops(out, nop, padding_[node]);
      out.push_back(std::move(statement));
      append_nops(out, nop, excess);
    }
    kernel_.statements = std::move(out);
  }

  Kernel& kernel_;
  const Code code_;
  int reach_;
  std::vector<int> cycles_;   // After each node. NOPs take what its stall count cannot hold.
  std::vector<int> padding_;  // Cycles of NOPs before each node.
};

}  // namespace

void assign_stalls(Kernel& kernel, const Isa& isa) { Stalls(kernel, isa).run(); }

}  // namespace warpwright::sass
