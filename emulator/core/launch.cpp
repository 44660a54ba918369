// The scheduler: which cluster, warp and path runs next, and whether any of them still can.
#include "emulator/core/launch.hpp"

#include <fmt/core.h>

#include <cfenv>
#include <memory>
#include <numeric>
#include <span>

#include "emulator/core/kernel.hpp"
#include "emulator/core/launch_rules.hpp"
#include "emulator/core/turn.hpp"
#include "emulator/reports/reporter.hpp"
#include "support/parallel.hpp"

namespace warpwright::emulator {
namespace {

constexpr int shortest_turn = 32, longest_turn = 512;  // Instructions.
// Rounds in which every warp only stalled or polled, before that counts as a deadlock.
constexpr int idle_round_limit = 64;
// Rounds without an event, before more clusters are let in that might bring one about.
constexpr int admission_interval = 32;
// So many clusters run at a time, whatever the host, unless they have more warps than this.
constexpr uint64_t usual_clusters = 64, usual_warps = 512;
// Long rounds keep threads busy, but a parked warp may be what the others are polling for.
constexpr int turns_per_round = 32, turns_once_parked = 2;
constexpr uint64_t instructions_worth_a_thread = 1000;

// SplitMix64. The standard distributions differ between libraries, and a seed must not.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}
  uint64_t below(uint64_t bound) {
    uint64_t value = state_ += 0x9e3779b97f4a7c15;
    value = (value ^ value >> 30) * 0xbf58476d1ce4e5b9;
    value = (value ^ value >> 27) * 0x94d049bb133111eb;
    return (value ^ value >> 31) % bound;
  }

  template <typename Element>
  void shuffle(std::vector<Element>& elements) {
    for (size_t left = elements.size(); left > 1; --left) {
      std::swap(elements[below(left)], elements[left - 1]);
    }
  }

 private:
  uint64_t state_;
};

std::vector<Warp*> live_warps(Cluster& cluster) {
  std::vector<Warp*> warps;
  for (Block& block : cluster.blocks) {
    for (Warp& warp : block.warps) {
      if (warp.paths.live() != 0) warps.push_back(&warp);
    }
  }
  return warps;
}

// A cluster that has been let in. The thread that first runs it builds it.
struct Resident {
  uint64_t number;
  Random random;
  std::unique_ptr<Cluster> cluster;
  std::vector<Warp*> warps;  // Those that have not exited.

  void run_apart(Grid& grid) {
    if (!cluster) warps = live_warps(*(cluster = std::make_unique<Cluster>(grid, number)));
    bool busy = true;
    for (int turn = 0, turns = turns_per_round; busy && turn < turns; ++turn) {
      const uint64_t events = cluster->events;
      busy = false;
      random.shuffle(warps);
      for (Warp* warp : warps) {
        if (warp->parked || warp->paths.live() == 0) continue;
        if (warp->turn_left == 0) {
          warp->turn_left = shortest_turn + random.below(longest_turn - shortest_turn);
        }
        take_turn(*warp, Phase::apart);
        busy |= warp->stalled_on == nullptr && !warp->parked;
        if (warp->parked) turns = std::min(turns, turn + turns_once_parked);
      }
      busy |= cluster->events != events;
      std::erase_if(warps, [](const Warp* warp) { return warp->paths.live() == 0; });
    }
  }
};

class Scheduler {
 public:
  explicit Scheduler(Grid& grid)
      : grid_(grid), random_(grid.settings.seed), total_(volume(grid.clusters)) {
    const Launch& launch = grid.launch;
    const uint64_t blocks =
        grid.settings.sm_count *
        blocks_per_sm(grid.kernel, volume(launch.block), launch.dynamic_shared_bytes);
    capacity_ = std::max<uint64_t>(blocks / volume(launch.cluster), 1);
    const uint64_t warps = volume(launch.cluster) * ((volume(launch.block) - 1) / warp_size + 1);
    usual_ =
        launch.cooperative ? total_ : std::clamp<uint64_t>(usual_warps / warps, 2, usual_clusters);
    if (grid.settings.blocks_in_order) return;
    // A stride that is coprime to the count visits every cluster once, with no list to shuffle.
    next_ = random_.below(total_);
    do {
      stride_ = random_.below(total_) + 1;
    } while (std::gcd(stride_, total_) != 1);
  }

  void run() {
    while (started_ < total_ || !resident_.empty()) {
      while (resident_.size() < usual_ && admit()) {
      }
      run_round();
      std::erase_if(resident_, [](const Resident& each) {
        return each.cluster && each.cluster->live_warps == 0;
      });
      watch_progress();
    }
  }

  // How far the clusters after the first that failed have come depends on the host's threads.
  void collect_after_failure() {
    for (const Resident& each : resident_) {
      if (each.cluster && !grid_.reporter.collect(*each.cluster)) return;
    }
  }

