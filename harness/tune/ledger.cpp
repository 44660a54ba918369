#include "harness/tune/ledger.hpp"

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <utility>

#include "harness/device/status.hpp"

namespace warpwright::harness {
namespace {

// Events resolve no better than a nanosecond, and further digits would only clutter a diff.
double rounded(double us) { return std::max(std::round(us * 1000), 0.0) / 1000; }

}  // namespace

runtime::TuningFile read_tuning_if_present(const std::string& path) {
  if (path.empty() || !std::filesystem::exists(path)) return {};
  return reporting_status([&] { return runtime::read_tuning_file(path); });
}

Ledger::Ledger(const Library& library, std::string winners_path, std::string timings_path)
    : library_(library),
      winners_path_(std::move(winners_path)),
      timings_path_(std::move(timings_path)),
      gpu_{library.device_info().name, library.device_info().sm_count},
      earlier_(read_tuning_if_present(winners_path_)[gpu_]) {
  // A shape whose times are wanted but missing is not done.
  if (timings_path_.empty()) return;
  const auto timings = read_tuning_if_present(timings_path_)[gpu_].timings;
  std::erase_if(earlier_.winners,
                [&](const auto& entry) { return !timings.contains(entry.first); });
}

bool Ledger::has(const Problem& problem) const {
  const auto entry = earlier_.winners.find(to_text(problem));
  if (entry == earlier_.winners.end()) return false;
  const runtime::Winner& winner = entry->second;
  return std::ranges::any_of(library_.candidates(problem), [&](const Candidate& candidate) {
    return candidate.variant == winner.variant && candidate.hash == winner.hash &&
           candidate.knobs == winner.knobs;
  });
}

void Ledger::add(const Result& result) {
  if (!result.ours) return;
  const std::string key = to_text(result.problem);
  const auto& [best, timing] = *result.ours;
  unsaved_.winners[key] = {best.variant, best.hash, best.knobs, rounded(timing.median_us),
                           rounded(timing.spread * timing.median_us)};
  for (const Timed& timed : result.screened) {
    if (timed.candidate.is_peer()) continue;
    unsaved_.timings[key][timed.candidate.variant][timed.candidate.knobs] =
        rounded(timed.timing.median_us);
  }
}

void Ledger::save() {
  if (unsaved_.winners.empty()) return;
  const int64_t capability = library_.device_info().compute_capability;
  reporting_status([&] {
    if (!timings_path_.empty()) {
      runtime::update_tuning_file(
          timings_path_, {{gpu_, {.compute_capability = capability, .timings = unsaved_.timings}}});
    }
    runtime::update_tuning_file(
        winners_path_, {{gpu_, {.compute_capability = capability, .winners = unsaved_.winners}}});
  });
  unsaved_ = {};
}

}  // namespace warpwright::harness
