// Finds the pairs of instructions that only stall counts keep apart.
#pragma once

#include <functional>

#include "asm/passes/code.hpp"
#include "asm/passes/timing.hpp"

namespace warpwright::sass {

// Calls `visit` with each pairing of the two nodes, and its cell, that scoreboards do not guard.
void for_each_pairing(const Node& first, const Node& second,
                      const std::function<void(const Pairing&, int cell)>& visit);

// An earlier instruction, as one path sees it.
struct Predecessor {
  int node = 0;
  int cycles = 0;          // From its issue to that of the instruction in question.
  RegisterSet replaced;    // What an unguarded instruction between the two writes.
  RegisterSet touched;     // What any instruction between the two writes.
  uint8_t awaited = 0;     // The scoreboards that are waited on after it.
  int last_unpinned = -1;  // The last node of the path whose stall may be changed.
};

// Visits what can have issued fewer than `reach` cycles before `node`, nearest first on each path.
// `cycles_after` is the time from the issue of each node to that of the next.
void look_back(const Code& code, int node, const std::vector<int>& cycles_after, int reach,
               const std::function<void(const Predecessor&)>& visit);

// Whether opposite guards keep the two from running in the same thread.
bool are_exclusive(const Code& code, const Predecessor& earlier, int node);

// Whether the earlier one is an MMA of fixed latency that raises a scoreboard all the same, as some
// of cuBLAS's do on sm_80, and something has waited on that since.
inline bool was_awaited(const Code& code, const Predecessor& earlier) {
  const InstructionClass& kind = code.nodes[earlier.node].kind;
  return kind.pipe == Pipe::tensor && !kind.variable_latency &&
         (earlier.awaited >> code.control(earlier.node).write_scoreboard & 1) != 0;
}

// Whether it holds back what follows it. A read of the clock only keeps its place in the order.
bool synchronizes(const Code& code, int node);

// What the stall counts of the code amount to.
std::vector<int> cycles_after_each(const Code& code);

// How far look_back must reach before each node of this code.
int reach_of(const Code& code);

struct Requirement {
  enum class Reason : uint8_t { registers, synchronization, scoreboard };

  Distance distance{0, 0};
  Reason reason = Reason::registers;
  Hazard hazard = Hazard::read_after_write;  // These two are for `registers`.
  int cell = 0;
};

// The longest distance that `node` must keep from an earlier instruction.
Requirement requirement_between(const Code& code, const Predecessor& earlier, int node);

}  // namespace warpwright::sass
