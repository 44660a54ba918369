#include "lib/tuning/validation.hpp"

#include <set>

#include "lib/operations/conv.hpp"
#include "lib/selection/neighbours.hpp"
#include "lib/status.hpp"

namespace warpwright::runtime {
namespace {

// Why the winner is void, or "".
std::string flaw_of(const Winner& winner, const VariantSet& variants, Knobs knobs) {
  const Variant* variant = variants.find(winner.variant);
  if (variant == nullptr) return winner.variant + " is not in the library";
  if (variant->hash != winner.hash) return winner.variant + " has changed";
  if (knobs == Knobs::trust || KnobFilter::if_valid(*variant, winner.knobs)) return "";
  return concat(winner.variant, " has no setting '", winner.knobs, "'");
}

// Release 0.1 let a transform win a problem that set no bound on error growth.
Problem problem_of(const std::string& text, const Variant& winner, const VariantSet& variants) {
  const Problem problem = parse_problem(text, variants.schemas());
  std::optional<ConvProblem> conv = problem.as<ConvProblem>();
  if (!conv) return problem;
  conv->max_error_growth = std::max(conv->max_error_growth, winner.error_growth().value_or(1));
  conv->direct_only = conv->max_error_growth == 1;
  return *conv;
}

// Of two entries for one problem, the one that is already in today's words stays.
Winners named_and_placed(const Winners& given, const VariantSet& variants,
                         std::set<std::string>& causes) {
  Winners winners;
  for (const auto& [text, winner] : given) {
    try {
      const Problem problem = problem_of(text, *variants.find(winner.variant), variants);
      const auto [entry, fresh] = winners.emplace(to_text(problem), winner);
      if (!fresh && entry->first == text) entry->second = winner;
      entry->second.place = place_of(problem);
    } catch (const StatusError& error) {
      causes.insert(error.what());
    }
  }
  return winners;
}

}  // namespace

std::string drop_stale_winners(TuningFile& tuning, const VariantSet& variants,
                               std::string_view origin, Knobs knobs) {
  constexpr std::size_t most_named = 3;
  std::set<std::string_view> operations;
  for (const Variant& variant : variants.variants()) operations.insert(variant.operation);
  // One file may serve several libraries. A product's variant may have won a convolution.
  const auto is_for_another_library = [&](const auto& entry) {
    const std::string_view text = entry.first;
    return !operations.contains(text.substr(0, text.find(' '))) &&
           variants.find(entry.second.variant) == nullptr;
  };
  std::set<std::string> causes;
  std::size_t kept = 0, total = 0;
  for (auto& [gpu, tuned] : tuning) {
    std::erase_if(tuned.winners, is_for_another_library);
    total += tuned.winners.size();
    std::erase_if(tuned.winners, [&](const auto& entry) {
      std::string flaw = flaw_of(entry.second, variants, knobs);
      if (flaw.empty()) return false;
      causes.insert(std::move(flaw));
      return true;
    });
    if (knobs == Knobs::check) tuned.winners = named_and_placed(tuned.winners, variants, causes);
    kept += tuned.winners.size();
  }
  if (causes.empty()) return "";

  std::string notice =
      concat(origin, ": ignoring ", total - kept, " of ", total, " tuned entries:");
  std::size_t named = 0;
  for (const std::string& cause : causes) {
    if (named++ < most_named) notice += concat(named > 1 ? ", " : " ", cause);
  }
  if (named > most_named) notice += concat(", and likewise ", named - most_named, " more");
  return notice + "; `warpwright tune` renews them";
}

}  // namespace warpwright::runtime
