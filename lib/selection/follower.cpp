#include "lib/selection/follower.hpp"

#include "lib/operations/product.hpp"

namespace warpwright::runtime {

std::optional<Choice> Follower::follow(const Winner& winner, ww_choice why) const {
  const Variant* variant = variants.find(winner.variant);
  if (std::ranges::count(legal, variant, &Candidate::variant) == 0) return std::nullopt;
  const auto knobs = KnobFilter::if_valid(*variant, winner.knobs);
  const auto found = cheapest(legal, [&](const Candidate& candidate) {
    return candidate.variant == variant && knobs && knobs->admits(candidate.setting);
  });
  return found ? std::optional(Choice{*found, why, &winner}) : std::nullopt;
}

std::optional<Choice> Follower::tuned(const Winners& winners, const Problem& problem) const {
  if (auto conv = problem.as<ConvProblem>(); conv && conv->max_error_growth > 1) {
    conv->max_error_growth = 1;
    return tuned_under_any_bound(winners, to_text(*conv));
  }
  const auto entry = winners.find(to_text(problem));
  return entry != winners.end() ? follow(entry->second) : std::nullopt;
}

std::optional<Choice> Follower::tuned_under_any_bound(const Winners& winners,
                                                      const std::string& direct) const {
  const std::string prefix = direct + " max_error_growth=";
  std::optional<Choice> best;
  for (auto entry = winners.lower_bound(prefix);
       entry != winners.end() && entry->first.starts_with(prefix); ++entry) {
    if (best && best->winner->median_us <= entry->second.median_us) continue;
    if (const auto choice = follow(entry->second)) best = choice;
  }
  if (best || !winners.contains(direct)) return best;
  const auto predicted = cheapest(legal, is_usable_untuned);
  if (predicted && predicted->variant->error_growth() != 1) return std::nullopt;
  return follow(winners.at(direct));
}

}  // namespace warpwright::runtime
