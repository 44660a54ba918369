// Judging one variant at a time: which of its settings are legal, and what each should cost.
#pragma once

#include <limits>
#include <tuple>

#include "lib/catalog/variant.hpp"

namespace warpwright::runtime {

inline constexpr std::int64_t unlimited_workspace = std::numeric_limits<std::int64_t>::max();

// Of a variant without a cost formula.
inline constexpr double unknown_cost = std::numeric_limits<double>::infinity();

struct Candidate {
  const Variant* variant = nullptr;
  std::size_t setting = 0;
  std::int64_t workspace_bytes = 0;
  double predicted_ns = 0;
  const char* reason = nullptr;   // Why it is illegal.
  bool is_only_if_tuned = false;  // It needs `tune` to have verified it on this GPU.
};

// Of equal costs, the earlier variant and setting go first.
inline auto standing(const Candidate& candidate, double cost) {
  return std::tuple(cost, candidate.variant->order(), candidate.setting);
}

// Null if it admits none.
template <typename Admit>
const Candidate* cheapest(std::span<const Candidate> candidates, Admit admit) {
  const Candidate* best = nullptr;
  for (const Candidate& each : candidates) {
    if (best != nullptr && each.predicted_ns > best->predicted_ns) continue;
    if (admit(each) &&
        (!best || standing(each, each.predicted_ns) < standing(*best, best->predicted_ns))) {
      best = &each;
    }
  }
  return best;
}

inline bool is_usable_untuned(const Candidate& candidate) { return !candidate.is_only_if_tuned; }

// Some knobs' values, from text such as "split=4,order=1".
class KnobFilter {
 public:
  KnobFilter() = default;
  // Throws StatusError if the variant has no such knob or value.
  KnobFilter(const Variant& variant, std::string_view text);
  static std::optional<KnobFilter> if_valid(const Variant& variant, std::string_view text);

  bool admits(std::size_t setting) const;

 private:
  struct Fixed {
    std::span<const std::int64_t> values;
    std::int64_t period;  // For how many settings in a row the knob keeps a value.
    std::int64_t value;
  };

  std::vector<Fixed> fixed_;
};

// What the variant's expressions see of the problem: for a product's variant on a convolution,
// that convolution as a product. Empty if the variant is for another operation.
std::optional<Inputs> inputs_for(const Variant& variant, const Problem& problem,
                                 const DeviceInfo& device);

// A weight for each of the variant's cost terms. `model` may be null.
std::vector<double> term_weights(const Variant& variant, const CostModel* model);
// The same, from the terms' names, so that the variant need not be compiled.
std::vector<double> term_weights(const Variant& variant, std::span<const std::string_view> terms,
                                 const CostModel* model);

// Appends the variant's legal settings, in order. Returns null, or why it has none.
const char* add_candidates(const Variant& variant, Inputs inputs, const KnobFilter& filter,
                           std::int64_t workspace_limit, const CostModel* model,
                           std::vector<Candidate>& candidates);

struct CostTerm {
  std::string_view name;
  double nanoseconds;  // Unweighted.
};
using CostTerms = std::vector<CostTerm>;

CostTerms cost_terms(const Candidate& candidate, Inputs inputs);

}  // namespace warpwright::runtime
