// Chooses among the variants: the legal ones, then a tuned entry, then the cost model together with
// the nearest tuned shapes. A convolution that is a plain product has the products' variants among
// its own.
#pragma once

#include <map>

#include "lib/catalog/variant_set.hpp"
#include "lib/operations/gemm.hpp"
#include "lib/selection/ranking.hpp"
#include "lib/status.hpp"

namespace warpwright::runtime {

class Atlas;
struct Lineup;
struct Vote;

// ww_plan_options.
struct Constraints {
  std::string_view variant;
  std::string_view knobs;
  std::int64_t workspace_limit = unlimited_workspace;
  bool ignore_tuning = false;
  bool ignore_own_entry = false;  // Choose as if all other problems had been tuned, but not this.

  void limit_workspace(std::size_t bytes) {
    workspace_limit = static_cast<std::int64_t>(std::min<std::size_t>(bytes, unlimited_workspace));
  }
};

struct Choice {
  Candidate candidate;
  ww_choice why = WW_NOT_CHOSEN;
  const Winner* winner = nullptr;  // The tuned entry that decided it, in the selector's tuning.
  bool is_for_product = false;     // That entry is of the convolution's plain product.
};

// Safe to use from several threads.
class Selector {
 public:
  // Decodes the shortlists, looks up their weights, and gets the memory that choose() works in.
  Selector(std::shared_ptr<const VariantSet> variants, TuningFile tuning);
  ~Selector();

  const VariantSet& variants() const { return *variants_; }
  const TuningFile& tuning() const { return tuning_; }

  // Empty if nothing is legal. Throws StatusError for a variant or knob that does not exist.
  std::optional<Choice> choose(const Problem& problem, const DeviceInfo& device,
                               const Constraints& constraints) const;

  // What choose() makes of these legal candidates, at least one, where no tuned entry decides.
  Choice choose_among(std::span<const Candidate> candidates, const Problem& problem,
                      const DeviceInfo& device, const Constraints& constraints) const;
  // The tuned shapes that have a say in that, nearest first.
  std::vector<Vote> votes(const Problem& problem, const DeviceInfo& device,
                          const Constraints& constraints) const;

  // The tuned entry that choose() goes by, or null.
  const Winner* winner_for(const Problem& problem, const DeviceInfo& device) const {
    return choose(problem, device, {}).value_or(Choice{}).winner;
  }

  // The candidates that the model may choose, cheapest first; then those that need tuning; and
  // then, with its reason, each variant that has none.
  std::vector<Candidate> rank(const Problem& problem, const DeviceInfo& device,
                              const Constraints& constraints) const;

  // The calibration of this GPU, else of the most similar one with its compute capability.
  const CostModel* model_for(const DeviceInfo& device) const;

 private:
  struct Kind;
  struct Query;
  struct Scratch;
  // The operation, the inputs but for the shape, and the tuning.
  using KindKey =
      std::tuple<const Schema*, std::vector<std::int64_t>, const GpuTuning*, const CostModel*>;

  std::unique_ptr<Scratch> take_scratch() const;
  void put_back(std::unique_ptr<Scratch> scratch) const;
  // These three need the mutex.
  const double* weights_of(const Screen& screen, const CostModel* model) const;
  Lineup line_up(const Problem& problem, const DeviceInfo& device, const CostModel* model,
                 Scratch& scratch) const;
  std::string_view invariant_summation(GemmProblem problem, const DeviceInfo& device,
                                       Scratch& scratch) const;

  const Kind& kind_of(const Problem& problem, const DeviceInfo& device, Scratch& scratch) const;
  const Kind& kind_of(const Problem& problem, const DeviceInfo& device) const;
  const char* judge(const Variant& variant, const Kind& kind, const Problem& problem,
                    const DeviceInfo& device, const Constraints& constraints,
                    std::vector<Candidate>& legal) const;
  const Variant& named(const Constraints& constraints) const;
  std::optional<Choice> choose_freely(const Problem& problem, const DeviceInfo& device,
                                      const Constraints& constraints, Scratch& scratch) const;
  // Appends the problem's candidates to the scratch's. Returns what settle() does; if that is
  // nothing, the model has had its last word on their times.
  std::optional<Choice> ask(const Problem& problem, const DeviceInfo& device,
                            const Constraints& constraints, Scratch& scratch) const;
  // The choice that tuning makes without the cost model, if any.
  std::optional<Choice> settle(const Query& query) const;
  std::optional<Choice> tuned_nearby(const Query& query) const;

  std::shared_ptr<const VariantSet> variants_;
  TuningFile tuning_;
  std::map<const Winners*, std::unique_ptr<const Atlas>> atlases_;
  mutable std::mutex mutex_;  // Guards all below.
  mutable std::map<std::pair<const Screen*, const CostModel*>, std::vector<double>> weights_;
  mutable std::vector<std::unique_ptr<Scratch>> idle_scratch_;
  mutable std::map<KindKey, std::unique_ptr<const Kind>> kinds_;
};

// Why choose() found nothing, and what would work.
StatusError refusal(const Selector& selector, const Problem& problem, const DeviceInfo& device,
                    const Constraints& constraints);

// Empty if some variant was built for the device.
std::optional<StatusError> unsupported_device(const VariantSet& variants, const DeviceInfo& device);

}  // namespace warpwright::runtime
