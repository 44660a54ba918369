// Follows instructions of variable latency, from their issue to the wait that proves them done.
#pragma once

#include <array>
#include <functional>
#include <vector>

#include "asm/passes/code.hpp"

namespace warpwright::sass {

// An instruction of variable latency has two events: it reads its sources, then writes its results.
constexpr int read_event(int node) { return 2 * node; }
constexpr int write_event(int node) { return 2 * node + 1; }
constexpr int node_of(int event) { return event / 2; }
constexpr bool is_write(int event) { return event % 2 == 1; }

// An event that, on some path, may not have happened yet.
struct Pending {
  int event = 0;
  int age = 0;              // Instructions since its issue, on the shortest path.
  bool guard_holds = true;  // Its guard's predicate has not been written since.
  // These two are kept with Proofs::all only.
  std::optional<Guard> cause;   // It holds in each thread in which the instruction ran.
  bool passed_barrier = false;  // It is of a shared-memory access, and a BAR may have drained it.
  uint8_t scoreboards = 0;      // Waiting on any of these proves it done.
  // For each of those, how many later events count on it.
  std::array<uint8_t, warpgroup_scoreboard + 1> younger{};

  bool operator==(const Pending&) const = default;
};

using InFlight = std::vector<Pending>;

// The registers that make `node` unsafe while the event is pending.
RegisterSet clash(const Code& code, const Pending& pending, int node);

// Drops what a wait on these scoreboards proves done.
void wait_on(InFlight& in_flight, uint8_t mask);

// The checker also accepts that an LDGSTS has read its registers once its group has arrived, and
// that an instruction did not run on a path where its guard was false. The passes rely on neither:
// a group takes far longer than a scoreboard of its own, and such a path waits for nothing anyway.
enum class Proofs : uint8_t { scoreboards, all };

// Carries the pending events through the code until they settle. `visit` sees those before each
// node, ahead of its waits, and may drop some or change the node's waits. It sees each node last
// with `settled` set.
void follow_events(const Code& code,
                   const std::function<void(int node, InFlight&, bool settled)>& visit,
                   Proofs proofs = Proofs::scoreboards);

}  // namespace warpwright::sass
