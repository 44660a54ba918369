// The scheduler: which cluster, warp and path runs next, and whether any of them still can.
#include "emulator/core/launch.hpp"

#include <fmt/core.h>

#include <list>
#include <numeric>

#include "asm/isa/isa.hpp"
#include "emulator/core/kernel.hpp"
#include "emulator/core/launch_rules.hpp"

namespace warpwright::emulator {
namespace {

constexpr int shortest_turn = 32, longest_turn = 512;  // Instructions.
// Rounds in which every warp only stalled or polled, before that counts as a deadlock.
constexpr int idle_round_limit = 64;
// Instructions without an event, before another cluster is let in that might bring one about.
constexpr uint64_t admission_interval = 100'000;
// About 35 µs. An H100 that switched processes hung when 100 µs of work followed the signal.
constexpr uint32_t most_cycles_after_signal = 65'536;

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

 private:
  uint64_t state_;
};

std::string text(const Extent& index) {
  return fmt::format("({}, {}, {})", index[0], index[1], index[2]);
}

[[noreturn]] void report(const Fault& fault, const Warp& warp, int lane, uint32_t offset) {
  const Kernel& kernel = warp.block.cluster.grid.kernel;
  std::vector<std::string> notes{
      fmt::format("in kernel '{}' at {}", kernel.image().name, kernel.describe(offset)),
      fmt::format("in block {}, thread {}, which is lane {} of warp {}", text(warp.block.index),
                  text(warp.thread(lane)), lane, warp.index)};
  for (const auto& [note, other] : fault.notes) {
    notes.push_back(other ? note + " at " + kernel.describe(*other) : note);
  }
  throw Error(Failure::check, fault.message, notes);
}

void limit_work_after_signal(const Step& step) {
  const std::optional<uint32_t> signal = step.block().signal;
  if (!signal) return;
  step.warp.cycles_since_signal += step.cycles;
  if (step.warp.cycles_since_signal <= most_cycles_after_signal) return;
  throw Fault{fmt::format("the warp has run for over {} cycles since the next kernel was started",
                          most_cycles_after_signal),
              {{"its block gave the signal", signal},
               {"that can hang a GPU that processes share: signal near the end, or not at all"}}};
}

void execute(Step& step, const Operation& operation) {
  Warp& warp = step.warp;
  const Dependencies& dependencies = operation.dependencies;
  for (const int scoreboard : LanesOf(dependencies.wait_mask)) {
    warp.scoreboard.wait(scoreboard, 0, warp.clock);
  }
  if (operation.highest_register >= warp.register_limit) {
    throw Fault{fmt::format("R{} is beyond the warp's {} registers", operation.highest_register,
                            warp.register_limit)};
  }
  if (!operation.guard.slot.is_fixed()) {
    warp.scoreboard.check_read(operation.guard.slot, step.lanes);
    step.guard_taint = step.taint_of(operation.guard);
    if (operation.steers) step.require_defined(step.guard_taint, "decides whether this executes");
  }
  step.lanes &= step.test(operation.guard);

  // A handler that branches or stalls overrides this.
  warp.paths.jump(step.offset + sass::instruction_bytes);
  if (step.lanes != 0) {
    warp.scoreboard.check(dependencies, step.lanes);
    operation.handler(step);
  }
  if (!step.finished) return;
  limit_work_after_signal(step);
  warp.scoreboard.issue(dependencies, step.lanes, step.offset, step.completes);
  const auto& observer = step.grid().settings.observer;
  if (observer && step.lanes != 0) observer(warp, operation, step.lanes);
}

// Runs a warp until its turn is over, or it has exited, or all its paths wait.
void take_turn(Warp& warp, int instructions) {
  Grid& grid = warp.block.cluster.grid;
  size_t waiting_paths = 0;
  bool has_looped = false;
  for (; instructions > 0 && waiting_paths < warp.paths.count(); --instructions) {
    Step step(warp, warp.paths.offset());
    const LaneMask path = step.lanes = warp.paths.lanes();
    warp.stalled_on = nullptr;
    try {
      execute(step, grid.kernel.operation(step.offset));
    } catch (const Fault& fault) {
      const int first = first_lane(step.lanes != 0 ? step.lanes : path);
      report(fault, warp, step.lane >= 0 ? step.lane : first, step.offset);
    }
    ++grid.executed;
    if (!step.finished) warp.paths.jump(step.offset);
    has_looped = warp.paths.live() != 0 && warp.paths.offset() <= step.offset;
    if (warp.stalled_on != nullptr) {
      ++waiting_paths;
      warp.paths.switch_path();
    }
  }
  if (warp.paths.live() == 0) warp.block.retire(warp);
  // A warp's paths share its uniform registers, and ptxas counts on no other path running in the
  // middle of straight code. Switching where a loop repeats is enough for a spin to end.
  if (instructions == 0 && has_looped && warp.stalled_on == nullptr) warp.paths.switch_path();
}

class Scheduler {
 public:
  explicit Scheduler(Grid& grid)
      : grid_(grid), random_(grid.settings.seed), total_(volume(grid.clusters)) {
    const uint64_t blocks =
        grid.settings.sm_count *
        blocks_per_sm(grid.kernel, volume(grid.launch.block), grid.launch.dynamic_shared_bytes);
    capacity_ = std::max<uint64_t>(blocks / volume(grid.launch.cluster), 1);
    // A stride that is coprime to the count visits every cluster once, with no list to shuffle.
    next_ = random_.below(total_);
    do {
      stride_ = random_.below(total_) + 1;
    } while (std::gcd(stride_, total_) != 1);
  }

