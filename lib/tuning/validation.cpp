#include "lib/tuning/validation.hpp"

#include <set>

#include "lib/selection/ranking.hpp"
#include "lib/status.hpp"

namespace warpwright::runtime {
namespace {

// Why the winner is void, or "".
std::string flaw_of(const Winner& winner, const VariantSet& variants, Knobs knobs) {
  const Variant* variant = variants.find(winner.variant);
  if (variant == nullptr) return winner.variant + " is not in the library";
  if (variant->hash != winner.hash) return winner.variant + " has changed";
  if (knobs == Knobs::trust) return "";
  try {
    const KnobFilter filter(*variant, winner.knobs);
  } catch (const StatusError&) {
    return concat(winner.variant, " has no setting '", winner.knobs, "'");
  }
  return "";
}

}  // namespace

std::string drop_stale_winners(TuningFile& tuning, const VariantSet& variants,
                               std::string_view origin, Knobs knobs) {
  constexpr std::size_t most_named = 3;
  std::set<std::string> causes;
  std::size_t dropped = 0, total = 0;
  for (auto& [gpu, tuned] : tuning) {
    total += tuned.winners.size();
    dropped += std::erase_if(tuned.winners, [&](const auto& entry) {
      std::string flaw = flaw_of(entry.second, variants, knobs);
      if (flaw.empty()) return false;
      causes.insert(std::move(flaw));
      return true;
    });
  }
  if (dropped == 0) return "";

  std::string notice = concat(origin, ": ignoring ", dropped, " of ", total, " tuned entries:");
  std::size_t named = 0;
  for (const std::string& cause : causes) {
    if (named++ < most_named) notice += concat(named > 1 ? ", " : " ", cause);
  }
  if (named > most_named) notice += concat(", and likewise ", named - most_named, " more");
  return notice + "; `warpwright tune` renews them";
}

}  // namespace warpwright::runtime
