#include "lib/selection/selector.hpp"

#include <list>
#include <tuple>

#include "lib/operations/product.hpp"
#include "lib/selection/correction.hpp"
#include "lib/selection/neighbours.hpp"
#include "lib/selection/shortlist.hpp"
#include "lib/status.hpp"

namespace warpwright::runtime {
namespace {

// Of equal costs, the earlier variant and setting go first.
auto standing(const Candidate& candidate, double cost) {
  return std::tuple(cost, candidate.variant->order(), candidate.setting);
}

template <typename Admit>
std::optional<Candidate> cheapest(std::span<const Candidate> candidates, Admit admit) {
  std::optional<Candidate> best;
  for (const Candidate& candidate : candidates) {
    if (admit(candidate) && (!best || standing(candidate, candidate.predicted_ns) <
                                          standing(*best, best->predicted_ns))) {
      best = candidate;
    }
  }
  return best;
}

bool is_usable_untuned(const Candidate& candidate) { return !candidate.is_only_if_tuned; }

std::list<Shortlist> shortlists_for(const VariantSet& variants, const Problem& problem,
                                    const DeviceInfo& device, const CostModel* model,
                                    std::string_view summation) {
  std::list<Shortlist> shortlists;
  for (format::Shortlist& record : variants.shortlists(problem, device))
    shortlists.emplace_back(std::move(record), variants, model, summation);
  return shortlists;
}

// Decided at a fixed shape and without calibration, so that neither m nor tuning can change it.
std::string_view invariant_summation(const VariantSet& variants, GemmProblem problem,
                                     const DeviceInfo& device) {
  problem.m = 256;
  problem.n = problem.k = problem.lda = problem.ldb = problem.ldc = problem.ldd = 4096;
  problem.batch = 1;
  problem.stride_a = problem.stride_b = problem.stride_c = problem.stride_d = 0;
  problem.align_a = problem.align_b = problem.align_c = problem.align_d = problem.align_bias =
      max_alignment;
  const auto shortlists = shortlists_for(variants, problem, device, nullptr, "");
  const Contenders contenders(shortlists, make_inputs(problem, device), unlimited_workspace);
  if (const auto best = cheapest(contenders.legal, is_usable_untuned))
    return best->variant->summation;
  const std::vector<const Variant*> all = variants.screen(problem, device);
  return all.empty() ? std::string_view() : all[0]->summation;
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
      own.model.corrections.insert(model->corrections.begin(), model->corrections.end());
    }
  }
}

// The most similar GPU with this compute capability whose tuning is of use.
template <typename IsOfUse>
const TuningFile::value_type* most_similar(const TuningFile& file, const DeviceInfo& device,
                                           IsOfUse is_of_use) {
  const TuningFile::value_type* nearest = nullptr;
  std::pair<bool, std::int64_t> least_distance;
  for (const auto& entry : file) {
    const auto& [gpu, tuning] = entry;
    if (tuning.compute_capability != device.compute_capability || !is_of_use(tuning)) continue;
    const std::pair distance(gpu.name != device.name, std::abs(gpu.sm_count - device.sm_count));
    if (nearest == nullptr || distance < least_distance) {
      nearest = &entry;
      least_distance = distance;
    }
  }
  return nearest;
}

// Of those that have winners of the problem's task.
const TuningFile::value_type* most_similar_tuned(
    const TuningFile& file, const std::map<const Winners*, std::unique_ptr<const Atlas>>& atlases,
    const DeviceInfo& device, const Problem& problem) {
  return most_similar(file, device, [&](const GpuTuning& tuning) {
    return atlases.at(&tuning.winners)->knows_task_of(problem);
  });
}

// Tuned entries against one problem's legal candidates. Stale entries were dropped on loading, but
// legality is never taken on trust.
struct Follower {
  const VariantSet& variants;
  std::span<const Candidate> legal;

  std::optional<Choice> follow(const Winner& winner, ww_choice why = WW_CHOSEN_BY_TUNING) const {
    const Variant* variant = variants.find(winner.variant);
    if (std::ranges::count(legal, variant, &Candidate::variant) == 0) return std::nullopt;
    const auto knobs = KnobFilter::if_valid(*variant, winner.knobs);
    const auto found = cheapest(legal, [&](const Candidate& candidate) {
      return candidate.variant == variant && knobs && knobs->admits(candidate.setting);
    });
    return found ? std::optional(Choice{*found, why, &winner}) : std::nullopt;
  }

  std::optional<Choice> tuned(const Winners& winners, const Problem& problem) const {
    if (auto conv = problem.as<ConvProblem>(); conv && conv->max_error_growth > 1) {
      conv->max_error_growth = 1;
      return tuned_under_any_bound(winners, to_text(*conv));
    }
    const auto entry = winners.find(to_text(problem));
    return entry != winners.end() ? follow(entry->second) : std::nullopt;
  }

