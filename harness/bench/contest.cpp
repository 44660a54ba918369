#include "harness/bench/contest.hpp"

#include <algorithm>
#include <cmath>
#include <list>
#include <map>

#include "harness/clock.hpp"
#include "harness/device/activity.hpp"
#include "harness/settings.hpp"
#include "support/error.hpp"

namespace warpwright::harness {
namespace {

// A call this long is timed well enough alone; shorter ones are timed in runs.
constexpr double long_call_us = 1000;
// A candidate whose first call takes longer than this never runs again, and that call is its time.
// Some of the peer's engines take seconds.
constexpr double time_limit_us = 100000;
// A replay has fewer calls than the problem's floor would give it, if they would take longer.
constexpr double longest_replay_us = 20000;
constexpr double screening_replay_us = 120;
constexpr double final_replay_us = 500;
constexpr double final_race_us = 15000;  // For each contender.
// Screening on a power-limited GPU is off by up to this share.
constexpr double screening_doubt = 0.08;
constexpr size_t most_finalists = 4;
// The peer may round partial sums to D's type, so it is held only to computing the same product.
constexpr double peer_error_limit = 0.02;

int count_for(double total, double each, int least, int most) {
  return static_cast<int>(std::clamp<double>(std::ceil(total / each), least, most));
}

// How many copies of the operands there are, and how many calls make a replay.
struct Rotation {
  int copies = 1;
  int screening_calls = 1;
  int final_calls = 1;
};

Rotation rotation_for(const Problem& problem, double floor_us, size_t cache_bytes) {
  if (cache_bytes == 0 || floor_us > long_call_us) return {};
  const double call_us = floor_us + 2;
  const int copies = count_for(2.5 * cache_bytes, least_bytes(problem) + 1, 2, 1024);
  return {copies, count_for(screening_replay_us, call_us, 2, 12),
          count_for(final_replay_us, call_us, copies, 1024)};
}

// A declared reference is a plain loop, which would take seconds on a large problem.
Problem sampled(Problem problem, const Device& device) {
  const double most_operations = device.is_emulator() ? 1e6 : 1e10;
  problem.sample = static_cast<int64_t>(std::max(problem.operations() / most_operations, 1.0));
  return problem;
}

struct Entry {
  Contender contender;
  double us;
};

// One of the times that a row reports.
struct Lane {
  std::optional<Entry> entry;
  Pace pace = Pace::apart;
  std::optional<Timed>* place = nullptr;
};

}  // namespace

std::vector<Candidate> screening_order(const std::vector<Candidate>& by_prediction, double prune) {
  std::map<std::string, int> seen;
  std::multimap<int, Candidate> by_rank;
  for (const Candidate& candidate : by_prediction) {
    if (candidate.predicted_us > prune * by_prediction[0].predicted_us) continue;
    by_rank.emplace(seen[candidate.variant]++, candidate);
  }
  std::vector<Candidate> ordered;
  for (const auto& [rank, candidate] : by_rank) ordered.push_back(candidate);
  return ordered;
}

// The contest on one problem.
class Contest::Heat {
 public:
  Heat(Contest& contest, Result& result)
      : rig_(contest.rig_),
        stopwatch_(contest.stopwatch_),
        result_(result),
        rotation_(rotation_for(result.problem, result.floor_us, contest.cache_bytes_)),
        trial_(rig_.device, *rig_.oracle, sampled(result.problem, rig_.device),
               {rotation_.copies, false}) {}

  // Nothing if it computes the wrong result.
  std::optional<Entry> screen(const Contender& contender, bool is_ours) {
    const auto known = screened_.find(contender.candidate.name());
    if (known != screened_.end()) return known->second;
    std::optional<Entry>& entry = screened_[contender.candidate.name()];
    if (!passes(contender, is_ours)) return entry;
    Timing timing = {stopwatch_.last_launch_us()};
    // That launch includes the host's time, which for the peer can be milliseconds.
    const double doubtful_us = is_ours ? long_call_us : 5 * long_call_us + 2 * best_peer_us_;
    if (timing.median_us < std::min(doubtful_us, time_limit_us)) {
      const Replay replay = record({contender, timing.median_us}, rotation_.screening_calls);
      const bool is_long = result_.floor_us > long_call_us / 2 || rig_.device.is_emulator();
      timing = stopwatch_.race({&replay}, is_long ? 0 : 1, is_long ? 1 : 2)[0];
    }
    if (!is_ours) best_peer_us_ = std::min(best_peer_us_, timing.median_us);
    result_.screened.push_back({contender.candidate, timing});
    return entry = Entry{contender, timing.median_us};
  }

