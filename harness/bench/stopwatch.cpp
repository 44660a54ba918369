#include "harness/bench/stopwatch.hpp"

#include <algorithm>
#include <cmath>

namespace warpwright::harness {
namespace {

constexpr double event_resolution_us = 0.001;

void launch_spacer(Device& device) { device.launch("spacer", 1, 0); }

}  // namespace

Owned<CUgraphExec> capture(const Device& device, CUstream stream,
                           const std::function<void()>& enqueue) {
  const runtime::Driver& driver = device.driver();
  CUgraph graph = nullptr;
  device.check(driver.stream_begin_capture(stream, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL),
               "begin a graph");
  try {
    enqueue();
  } catch (...) {
    if (driver.stream_end_capture(stream, &graph) == CUDA_SUCCESS) driver.graph_destroy(graph);
    throw;
  }
  device.check(driver.stream_end_capture(stream, &graph), "capture a graph");
  const Owned<CUgraph> owner(graph, driver.graph_destroy);
  CUgraphExec executable = nullptr;
  device.check(driver.graph_instantiate(&executable, graph, 0), "instantiate a graph");
  return {executable, driver.graph_exec_destroy};
}

Replay::Replay(Device& device, const Trial& trial, const Contender& contender, int calls,
               int copies, Pace pace)
    : calls(calls), pace(pace), workspace(device, contender.workspace_bytes) {
  if (contender.prepare) {
    Arguments args = trial.arguments();
    workspace.attach_to(args);
    contender.prepare(args, device.stream());
  }
  graph = capture(device, device.stream(), [&] {
    for (int call = 0; call < calls; ++call) {
      Arguments args = trial.arguments(call % copies);
      workspace.attach_to(args);
      if (pace == Pace::apart) launch_spacer(device);
      contender.launch(args, device.stream());
    }
  });
}

Replay::Replay(Device& device, int calls, const std::function<void()>& enqueue)
    : calls(calls), workspace(device, 0), graph(capture(device, device.stream(), enqueue)) {}

Timing summarize(std::vector<double> samples_us) {
  std::ranges::sort(samples_us);
  const auto quantile = [&](double share) {
    const double place = share * (samples_us.size() - 1);
    const auto below = static_cast<size_t>(place);
    const size_t above = std::min(below + 1, samples_us.size() - 1);
    return std::lerp(samples_us[below], samples_us[above], place - below);
  };
  const double median = quantile(0.5);
  return {median, median > 0 ? (quantile(0.75) - quantile(0.25)) / median : 0};
}

Stopwatch::Stopwatch(Device& device, Oracle& oracle, size_t cache_bytes)
    : device_(device),
      oracle_(oracle),
      sweep_bytes_(2 * cache_bytes),
      sweep_(device.memory().take(sweep_bytes_)) {
  device.set_bytes(*sweep_, poison, sweep_bytes_);
  launch_spacer(device);  // This loads the kernel, which a capture may not do.
}

const Replay& Stopwatch::spacers(int count) {
  const auto enqueue = [&] {
    for (int call = 0; call < count; ++call) launch_spacer(device_);
  };
  const auto [entry, is_new] = spacers_.try_emplace(count, device_, count, enqueue);
  // A graph's first launch uploads it, and that time must not be taken off the calls.
  if (is_new) replay(entry->second);
  return entry->second;
}

void Stopwatch::replay(const Replay& replay) {
  device_.check(device_.driver().graph_launch(replay.graph.get(), device_.stream()),
                "replay a graph");
}

std::vector<Timing> Stopwatch::race(const std::vector<const Replay*>& replays, int warm_up,
                                    int rounds) {
  std::vector<const Replay*> lanes = replays;
  std::map<int, size_t> lane_of_spacers;
  for (const Replay* each : replays) {
    if (each->pace == Pace::apart && lane_of_spacers.emplace(each->calls, lanes.size()).second) {
      lanes.push_back(&spacers(each->calls));
    }
  }
  // Nothing waits until all is queued, and the sweep keeps the device busy while the host launches
  // the next graph, so the events see no delay of the host's.
  const size_t count = lanes.size();
  for (size_t round = 0; round < static_cast<size_t>(warm_up) + rounds; ++round) {
    for (size_t turn = 0; turn < count; ++turn) {
      const size_t lane = (round + turn) % count;
      oracle_.sweep({*sweep_, sweep_bytes_});
      mark(2 * (round * count + lane));
      replay(*lanes[lane]);
      mark(2 * (round * count + lane) + 1);
    }
  }
  device_.synchronize();

  const auto time = [&](size_t lane, double less_us) {
    std::vector<double> samples;
    for (int round = warm_up; round < warm_up + rounds; ++round) {
      const double us = elapsed_us(2 * (round * count + lane)) / lanes[lane]->calls;
      samples.push_back(std::max(us - less_us, event_resolution_us));
    }
    return summarize(samples);
  };
  std::vector<Timing> timings;
  timings.reserve(replays.size());
  for (size_t lane = 0; lane < replays.size(); ++lane) {
    const bool is_apart = lanes[lane]->pace == Pace::apart;
    timings.push_back(
        time(lane, is_apart ? time(lane_of_spacers[lanes[lane]->calls], 0).median_us : 0));
  }
  return timings;
}

Contender Stopwatch::timing(Contender contender) {
  contender.launch = [this, launch = contender.launch](const Arguments& args, CUstream stream) {
    mark(0);
    launch(args, stream);
    mark(1);
  };
  return contender;
}

void Stopwatch::mark(size_t event) {
  const runtime::Driver& driver = device_.driver();
  while (events_.size() <= event) {
    CUevent made = nullptr;
    device_.check(driver.event_create(&made, CU_EVENT_DEFAULT), "create an event");
    events_.emplace_back(made, driver.event_destroy);
  }
  device_.check(driver.event_record(events_[event].get(), device_.stream()), "record an event");
}

double Stopwatch::elapsed_us(size_t start) {
  float milliseconds = 0;
  device_.check(device_.driver().event_elapsed_time(&milliseconds, events_[start].get(),
                                                    events_[start + 1].get()),
                "read the events");
  return 1000.0 * milliseconds;
}

}  // namespace warpwright::harness
