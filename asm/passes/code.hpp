// A kernel as the passes see it: its instructions with what they touch, basic blocks and loops.
#pragma once

#include <vector>

#include "asm/passes/register_set.hpp"
#include "asm/passes/timing.hpp"
#include "asm/passes/traits.hpp"
#include "asm/program.hpp"

namespace warpwright::sass {

// An instruction or a raw word.
struct Node {
  int statement = 0;  // In Kernel::statements.
  int block = 0;
  InstructionClass kind;
  Traits traits;
  // Stalls must keep others away from its results. Before Hopper, one cubin may meet fp64 of fixed
  // or of variable latency, and needs both stalls and scoreboards.
  bool is_timed = true;
  std::vector<Access> accesses;  // Without convergence barriers.
  uint16_t addresses = 0;        // A bit for each operand that is one.
  RegisterSet reads;             // The sets hold physical registers only.
  RegisterSet writes;
  RegisterSet late_reads;  // Those read an unknown time after the issue.
};

struct Block {
  int begin = 0;  // Its nodes; never none.
  int end = 0;
  std::vector<int> predecessors;
  std::vector<int> successors;
  int loop_depth = 0;
};

struct Loop {
  int header = 0;
  std::vector<int> blocks;  // Ascending, with the header and those of inner loops.
};

// A view: it is stale once statements are added, removed or moved, or registers renamed.
class Code {
 public:
  // Throws Error for an instruction that the target lacks.
  Code(const Kernel& source, const Isa& isa);

  int size() const { return static_cast<int>(nodes.size()); }
  const Statement& statement(int node) const { return kernel.statements[nodes[node].statement]; }
  const Instruction& instruction(int node) const { return statement(node).instruction; }
  const Control& control(int node) const { return instruction(node).control; }
  SourceLocation locate(int node) const { return kernel.locate(statement(node).place); }

  // A guess at how often the node runs, from its depth in loops.
  double frequency(int node) const;

  // Calls `visit` with each node that can run directly before this one.
  template <typename Visit>
  void for_each_previous(int node, Visit visit) const {
    const Block& block = blocks[nodes[node].block];
    if (node != block.begin) return visit(node - 1);
    for (const int predecessor : block.predecessors) visit(blocks[predecessor].end - 1);
  }

  const Kernel& kernel;
  const Chip& chip;
  const Timing& timing;
  std::vector<Node> nodes;
  std::vector<Block> blocks;  // In address order, so the first is the entry.
  std::vector<Loop> loops;    // By header.
};

// @!PT: it takes its turn in the pipeline, and touches nothing.
inline bool never_runs(const Guard& guard) { return guard.predicate.is_zero() && guard.invert; }

// @P0 and @!P0.
inline bool are_opposite(const Guard& a, const Guard& b) {
  return a.predicate == b.predicate && a.invert != b.invert;
}

// Whether each thread touches only its own registers, unlike in a shuffle, a vote or an MMA.
bool stays_in_thread(const Node& node);

// A NOP for a pass to insert, with the place of its neighbour.
Statement nop_beside(const Statement& neighbour);

}  // namespace warpwright::sass
