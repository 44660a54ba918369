#include "lib/selection/selector.hpp"

#include "lib/operations/product.hpp"
#include "lib/status.hpp"

namespace warpwright::runtime {
namespace {

// Compiling a shortlist costs about as much as judging every variant this many times, so a program
// with a few shapes never pays for one.
constexpr int selections_before_shortlist = 8;

// The products' variants are the more finely tuned, so a convolution's own takes their place only
// if it is predicted to need less than this share of their time.
constexpr double share_that_beats_a_product = 0.7;

std::optional<Choice> because(const std::optional<Candidate>& candidate, ww_choice why) {
  return candidate ? std::optional(Choice{*candidate, why}) : std::nullopt;
}

std::optional<Candidate> cheapest(const std::vector<Candidate>& candidates) {
  if (candidates.empty()) return std::nullopt;
  return *std::ranges::min_element(candidates, {}, &Candidate::predicted_ns);
}

std::optional<Candidate> cheapest_of(std::span<const Variant* const> variants, const Inputs& inputs,
                                     std::int64_t workspace_limit, const CostModel* model) {
  std::vector<Candidate> legal;
  for (const Variant* variant : variants) {
    add_candidates(*variant, inputs, {}, workspace_limit, model, legal);
  }
  return cheapest(legal);
}

// Decided at a fixed shape and without calibration, so that neither m nor tuning can change it.
std::string_view invariant_summation(std::span<const Variant* const> variants, GemmProblem problem,
                                     const DeviceInfo& device) {
  problem.m = 256;
  problem.n = problem.k = problem.lda = problem.ldb = problem.ldc = problem.ldd = 4096;
  problem.batch = 1;
  problem.stride_a = problem.stride_b = problem.stride_c = problem.stride_d = 0;
  problem.align_a = problem.align_b = problem.align_c = problem.align_d = problem.align_bias =
      max_alignment;
  const auto best =
      cheapest_of(variants, make_inputs(problem, device), unlimited_workspace, nullptr);
  if (best) return best->variant->summation;
  return variants.empty() ? std::string_view() : variants[0]->summation;
}

// A calibration on a few shapes has weights for a few variants. Left at 1, the others' would be far
// worse than those that the GPU borrows when it has none at all.
void borrow_missing_weights(TuningFile& tuning) {
  for (auto& [gpu, own] : tuning) {
    if (own.model.empty()) continue;
    std::multimap<std::int64_t, const CostModel*> by_distance;
    for (const auto& [other_gpu, other] : tuning) {
      if (&other == &own || other.compute_capability != own.compute_capability) continue;
      by_distance.emplace(std::abs(other_gpu.sm_count - gpu.sm_count), &other.model);
    }
    for (const auto& [distance, model] : by_distance) {
      own.model.families.insert(model->families.begin(), model->families.end());
      own.model.variants.insert(model->variants.begin(), model->variants.end());
    }
  }
}

}  // namespace

Selector::Selector(std::shared_ptr<const VariantSet> variants, TuningFile tuning)
    : variants_(std::move(variants)), tuning_(std::move(tuning)) {
  borrow_missing_weights(tuning_);
}

const CostModel* Selector::model_for(const DeviceInfo& device) const {
  const CostModel* nearest = nullptr;
  std::pair<bool, std::int64_t> least_distance;
  for (const auto& [gpu, tuning] : tuning_) {
    if (tuning.model.empty() || tuning.compute_capability != device.compute_capability) continue;
    const std::pair distance(gpu.name != device.name, std::abs(gpu.sm_count - device.sm_count));
    if (nearest == nullptr || distance < least_distance) {
      nearest = &tuning.model;
      least_distance = distance;
    }
  }
  return nearest;
}

const Selector::Kind& Selector::kind_of(const Problem& problem, const DeviceInfo& device) const {
  Inputs inputs = make_inputs(problem, device);
  std::fill_n(inputs.begin(), schema_of(problem).first_kind, 0);
  const KindKey key(problem.index(), inputs, model_for(device));

  const std::lock_guard lock(mutex_);
  if (const auto found = kinds_.find(key); found != kinds_.end()) return found->second;
  std::vector<const Variant*> variants = variants_->screen(problem, device);
  std::string_view summation;
  if (const auto* product = std::get_if<GemmProblem>(&problem);
      product && product->batch_invariant) {
    summation = invariant_summation(variants, *product, device);
    std::erase_if(variants,
                  [&](const Variant* variant) { return variant->summation != summation; });
  }
  Kind& kind = kinds_[key];
  kind.variants = std::move(variants);
  kind.summation = summation;
  return kind;
}

const char* Selector::judge(const Variant& variant, const Kind& kind, const Problem& problem,
                            const DeviceInfo& device, const Constraints& constraints,
                            const CostModel* model, std::vector<Candidate>& legal) const {
  const KnobFilter filter(variant, constraints.knobs);
  const std::optional<Inputs> inputs = inputs_for(variant, problem, device);
  if (!inputs) return "it is for another operation";
  if (!variants_->runs_on(variant, device.compute_capability)) {
    return "it was not built for this GPU";
  }
  const std::size_t count_before = legal.size();
  const char* reason =
      add_candidates(variant, *inputs, filter, constraints.workspace_limit, model, legal);
  if (reason != nullptr || kind.summation.empty() || variant.summation == kind.summation) {
    return reason;
  }
  legal.resize(count_before);
  return "in batch-invariant mode, it would add up k in another order than the other variants";
}

const Variant& Selector::named(const Constraints& constraints) const {
  if (constraints.variant.empty()) {
    fail(WW_ERROR_INVALID_ARGUMENT, "knobs is '", constraints.knobs,
         "', but knobs belong to a variant; name one too");
  }
  const Variant* variant = variants_->find(constraints.variant);
  if (variant == nullptr) {
    fail(WW_ERROR_INVALID_ARGUMENT, "variant is '", constraints.variant,
         "', but no catalog has it; `warpwright info --variants` lists them");
  }
  return *variant;
}

std::optional<Candidate> Selector::tuned(const Problem& problem, const DeviceInfo& device,
                                         const Kind& kind, std::int64_t workspace_limit) const {
  const auto gpu = tuning_.find({device.name, device.sm_count});
  if (gpu == tuning_.end()) return std::nullopt;
  const auto entry = gpu->second.winners.find(to_text(problem));
  if (entry == gpu->second.winners.end()) return std::nullopt;
  // Stale entries were dropped on loading. Legality is never taken on trust.
  const Constraints winner{entry->second.variant, entry->second.knobs, workspace_limit};
  std::vector<Candidate> legal;
  try {
    judge(named(winner), kind, problem, device, winner, model_for(device), legal);
  } catch (const StatusError&) {
    return std::nullopt;
  }
  return cheapest(legal);
}

std::optional<Choice> Selector::predict(const Kind& kind, const Inputs& inputs,
                                        const CostModel* model, std::int64_t workspace_limit) {
  if (kind.selections < selections_before_shortlist) {
    ++kind.selections;
    return because(cheapest_of(kind.variants, inputs, workspace_limit, model), WW_CHOSEN_BY_MODEL);
  }
  const Shortlist& shortlist =
      kind.shortlist.get([&] { return Shortlist(kind.variants, inputs, model); });
  return because(shortlist.best(inputs, workspace_limit), WW_CHOSEN_BY_MODEL);
}

std::optional<Choice> Selector::choose(const Problem& problem, const DeviceInfo& device,
                                       const Constraints& constraints) const {
  const Kind& kind = kind_of(problem, device);
  const CostModel* model = model_for(device);
  const std::int64_t limit = constraints.workspace_limit;

  if (!constraints.variant.empty() || !constraints.knobs.empty()) {
    std::vector<Candidate> legal;
    judge(named(constraints), kind, problem, device, constraints, model, legal);
    return because(cheapest(legal), WW_CHOSEN_BY_CALLER);
  }
  if (!constraints.ignore_tuning) {
    if (const auto winner = tuned(problem, device, kind, limit)) {
      return because(winner, WW_CHOSEN_BY_TUNING);
    }
  }
  const std::optional<Choice> own = predict(kind, make_inputs(problem, device), model, limit);
  const std::optional<PlainProduct> product = as_plain_product(problem);
  const std::optional<Choice> plain =
      product ? choose(product->problem, device, constraints) : std::nullopt;
  const bool own_wins =
      !plain || (own && own->candidate.predicted_ns <
                            share_that_beats_a_product * plain->candidate.predicted_ns);
  return own_wins ? own : plain;
}

std::vector<Candidate> Selector::rank(const Problem& problem, const DeviceInfo& device,
                                      const Constraints& constraints) const {
  const Kind& kind = kind_of(problem, device);
  const CostModel* model = model_for(device);
  std::vector<Candidate> legal, illegal;
  const auto add = [&](const Variant& variant) {
    const char* reason = judge(variant, kind, problem, device, constraints, model, legal);
    if (reason != nullptr) illegal.push_back({.variant = &variant, .reason = reason});
  };
  if (constraints.variant.empty() && constraints.knobs.empty()) {
    for (const Variant& variant : variants_->variants()) {
      if (inputs_for(variant, problem, device)) add(variant);
    }
  } else {
    add(named(constraints));
  }
  std::ranges::stable_sort(legal, {}, &Candidate::predicted_ns);
  legal.insert(legal.end(), illegal.begin(), illegal.end());
  return legal;
}

}  // namespace warpwright::runtime