  // The fastest of the winners under any bound above 1. Failing that, the winner of the `direct`
  // problem, unless the model expects more of a transform, which that winner never raced.
  std::optional<Choice> tuned_under_any_bound(const Winners& winners,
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
};

}  // namespace

// Problems that differ only in their shapes, on one device.
struct Selector::Kind {
  const GpuTuning* tuning = nullptr;  // Of this very GPU.
  const CostModel* model = nullptr;
  std::string_view summation;  // In batch-invariant mode, that of all its variants.
  Lazy<std::list<Shortlist>> shortlists;
};

struct Selector::Query : Contenders {
  const Problem& problem;
  const DeviceInfo& device;
  const Constraints& constraints;
  const Kind& kind;

  // Those that the model may choose, with its last word on their times.
  std::vector<Candidate> predict() && {
    std::erase_if(legal, [](const Candidate& each) { return each.is_only_if_tuned; });
    correct(legal, problem, kind.model, [this](const Candidate& each) { return terms_of(each); });
    return std::move(legal);
  }
};

Selector::Selector(std::shared_ptr<const VariantSet> variants, TuningFile tuning)
    : variants_(std::move(variants)), tuning_(std::move(tuning)) {
  borrow_missing_weights(tuning_);
  for (const auto& [gpu, tuned] : tuning_)
    atlases_.emplace(&tuned.winners, std::make_unique<Atlas>(tuned.winners));
}

Selector::~Selector() = default;

const CostModel* Selector::model_for(const DeviceInfo& device) const {
  const auto* similar =
      most_similar(tuning_, device, [](const GpuTuning& tuning) { return !tuning.model.empty(); });
  return similar != nullptr ? &similar->second.model : nullptr;
}

const Selector::Kind& Selector::kind_of(const Problem& problem, const DeviceInfo& device) const {
  const auto gpu = std::ranges::find_if(tuning_, [&](const auto& entry) {
    return entry.first.sm_count == device.sm_count && entry.first.name == device.name;
  });
  KindKey key(problem.schema, {}, gpu != tuning_.end() ? &gpu->second : nullptr, model_for(device));
  auto& [schema, inputs, tuning, model] = key;
  inputs.reserve(device_input_count + schema->kind_fields().size());
  std::ranges::copy(inputs_of(device), std::back_inserter(inputs));
  for (const std::size_t index : schema->kind_fields()) inputs.push_back(problem.values[index]);

  const std::lock_guard lock(mutex_);
  if (const auto found = kinds_.find(key); found != kinds_.end()) return *found->second;
  auto kind = std::make_unique<Kind>();
  kind->tuning = tuning;
  kind->model = model;
  if (const auto product = problem.as<GemmProblem>(); product && product->batch_invariant)
    kind->summation = invariant_summation(*variants_, *product, device);
  return *kinds_.emplace(std::move(key), std::move(kind)).first->second;
}

