// Chooses among the variants: the legal ones, then a tuned entry, then the cost model or the
// nearest tuned shape. A convolution that is a plain product has the products' variants among its
// own.
#pragma once

#include <map>

#include "lib/catalog/variant_set.hpp"
#include "lib/selection/shortlist.hpp"
#include "lib/status.hpp"

namespace warpwright::runtime {

// ww_plan_options.
struct Constraints {
  std::string_view variant;
  std::string_view knobs;
  std::int64_t workspace_limit = unlimited_workspace;
  bool ignore_tuning = false;

  void limit_workspace(std::size_t bytes) {
    workspace_limit = static_cast<std::int64_t>(std::min<std::size_t>(bytes, unlimited_workspace));
  }
};

struct Choice {
  Candidate candidate;
  ww_choice why = WW_NOT_CHOSEN;
  const Winner* winner = nullptr;  // The tuned entry that decided it, in the selector's tuning.
};

// Safe to use from several threads.
class Selector {
 public:
  Selector(std::shared_ptr<const VariantSet> variants, TuningFile tuning);

  const VariantSet& variants() const { return *variants_; }
  const TuningFile& tuning() const { return tuning_; }

  // Empty if nothing is legal. Throws StatusError for a variant or knob that does not exist.
  std::optional<Choice> choose(const Problem& problem, const DeviceInfo& device,
                               const Constraints& constraints) const;

  // The tuned entry that choose() goes by, or null.
  const Winner* winner_for(const Problem& problem, const DeviceInfo& device) const {
    return choose(problem, device, {}).value_or(Choice{}).winner;
  }

  // The legal candidates, cheapest first; then, with its reason, each variant that has none.
  std::vector<Candidate> rank(const Problem& problem, const DeviceInfo& device,
                              const Constraints& constraints) const;

  // The calibration of this GPU, else of the most similar one with its compute capability.
  const CostModel* model_for(const DeviceInfo& device) const;

 private:
  struct Neighbour {
    std::vector<double> place;
    const Winner* winner;
  };
  struct Kind {
    std::vector<const Variant*> variants;
    std::string_view summation;  // In batch-invariant mode, that of all its variants.
    bool lacks_a_cost = false;
    const CostModel* model = nullptr;
    const GpuTuning* tuning = nullptr;          // Of this very GPU.
    Lazy<std::vector<const Variant*>> untuned;  // Those that the model may choose.
    Lazy<Shortlist> shortlist;
    Lazy<std::vector<Neighbour>> neighbours;
    mutable std::atomic<int> selections = 0;
  };
  // The operation, the inputs but for the shape, and the tuning.
  using KindKey =
      std::tuple<const Schema*, std::vector<std::int64_t>, const GpuTuning*, const CostModel*>;

  const Kind& kind_of(const Problem& problem, const DeviceInfo& device) const;
  const char* judge(const Variant& variant, const Kind& kind, const Problem& problem,
                    const DeviceInfo& device, const Constraints& constraints,
                    std::vector<Candidate>& legal) const;
  const Variant& named(const Constraints& constraints) const;
  static std::optional<Choice> predict(const Kind& kind, const Inputs& inputs,
                                       std::int64_t workspace_limit);

  // One selection's question.
  struct Query {
    const Problem& problem;
    const DeviceInfo& device;
    const Kind& kind;
    std::int64_t workspace_limit;
  };
  // Each is empty unless there is such a winner, and it is legal.
  std::optional<Choice> follow(const Winner& winner, const Query& query, ww_choice why) const;
  std::optional<Choice> tuned(const Query& query) const;
  std::optional<Choice> tuned_under_any_bound(const Query& query, const Problem& direct) const;
  std::optional<Choice> tuned_nearby(const Query& query) const;
  std::vector<Neighbour> list_neighbours(const Query& query) const;

  std::shared_ptr<const VariantSet> variants_;
  TuningFile tuning_;
  mutable std::mutex mutex_;
  mutable std::map<KindKey, Kind> kinds_;
};

// Why choose() found nothing, and what would work.
StatusError refusal(const Selector& selector, const Problem& problem, const DeviceInfo& device,
                    const Constraints& constraints);

// Empty if some variant was built for the device.
std::optional<StatusError> unsupported_device(const VariantSet& variants, const DeviceInfo& device);

}  // namespace warpwright::runtime
