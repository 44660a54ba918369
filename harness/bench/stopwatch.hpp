// Times launches on the device, with events.
#pragma once

#include <functional>
#include <map>
#include <vector>

#include "harness/verify/trial.hpp"

namespace warpwright::harness {

// A CUDA graph of whatever `enqueue` puts in the stream.
Owned<CUgraphExec> capture(const Device& device, CUstream stream,
                           const std::function<void()>& enqueue);

// In a model, a call's neighbours are other people's kernels, which do not let it start early.
enum class Pace {
  chained,  // Back to back.
  apart,    // A plain kernel of one block goes before each call.
};

// A graph of calls to one contender, each on the next copy of the operands.
struct Replay {
  Replay(Device& device, const Trial& trial, const Contender& contender, int calls, int copies,
         Pace pace = Pace::chained);
  // Of chained calls that need no Trial, which `enqueue` puts in the device's stream.
  Replay(Device& device, int calls, const std::function<void()>& enqueue);

  int calls;
  Pace pace = Pace::chained;
  Workspace workspace;
  Owned<CUgraphExec> graph;
};

struct Timing {
  double median_us = 0;  // Of one call.
  double spread = 0;     // The interquartile range over the median.
};

Timing summarize(std::vector<double> samples_us);

class Stopwatch {
 public:
  Stopwatch(Device& device, Oracle& oracle, size_t cache_bytes);

  // Each round runs every replay once, from a cold cache, and starts one further along the list.
  // The first `warm_up` rounds are not counted. Calls that stand apart race beside a replay of
  // their spacers alone, whose time is taken off.
  std::vector<Timing> race(const std::vector<const Replay*>& replays, int warm_up, int rounds);

  // The same contender, but with each launch timed.
  Contender timing(Contender contender);
  double last_launch_us() { return elapsed_us(0); }

 private:
  const Replay& spacers(int count);
  void replay(const Replay& replay);
  void mark(size_t event);
  double elapsed_us(size_t start);

  Device& device_;
  Oracle& oracle_;
  size_t sweep_bytes_;
  Block sweep_;
  std::map<int, Replay> spacers_;  // By their count.
  std::vector<Owned<CUevent>> events_;
};

}  // namespace warpwright::harness
