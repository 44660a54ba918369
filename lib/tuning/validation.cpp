#include "lib/tuning/validation.hpp"

#include <set>

#include "lib/status.hpp"

namespace warpwright::runtime {

std::string drop_stale_winners(TuningFile& tuning, const VariantSet& variants,
                               std::string_view origin) {
  constexpr std::size_t most_named = 3;
  std::set<std::string> causes;
  std::size_t dropped = 0, total = 0;
  for (auto& [gpu, tuned] : tuning) {
    total += tuned.winners.size();
    dropped += std::erase_if(tuned.winners, [&](const auto& entry) {
      const Winner& winner = entry.second;
      const Variant* variant = variants.find(winner.variant);
      if (variant != nullptr && variant->hash == winner.hash) return false;
      causes.insert(winner.variant +
                    (variant != nullptr ? " has changed" : " is not in the library"));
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
