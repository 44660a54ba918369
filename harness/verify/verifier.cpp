#include "harness/verify/verifier.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "harness/device/activity.hpp"
#include "harness/settings.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace warpwright::harness {

std::string Finding::report(const std::string& flags) const {
  std::string text = fmt::format("FAILED {} on {}\n", candidate.name(), describe(problem));
  for (const std::string& line : split(trim(diagnosis), '\n')) text += "  " + line + "\n";
  return text + fmt::format("  to repeat: warpwright verify {}{} --variant {}{}{} {}\n",
                            problem.operation(), flags, candidate.variant,
                            candidate.knobs.empty() ? "" : " --knobs ", candidate.knobs,
                            as_flags(problem));
}

Problem posed_for(const Candidate& candidate, Problem problem) {
  problem.error_growth = candidate.error_growth;
  if (candidate.error_growth > 1) {
    problem.planted = planted_none;
    if (problem.data >= data_tiny) problem.data = data_bounded;
  }
  return problem;
}

void Verifier::check(const Problem& problem, const std::vector<Candidate>& candidates) {
  std::optional<Trial> trial;
  for (const Candidate& candidate : can_continue_ ? candidates : std::vector<Candidate>()) {
    const Problem posed = posed_for(candidate, problem);
    if (!trial || trial->problem().error_growth != posed.error_growth) {
      trial.emplace(rig_.device, *rig_.oracle, posed);
    }
    set_activity(candidate.name() + " with " + as_flags(posed));
    Score& score = scores_[candidate.variant];
    ++score.runs;
    for (const std::string& knob : split(candidate.knobs, ',')) ++score.knob_uses[knob];
    const std::string diagnosis = diagnose(*trial, candidate, score);
    if (diagnosis.empty()) continue;
    ++score.failures;
    on_failure_({posed, candidate, diagnosis});
    if (!can_continue_) return;
  }
}

std::string Verifier::diagnose(const Trial& trial, const Candidate& candidate, Score& score) {
  try {
    const Tally tally = trial.check(rig_.library.plan(trial.problem(), candidate));
    if (!tally.passed()) return trial.diagnose(tally);
    // Rounding to a narrow type uses the whole tolerance, and says nothing about the sum.
    const Problem& problem = trial.problem();
    const bool is_short = problem.operation() == "gemm" && problem["k"] <= 16;
    const bool shows_sum = trial.result().type == WW_TYPE_F32 && !is_short &&
                           problem.data != data_integers && problem.planted == planted_none;
    if (shows_sum) {
      score.worst = std::max(score.worst, tally.worst);
      score.relative_error = std::max(score.relative_error, tally.relative_error());
    }
    return "";
  } catch (const Error& error) {
    if (error.failure() == Failure::missing) throw;
    can_continue_ = rig_.device.is_healthy();
    return error.what();
  }
}

void Verifier::add_scores_of(const Verifier& other) {
  can_continue_ = can_continue_ && other.can_continue_;
  for (const auto& [variant, theirs] : other.scores_) {
    Score& score = scores_[variant];
    score.runs += theirs.runs;
    score.failures += theirs.failures;
    score.worst = std::max(score.worst, theirs.worst);
    score.relative_error = std::max(score.relative_error, theirs.relative_error);
    for (const auto& [knob, uses] : theirs.knob_uses) score.knob_uses[knob] += uses;
  }
}

std::vector<Candidate> Verifier::spread(std::vector<Candidate> candidates, size_t most) {
  if (candidates.size() <= most) return candidates;
  std::map<std::string, int64_t> uses = scores_[candidates[0].variant].knob_uses;
  std::vector<std::vector<int64_t*>> counters(candidates.size());
  for (size_t index = 0; index < candidates.size(); ++index) {
    for (const std::string& knob : split(candidates[index].knobs, ',')) {
      counters[index].push_back(&uses[knob]);
    }
  }
  const auto novelty = [](const std::vector<int64_t*>& counts) {
    double sum = 0;
    for (const int64_t* count : counts) sum += 1.0 / (1 + *count);
    return sum;
  };
  std::vector<Candidate> chosen;
  while (chosen.size() < most) {
    // Of equals, the last is predicted to be slowest, and so is the least likely to run elsewhere.
    const auto best = std::ranges::max_element(counters.rbegin(), counters.rend(), {}, novelty);
    const auto index = counters.rend() - best - 1;
    for (int64_t* count : *best) ++*count;
    chosen.push_back(candidates[index]);
    candidates.erase(candidates.begin() + index);
    counters.erase(counters.begin() + index);
  }
  return chosen;
}

}  // namespace warpwright::harness