  std::optional<Entry> fastest(std::vector<Entry> entries) {
    if (entries.empty()) return std::nullopt;
    std::ranges::stable_sort(entries, {}, &Entry::us);
    const double limit = entries[0].us * (1 + screening_doubt);
    std::erase_if(entries, [&](const Entry& entry) { return entry.us > limit; });
    entries.resize(std::min(entries.size(), most_finalists));
    if (entries.size() == 1 || limit > time_limit_us) return entries[0];
    std::vector<Lane> lanes;
    lanes.reserve(entries.size());
    for (const Entry& entry : entries) lanes.push_back({entry});
    const std::vector<Timing> timings = race(lanes, std::min(rotation_.final_calls, 64), 3, 5);
    return entries[std::ranges::min_element(timings, {}, &Timing::median_us) - timings.begin()];
  }

  // Times each entry that exists, and stores that in its place. Equal lanes are timed once.
  void final(std::vector<Lane> lanes) {
    std::erase_if(lanes, [](const Lane& lane) { return !lane.entry; });
    const auto key_of = [&](const Lane& lane) {
      // A single call has no neighbour to be chained to.
      const bool is_single = calls_for(*lane.entry, rotation_.final_calls) == 1;
      return std::pair(lane.entry->contender.candidate.name(), is_single ? Pace::apart : lane.pace);
    };
    std::vector<Lane> runners;
    std::map<std::pair<std::string, Pace>, size_t> positions;
    for (const Lane& lane : lanes) {
      if (lane.entry->us < time_limit_us &&
          positions.emplace(key_of(lane), runners.size()).second) {
        runners.push_back(lane);
      }
    }
    const std::vector<Timing> timings = race(runners, rotation_.final_calls, 5, 15);
    for (const Lane& lane : lanes) {
      const auto position = positions.find(key_of(lane));
      *lane.place = {lane.entry->contender.candidate, position == positions.end()
                                                          ? Timing{lane.entry->us}
                                                          : timings[position->second]};
    }
  }

  void compare_accuracy(const Contender& ours, const Contender& peer) {
    for (const int32_t data : {data_normal, data_positive, data_wide}) {
      Problem problem = result_.problem;
      problem.data = data;
      std::optional<Trial> other;
      if (data != result_.problem.data) {
        other.emplace(rig_.device, *rig_.oracle, problem, Placement{1, false});
      }
      const Trial& trial = other ? *other : trial_;
      result_.accuracies.push_back(
          {data, trial.check(ours).relative_error(), trial.check(peer).relative_error()});
    }
  }

 private:
  bool passes(const Contender& contender, bool is_ours) {
    set_activity(contender.candidate.name() + " with " + as_flags(result_.problem));
    std::string diagnosis;
    try {
      const Trial& trial = trial_for(contender);
      // This makes the peer load its kernels, and throws if they cannot be captured.
      if (!is_ours) record({contender, 1}, 1);
      const Tally tally = trial.check(stopwatch_.timing(contender));
      if (is_ours ? tally.passed() : tally.relative_error() < peer_error_limit) return true;
      diagnosis = trial.diagnose(tally);
    } catch (const Error& error) {
      if (error.failure() == Failure::missing) throw;
      if (!rig_.device.is_healthy()) {
        throw Error(Failure::check, contender.candidate.name() + " faulted on " +
                                        describe(result_.problem) + "\n" + error.what());
      }
      if (!is_ours) return false;  // Its heuristic sometimes offers what it then refuses.
      diagnosis = error.what();
    }
    result_.failures.push_back({result_.problem, contender.candidate, diagnosis});
    return false;
  }

  const Trial& trial_for(const Contender& contender) {
    if (!contender.restated) return trial_;
    const Problem& problem = *contender.restated;
    return restated_trials_
        .try_emplace(describe(problem), rig_.device, *rig_.oracle, sampled(problem, rig_.device),
                     Placement{rotation_.copies, false})
        .first->second;
  }

  static int calls_for(const Entry& entry, int wanted) {
    return count_for(longest_replay_us, entry.us, 1, wanted);
  }

