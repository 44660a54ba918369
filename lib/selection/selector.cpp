#include "lib/selection/selector.hpp"

#include "lib/status.hpp"

namespace warpwright::runtime {
namespace {

// Compiling a shortlist costs about as much as judging every variant this many times, so a program
// with a few shapes never pays for one.
constexpr int selections_before_shortlist = 8;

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
std::string_view invariant_summation(std::span<const Variant* const> variants, Problem problem,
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

}  // namespace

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
  const Inputs inputs = make_inputs(problem, device);
  std::pair key(KindKey{}, model_for(device));
  std::copy_n(inputs.begin() + first_kind_input, key.first.size(), key.first.begin());

  const std::lock_guard lock(mutex_);
  if (const auto found = kinds_.find(key); found != kinds_.end()) return found->second;
  std::vector<const Variant*> variants = variants_->screen(inputs);
  std::string_view summation;
  if (problem.batch_invariant) {
    summation = invariant_summation(variants, problem, device);
    std::erase_if(variants,
                  [&](const Variant* variant) { return variant->summation != summation; });
  }
  Kind& kind = kinds_[key];
  kind.variants = std::move(variants);
  kind.summation = summation;
  return kind;
}

const char* Selector::judge(const Variant& variant, const Kind& kind, const Inputs& inputs,
                            const Constraints& constraints, const CostModel* model,
                            std::vector<Candidate>& legal) const {
  const KnobFilter filter(variant, constraints.knobs);
  if (!variants_->runs_on(variant, static_cast<int>(inputs[compute_capability_input]))) {
    return "it was not built for this GPU";
  }
  const std::size_t count_before = legal.size();
  const char* reason =
      add_candidates(variant, inputs, filter, constraints.workspace_limit, model, legal);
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
    judge(named(winner), kind, make_inputs(problem, device), winner, model_for(device), legal);
  } catch (const StatusError&) {
    return std::nullopt;
  }
  return cheapest(legal);
}

std::optional<Choice> Selector::choose(const Problem& problem, const DeviceInfo& device,
                                       const Constraints& constraints) const {
  const auto because = [](const std::optional<Candidate>& candidate, ww_choice why) {
    return candidate ? std::optional(Choice{*candidate, why}) : std::nullopt;
  };
  const Kind& kind = kind_of(problem, device);
  const Inputs inputs = make_inputs(problem, device);
  const CostModel* model = model_for(device);
  const std::int64_t limit = constraints.workspace_limit;

  if (!constraints.variant.empty() || !constraints.knobs.empty()) {
    std::vector<Candidate> legal;
    judge(named(constraints), kind, inputs, constraints, model, legal);
    return because(cheapest(legal), WW_CHOSEN_BY_CALLER);
  }
  if (!constraints.ignore_tuning) {
    if (const auto winner = tuned(problem, device, kind, limit)) {
      return because(winner, WW_CHOSEN_BY_TUNING);
    }
  }
  if (kind.selections < selections_before_shortlist) {
    ++kind.selections;
    return because(cheapest_of(kind.variants, inputs, limit, model), WW_CHOSEN_BY_MODEL);
  }
  const Shortlist& shortlist =
      kind.shortlist.get([&] { return Shortlist(kind.variants, inputs, model); });
  return because(shortlist.best(inputs, limit), WW_CHOSEN_BY_MODEL);
}

std::vector<Candidate> Selector::rank(const Problem& problem, const DeviceInfo& device,
                                      const Constraints& constraints) const {
  const Kind& kind = kind_of(problem, device);
  const Inputs inputs = make_inputs(problem, device);
  const CostModel* model = model_for(device);
  std::vector<Candidate> legal, illegal;
  const auto add = [&](const Variant& variant) {
    const char* reason = judge(variant, kind, inputs, constraints, model, legal);
    if (reason != nullptr) illegal.push_back({.variant = &variant, .reason = reason});
  };
  if (constraints.variant.empty() && constraints.knobs.empty()) {
    std::ranges::for_each(variants_->variants(), add);
  } else {
    add(named(constraints));
  }
  std::ranges::stable_sort(legal, {}, &Candidate::predicted_ns);
  legal.insert(legal.end(), illegal.begin(), illegal.end());
  return legal;
}

}  // namespace warpwright::runtime
