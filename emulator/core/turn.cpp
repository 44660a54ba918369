#include "emulator/core/turn.hpp"

#include <fmt/core.h>

#include "emulator/core/kernel.hpp"
#include "emulator/reports/reporter.hpp"

namespace warpwright::emulator {
namespace {

// About 35 µs. An H100 that switched processes hung when 100 µs of work followed the signal.
constexpr uint32_t most_cycles_after_signal = 65'536;

void limit_work_after_signal(Step& step) {
  const std::optional<uint32_t> signal = step.block().signal;
  if (!signal) return;
  step.warp.cycles_since_signal += step.cycles;
  if (step.warp.cycles_since_signal <= most_cycles_after_signal) return;
  step.warp.cycles_since_signal = 0;
  step.report(
      Fault{Kind::early_signal,
            fmt::format("the warp has run for over {} cycles since the next kernel was started",
                        most_cycles_after_signal),
            {{"its block gave the signal", signal},
             {"that can hang a GPU that processes share: signal near the end, or not at all"}}});
}

void execute(Step& step, const Operation& operation, Phase phase) {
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
    step.check([&] { warp.scoreboard.check_read(operation.guard.slot, step.lanes); });
    step.guard_taint = step.taint_of(operation.guard);
    if (operation.steers) step.require_defined(step.guard_taint, "decides whether this executes");
  }
  step.lanes &= step.test(operation.guard);

  warp.parked = operation.reaches_others && step.lanes != 0 && phase == Phase::apart;
  if (warp.parked) return;

  // A handler that branches or stalls overrides this.
  warp.paths.jump(step.offset + sass::instruction_bytes);
  if (step.lanes != 0) {
    step.check([&] { warp.scoreboard.check(dependencies, step.lanes); });
    operation.handler(step);
  }
  if (!step.finished) return;
  limit_work_after_signal(step);
  warp.scoreboard.issue(dependencies, step.lanes, step.offset, step.completes);
  const auto& observer = step.grid().settings.observer;
  if (observer && step.lanes != 0) observer(warp, operation, step.lanes);
}

void execute_and_count(Step& step, const Operation& operation, Phase phase) {
  const LaneMask path = step.lanes;
  const size_t paths = step.warp.paths.count();
  execute(step, operation, phase);
  if (step.warp.parked || !step.finished) return;
  Counts& counts = *step.counts();
  counts.add(Counts::instructions, 1);
  counts.add(Counts::lanes, std::popcount(path));
  if (step.warp.paths.count() > paths) counts.add(Counts::divergent_branches, 1);
}

}  // namespace

void take_turn(Warp& warp, Phase phase) {
  Cluster& cluster = warp.block.cluster;
  size_t waiting_paths = 0;
  bool has_looped = false;
  while (warp.turn_left > 0 && waiting_paths < warp.paths.count()) {
    Step step(warp, warp.paths.offset());
    const LaneMask path = step.lanes = warp.paths.lanes();
    warp.stalled_on = nullptr;
    try {
      const Operation& operation = cluster.grid.kernel.operation(step.offset);
      if (cluster.grid.counts == nullptr) {
        execute(step, operation, phase);
      } else {
        execute_and_count(step, operation, phase);
      }
    } catch (const Fault& fault) {
      const int first = first_lane(step.lanes != 0 ? step.lanes : path);
      cluster.grid.reporter.stop(fault, warp, step.lane >= 0 ? step.lane : first, step.offset);
    }
    if (warp.parked) return;
    ++cluster.executed;
    --warp.turn_left;
    if (!step.finished) warp.paths.jump(step.offset);
    has_looped = warp.paths.live() != 0 && warp.paths.offset() <= step.offset;
    if (warp.stalled_on != nullptr) {
      ++waiting_paths;
      warp.paths.switch_path();
    }
    if (phase == Phase::in_order) break;
  }
  if (warp.paths.live() == 0) warp.block.retire(warp);
  // A warp's paths share its uniform registers, and ptxas counts on no other path running in the
  // middle of straight code. Switching where a loop repeats is enough for a spin to end.
  if (warp.turn_left == 0 && has_looped && warp.stalled_on == nullptr) warp.paths.switch_path();
}

}  // namespace warpwright::emulator
