// What a kernel costs: registers, occupancy, bank conflicts and the issue time of its loops.
#pragma once

#include <string>
#include <vector>

#include "asm/passes/code.hpp"

namespace warpwright::sass {

// Inner loops count once, and so does each side of a branch.
struct LoopReport {
  SourceLocation where;
  int depth = 1;
  int instructions = 0;
  int stall_cycles = 0;  // The stall counts, summed: the least that one warp takes for a round.
  int issue_cycles = 0;  // The least that a round keeps a scheduler or its busiest pipe occupied.
  int bank_conflicts = 0;
  int reused_operands = 0;
  int waits = 0;
  int early_waits = 0;  // Those that are likely to block: what they drain issued only just before.
};

struct Report {
  int instructions = 0;
  int registers = 0;
  int uniform_registers = 0;
  int shared_bytes = 0;  // Static and dynamic.
  int threads = 0;       // 0 if unknown; occupancy then goes by registers alone.
  int blocks_per_sm = 0;
  int warps_per_sm = 0;
  std::string limited_by;
  std::vector<int> bank_conflicts;  // Nodes.
  std::vector<LoopReport> loops;
};

// What a cubin does not say.
struct LaunchShape {
  int threads = 0;  // 0 for what the kernel declares.
  int dynamic_shared_bytes = 0;
};

Report report_on(const Code& code, const LaunchShape& launch = {});

}  // namespace warpwright::sass
