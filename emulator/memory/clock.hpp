// Vector clocks: what has certainly happened before, whatever the schedule.
#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

namespace warpwright::emulator {

// Something in a cluster that accesses memory in an order of its own: a warp, a warp's asynchronous
// copies, a warpgroup's multiplications, or the transfers that one mbarrier counts.
using Agent = uint32_t;

// A stretch of one agent's work. Epochs count from 1.
struct Moment {
  Agent agent = 0;
  uint32_t epoch = 0;

  bool operator==(const Moment&) const = default;
};

// The kernel before this one in the stream, which a programmatic dependent must wait for.
inline constexpr Moment previous_kernel{0, 1};

class Clock {
 public:
  bool has_seen(Moment moment) const { return covers(seen_, moment); }
  // Whether a proxy fence has also made it visible to TMA and wgmma.
  bool has_fenced(Moment moment) const { return covers(fenced_, moment); }

  void see(Moment moment) {
    if (seen_.size() <= moment.agent) seen_.resize(moment.agent + 1);
    seen_[moment.agent] = std::max(seen_[moment.agent], moment.epoch);
  }
  void fence() { raise(fenced_, seen_); }
  void join(const Clock& other) {
    raise(seen_, other.seen_);
    raise(fenced_, other.fenced_);
  }

 private:
  using Epochs = std::vector<uint32_t>;

  static bool covers(const Epochs& epochs, Moment moment) {
    return moment.agent < epochs.size() && epochs[moment.agent] >= moment.epoch;
  }
  static void raise(Epochs& epochs, const Epochs& other) {
    if (epochs.size() < other.size()) epochs.resize(other.size());
    for (size_t i = 0; i < other.size(); ++i) epochs[i] = std::max(epochs[i], other[i]);
  }

  Epochs seen_;
  Epochs fenced_;
};

}  // namespace warpwright::emulator