 private:
  bool admit() {
    if (started_ == total_ || resident_.size() == capacity_) return false;
    resident_.push_back({next_, Random(random_.below(UINT64_MAX))});
    next_ = (next_ + stride_) % total_;
    ++started_;
    expected_work_ += volume(grid_.launch.block);
    return true;
  }

  // Many clusters that all compute for long use up the patience together. So before that counts as
  // an endless loop, the oldest runs alone for as long again.
  bool is_last_chance() const { return last_chance_.has_value(); }

  void run_round() {
    const std::span running(resident_.data(), is_last_chance() ? 1 : resident_.size());
    const uint64_t threads = grid_.settings.observer ? 1 : grid_.settings.threads;
    parallel_for(running.size(),
                 std::min(threads, expected_work_ / instructions_worth_a_thread + 1),
                 [&](size_t index) { running[index].run_apart(grid_); });

    parked_.clear();
    bool busy = false;
    for (const Resident& each : running) {
      for (Warp* warp : each.warps) {
        if (warp->parked) parked_.push_back(warp);
        busy |= warp->stalled_on == nullptr;
      }
    }
    random_.shuffle(parked_);
    for (Warp* warp : parked_) take_turn(*warp, Phase::in_order);

    ++quiet_rounds_;
    const uint64_t before = grid_.executed;
    for (const Resident& each : running) collect(*each.cluster);
    expected_work_ = grid_.executed - before;
    idle_rounds_ = busy || quiet_rounds_ == 0 || is_last_chance() ? 0 : idle_rounds_ + 1;
  }

  // Takes over what a cluster has counted in a round.
  void collect(Cluster& cluster) {
    grid_.reporter.collect(cluster);
    grid_.executed += std::exchange(cluster.executed, 0);
    if (std::exchange(cluster.events, 0) != 0) quiet_rounds_ = 0;
  }

  void watch_progress() {
    if (quiet_rounds_ == 0) {
      last_event_ = grid_.executed;
      last_chance_.reset();
      return;
    }
    if (idle_rounds_ > idle_round_limit) give_up("deadlock: every warp waits for another");
    if (quiet_rounds_ % admission_interval == 0) {
      for (size_t more = resident_.size(); more > 0 && admit(); --more) {
      }
    }
    if (grid_.executed - last_chance_.value_or(last_event_) <= grid_.settings.patience) return;
    if (is_last_chance()) {
      give_up(fmt::format(
          "deadlock or endless loop: {} instructions ran with no store, barrier or exit",
          grid_.settings.patience));
    }
    last_chance_ = grid_.executed;
  }

  [[noreturn]] void give_up(const std::string& message) {
    constexpr size_t most_notes = 12;
    const std::vector<Warp*> warps = live_warps(*resident_.front().cluster);
    Fault fault{Kind::deadlock, message};
    const Warp* previous = nullptr;
    for (const Warp* warp : warps) {
      const bool like_previous = previous != nullptr && &previous->block == &warp->block &&
                                 previous->paths.offset() == warp->paths.offset();
      previous = warp;
      if (like_previous || fault.notes.size() == most_notes) continue;
      const std::string state =
          warp->stalled_on != nullptr ? fmt::format("waits for {}", warp->stalled_on) : "runs";
      fault.notes.push_back(
          {fmt::format("warp {} of block {} {}", warp->index, to_string(warp->block.index), state),
           warp->paths.offset()});
    }
    grid_.reporter.stop(fault, *warps[0], first_lane(warps[0]->paths.lanes()),
                        warps[0]->paths.offset());
  }

  Grid& grid_;
  Random random_;
  std::vector<Resident> resident_;  // The oldest first.
  std::vector<Warp*> parked_;
  uint64_t total_, capacity_, usual_, started_ = 0, next_ = 0, stride_ = 1;  // In clusters.
  uint64_t expected_work_ = 0, last_event_ = 0;  // In executed instructions,
  std::optional<uint64_t> last_chance_;          // as is the start of this.
  uint64_t quiet_rounds_ = 0;                    // Since the last event.
  int idle_rounds_ = 0;
};

// The calling program may round otherwise, or flush subnormals as -ffast-math makes it do.
class DefaultRounding {
 public:
  DefaultRounding() {
    std::fegetenv(&callers_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultRounding() { std::fesetenv(&callers_); }

 private:
  std::fenv_t callers_{};
};

}  // namespace

uint64_t run(Kernel& kernel, const Launch& launch, GlobalMemory& memory, const Settings& settings) {
  check_launch(kernel, launch);
  const DefaultRounding rounding;
  Reporter strict;
  Reporter& reporter = settings.reporter != nullptr ? *settings.reporter : strict;
  Grid grid(kernel, launch, memory, settings, reporter);
  Scheduler scheduler(grid);
  try {
    scheduler.run();
  } catch (...) {
    scheduler.collect_after_failure();
    reporter.end_launch(kernel);
    throw;
  }
  reporter.end_launch(kernel);
  return grid.executed;
}

}  // namespace warpwright::emulator
