// Fits the cost model to the tuner's timings, and measures how well it then chooses.
#pragma once

#include "lib/selection/selector.hpp"

namespace warpwright::runtime {

using TimingsByProblem = std::map<std::string, Timings>;

// As much as a tuning file tells of its GPU; the rest is that of a similar one.
DeviceInfo tuned_device(const GpuKey& gpu, const GpuTuning& tuning);

// The cost terms come from `variants` and not from the file, so a family's formulas can be changed
// and fitted again with no GPU. Timings of candidates that are gone, or illegal, are passed over.
// Given `kept_weights`, it fits only the corrections.
CostModel calibrate(const VariantSet& variants, const DeviceInfo& device,
                    const TimingsByProblem& timings, const CostModel* kept_weights = nullptr);

// What choosing by the model loses on one problem, among the candidates that were timed.
struct Regret {
  std::string problem;
  std::string chosen, best;  // Each a variant and its knobs.
  double chosen_us = 0, best_us = 0;

  double loss() const { return chosen_us / best_us - 1; }
};

// `model` may be null, for the uncalibrated costs.
std::vector<Regret> measure_regret(const VariantSet& variants, const DeviceInfo& device,
                                   const TimingsByProblem& timings, const CostModel* model);

// Of the selector's model together with its tuned shapes, but for each problem's own entry.
std::vector<Regret> measure_regret(const Selector& selector, const DeviceInfo& device,
                                   const TimingsByProblem& timings);

// Of the model alone, judging each problem by a model that was fitted without it.
std::vector<Regret> cross_validate(const VariantSet& variants, const DeviceInfo& device,
                                   const TimingsByProblem& timings,
                                   const CostModel* kept_weights = nullptr);

double mean_loss(const std::vector<Regret>& regrets);

}  // namespace warpwright::runtime