  Replay record(const Entry& entry, int calls, Pace pace = Pace::apart) {
    return {rig_.device,      trial_for(entry.contender),
            entry.contender,  calls_for(entry, calls),
            rotation_.copies, pace};
  }

  std::vector<Timing> race(const std::vector<Lane>& lanes, int calls, int least_rounds,
                           int most_rounds) {
    std::list<Replay> replays;
    std::vector<const Replay*> pointers;
    double shortest_us = infinity, longest_us = 0;
    for (const Lane& lane : lanes) {
      pointers.push_back(&replays.emplace_back(record(*lane.entry, calls, lane.pace)));
      shortest_us = std::min(shortest_us, replays.back().calls * lane.entry->us);
      longest_us = std::max(longest_us, replays.back().calls * lane.entry->us);
    }
    if (rig_.device.is_emulator() || lanes.empty()) return stopwatch_.race(pointers, 0, 1);
    return stopwatch_.race(pointers, shortest_us > 5 * long_call_us ? 0 : 1,
                           count_for(final_race_us, longest_us, least_rounds, most_rounds) | 1);
  }

  Rig& rig_;
  Stopwatch& stopwatch_;
  Result& result_;
  Rotation rotation_;
  Trial trial_;
  std::map<std::string, Trial> restated_trials_;
  std::map<std::string, std::optional<Entry>> screened_;
  double best_peer_us_ = infinity;
};

Contest::Contest(Rig& rig, Peer* peer)
    : rig_(rig),
      peer_(peer),
      ceilings_(ceilings_of(rig.device)),
      cache_bytes_(rig.device.is_emulator() ? 0 : rig.library.device_info().l2_bytes),
      stopwatch_(rig.device, *rig.oracle, cache_bytes_) {}

Result Contest::run(const Problem& problem, const std::optional<Search>& search) {
  const Library& library = rig_.library;
  // Where every legal variant needs tuning first, the model's favourite stands in for a choice.
  const auto choose = [&](bool uses_tuning) {
    try {
      return library.choose(problem, uses_tuning);
    } catch (const Error&) {
      const std::vector<Candidate> legal = library.candidates(problem);
      if ((uses_tuning && !search) || legal.empty()) throw;
      return library.plan(problem, legal[0]);
    }
  };
  const Contender tuned_choice = choose(true), untuned_choice = choose(false);
  Result result = {problem, ceilings_.floor_us(problem)};
  Heat heat(*this, result);
  const Clock clock;

  const std::optional<Entry> untuned = heat.screen(untuned_choice, true);
  std::optional<Entry> ours = heat.screen(tuned_choice, true);
  if (search) {
    const std::vector<Candidate> legal = library.candidates(problem);
    std::vector<Entry> entries;
    result.unscreened = legal.size();
    for (const Candidate& candidate : screening_order(legal, search->prune)) {
      if (!entries.empty() && clock.seconds() > search->seconds) break;
      --result.unscreened;
      if (auto entry = heat.screen(library.plan(problem, candidate), true))
        entries.push_back(*entry);
    }
    result.screening_seconds = clock.seconds();
    const auto is_ours = [&](const Entry& entry) {
      return entry.contender.candidate.name() == ours->contender.candidate.name();
    };
    if (ours && std::ranges::none_of(entries, is_ours)) entries.push_back(*ours);
    ours = heat.fastest(entries);
  }

  std::vector<Entry> rivals;
  for (const Contender& contender : peer_ ? peer_->contenders(problem) : std::vector<Contender>()) {
    if (auto entry = heat.screen(contender, false)) rivals.push_back(*entry);
  }
  const std::optional<Entry> peer = heat.fastest(rivals);
  const std::optional<Entry> peer_default = peer ? std::optional(rivals[0]) : std::nullopt;

  heat.final({{ours, Pace::apart, &result.ours},
              {peer, Pace::apart, &result.peer},
              {untuned, Pace::apart, &result.untuned},
              {peer_default, Pace::apart, &result.peer_default},
              {ours, Pace::chained, &result.ours_chained},
              {peer, Pace::chained, &result.peer_chained}});
  if (ours && peer && !peer->contender.restated &&
      problem.get("type_compute") == WW_TYPE_F32_SPLIT) {
    heat.compare_accuracy(ours->contender, peer->contender);
  }
  return result;
}

}  // namespace warpwright::harness