  void run() {
    while (started_ < total_ || !resident_.empty()) {
      // Two at a time interleave their global accesses, and keep the host's caches warm.
      while (resident_.size() < 2 && admit()) {
      }
      const uint64_t events = grid_.events;
      const bool busy = run_round();
      resident_.remove_if([](const Cluster& cluster) { return cluster.live_warps == 0; });
      if (grid_.events != events) last_event_ = last_admission_ = grid_.executed;
      idle_rounds_ = busy || grid_.events != events || is_last_chance() ? 0 : idle_rounds_ + 1;
      watch_progress();
    }
  }

 private:
  bool admit() {
    if (started_ == total_ || resident_.size() == capacity_) return false;
    resident_.emplace_back(grid_, next_);
    next_ = (next_ + stride_) % total_;
    ++started_;
    return true;
  }

  // Many clusters that all compute for long use up the patience together. So before that counts as
  // an endless loop, the oldest runs alone for as long again.
  bool is_last_chance() const { return grid_.executed - last_event_ > grid_.settings.patience; }

  std::vector<Warp*> live_warps() {
    std::vector<Warp*> warps;
    for (Cluster& cluster : resident_) {
      for (Block& block : cluster.blocks) {
        for (Warp& warp : block.warps) {
          if (warp.paths.live() != 0) warps.push_back(&warp);
        }
      }
      if (is_last_chance()) break;
    }
    return warps;
  }

  // Gives each warp a turn. False if all of them ended it waiting.
  bool run_round() {
    std::vector<Warp*> warps = live_warps();
    bool busy = false;
    for (size_t left = warps.size(); left > 0; --left) {
      std::swap(warps[random_.below(left)], warps[left - 1]);
      Warp& warp = *warps[left - 1];
      take_turn(warp, shortest_turn + random_.below(longest_turn - shortest_turn));
      busy |= warp.stalled_on == nullptr;
    }
    return busy;
  }

  void watch_progress() {
    if (idle_rounds_ > idle_round_limit) give_up("deadlock: every warp waits for another");
    if (grid_.executed - last_admission_ > admission_interval) {
      last_admission_ = grid_.executed;
      for (size_t more = resident_.size(); more > 0 && admit(); --more) {
      }
    }
    if ((grid_.executed - last_event_) / 2 > grid_.settings.patience) {
      give_up(fmt::format(
          "deadlock or endless loop: {} instructions ran with no store, barrier or exit",
          grid_.settings.patience));
    }
  }

  [[noreturn]] void give_up(const std::string& message) {
    constexpr size_t most_notes = 12;
    const std::vector<Warp*> warps = live_warps();
    Fault fault{message};
    const Warp* previous = nullptr;
    for (const Warp* warp : warps) {
      if (&warp->block.cluster != &warps[0]->block.cluster) break;
      const bool like_previous = previous != nullptr && &previous->block == &warp->block &&
                                 previous->paths.offset() == warp->paths.offset();
      previous = warp;
      if (like_previous || fault.notes.size() == most_notes) continue;
      const std::string state =
          warp->stalled_on != nullptr ? fmt::format("waits for {}", warp->stalled_on) : "runs";
      fault.notes.push_back(
          {fmt::format("warp {} of block {} {}", warp->index, text(warp->block.index), state),
           warp->paths.offset()});
    }
    report(fault, *warps[0], first_lane(warps[0]->paths.lanes()), warps[0]->paths.offset());
  }

  Grid& grid_;
  Random random_;
  std::list<Cluster> resident_;
  uint64_t total_, capacity_, started_ = 0, next_, stride_;
  uint64_t last_event_ = 0, last_admission_ = 0;  // In executed instructions.
  int idle_rounds_ = 0;
};

}  // namespace

uint64_t run(Kernel& kernel, const Launch& launch, GlobalMemory& memory, const Settings& settings) {
  check_launch(kernel, launch);
  Grid grid(kernel, launch, memory, settings);
  Scheduler(grid).run();
  return grid.executed;
}

}  // namespace warpwright::emulator