const char* Selector::judge(const Variant& variant, const Kind& kind, const Problem& problem,
                            const DeviceInfo& device, const Constraints& constraints,
                            std::vector<Candidate>& legal) const {
  const KnobFilter filter(variant, constraints.knobs);
  const std::optional<Inputs> inputs = inputs_for(variant, problem, device);
  if (!inputs) return "it is for another operation";
  if (!variants_->runs_on(variant, device.compute_capability)) {
    return "it was not built for this GPU";
  }
  const std::size_t count_before = legal.size();
  const char* reason =
      add_candidates(variant, *inputs, filter, constraints.workspace_limit, kind.model, legal);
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

Selector::Query Selector::ask(const Problem& problem, const DeviceInfo& device,
                              const Constraints& constraints) const {
  const Kind& kind = kind_of(problem, device);
  const auto& shortlists = kind.shortlists.get(
      [&] { return shortlists_for(*variants_, problem, device, kind.model, kind.summation); });
  return {Contenders(shortlists, make_inputs(problem, device), constraints.workspace_limit),
          problem, device, constraints, kind};
}

std::optional<Choice> Selector::tuned_nearby(const Query& query) const {
  const auto* similar = most_similar_tuned(tuning_, atlases_, query.device, query.problem);
  if (similar == nullptr) return std::nullopt;
  const std::string left_out = query.constraints.ignore_own_entry ? to_text(query.problem) : "";
  for (const Neighbour& neighbour :
       atlases_.at(&similar->second.winners)->near(query.problem, unknown_cost)) {
    if (neighbour.has_other_modes || *neighbour.problem == left_out) continue;
    const auto choice =
        Follower{*variants_, query.legal}.follow(*neighbour.winner, WW_CHOSEN_BY_NEIGHBOUR);
    // A neighbour may have won on another GPU.
    if (choice && is_usable_untuned(choice->candidate)) return choice;
  }
  return std::nullopt;
}

std::optional<Choice> Selector::settle(const Query& query) const {
  if (query.constraints.ignore_tuning) return std::nullopt;
  if (query.kind.tuning != nullptr && !query.constraints.ignore_own_entry) {
    const Follower follower{*variants_, query.legal};
    if (const auto choice = follower.tuned(query.kind.tuning->winners, query.problem))
      return choice;
  }
  const auto lacks_a_cost = [](const Candidate& each) { return !each.variant->has_cost; };
  if (std::ranges::none_of(query.legal, lacks_a_cost)) return std::nullopt;
  // Where a variant with a formula won nearby, the model knows more than one neighbour does.
  const std::optional<Choice> nearby = tuned_nearby(query);
  return nearby && lacks_a_cost(nearby->candidate) ? nearby : std::nullopt;
}

std::vector<Vote> Selector::votes(const Problem& problem, const DeviceInfo& device,
                                  const Constraints& constraints) const {
  if (constraints.ignore_tuning) return {};
  std::vector<Neighbour> neighbours;
  const auto add_those_of = [&](const Problem& each) {
    // Which tile and split fill a GPU depends on its SMs.
    const auto* similar = most_similar_tuned(tuning_, atlases_, device, each);
    if (similar == nullptr || similar->first.sm_count != device.sm_count) return;
    const std::string left_out = constraints.ignore_own_entry ? to_text(each) : "";
    std::ranges::copy_if(atlases_.at(&similar->second.winners)->near(each, Atlas::reach),
                         std::back_inserter(neighbours),
                         [&](const Neighbour& other) { return *other.problem != left_out; });
  };
  add_those_of(problem);
  if (const auto product = as_plain_product(problem)) add_those_of(product->problem);
  return votes_of(std::move(neighbours));
}

Choice Selector::choose_among(std::vector<Candidate> candidates, const Problem& problem,
                              const DeviceInfo& device, const Constraints& constraints) const {
  const Candidate predicted = *std::ranges::min_element(
      candidates, {}, [&](const Candidate& each) { return standing(each, each.predicted_ns); });
  const std::vector<double> shares =
      discounts(candidates, votes(problem, device, constraints), *variants_);
  const Candidate& chosen = *std::ranges::min_element(candidates, {}, [&](const Candidate& each) {
    return standing(each, each.predicted_ns * (1 - shares[&each - candidates.data()]));
  });
  const bool agrees = chosen.variant == predicted.variant && chosen.setting == predicted.setting;
  return {chosen, agrees ? WW_CHOSEN_BY_MODEL : WW_CHOSEN_BY_NEIGHBOUR};
}

std::optional<Choice> Selector::choose(const Problem& problem, const DeviceInfo& device,
                                       const Constraints& constraints) const {
  if (!constraints.variant.empty() || !constraints.knobs.empty()) {
    std::vector<Candidate> legal;
    judge(named(constraints), kind_of(problem, device), problem, device, constraints, legal);
    const auto found = cheapest(legal, [](const Candidate&) { return true; });
    return found ? std::optional(Choice{*found, WW_CHOSEN_BY_CALLER}) : std::nullopt;
  }
  Query own = ask(problem, device, constraints);
  if (const auto choice = settle(own)) return choice;
  std::vector<Candidate> field = std::move(own).predict();

  std::optional<Choice> of_product;
  if (const auto product = as_plain_product(problem)) {
    const Problem as_product = product->problem;
    Query plain = ask(as_product, device, constraints);
    of_product = settle(plain);
    if (of_product) {
      of_product->is_for_product = true;
      field.push_back(of_product->candidate);
    } else {
      std::ranges::copy(std::move(plain).predict(), std::back_inserter(field));
    }
  }
  if (field.empty()) return std::nullopt;
  const Choice choice = choose_among(std::move(field), problem, device, constraints);
  return of_product && choice.candidate.variant == of_product->candidate.variant ? of_product
                                                                                 : choice;
}

std::vector<Candidate> Selector::rank(const Problem& problem, const DeviceInfo& device,
                                      const Constraints& constraints) const {
  const Kind& kind = kind_of(problem, device);
  std::vector<Candidate> legal, illegal;
  const auto add = [&](const Variant& variant) {
    const char* reason = judge(variant, kind, problem, device, constraints, legal);
    if (reason != nullptr) illegal.push_back({.variant = &variant, .reason = reason});
  };
  if (constraints.variant.empty() && constraints.knobs.empty()) {
    for (const Variant& variant : variants_->variants()) {
      if (inputs_for(variant, problem, device)) add(variant);
    }
    correct_with_product(legal, problem, kind.model, [&](const Candidate& each) {
      return cost_terms(each, inputs_for(*each.variant, problem, device).value());
    });
  } else {
    add(named(constraints));
  }
  std::ranges::stable_sort(legal, {}, [](const Candidate& each) {
    return std::pair(each.is_only_if_tuned, each.predicted_ns);
  });
  legal.insert(legal.end(), illegal.begin(), illegal.end());
  return legal;
}

}  // namespace warpwright::runtime
