#include "lib/selection/selector.hpp"

#include <cmath>
#include <numeric>

#include "lib/operations/product.hpp"
#include "lib/status.hpp"
#include "lib/text.hpp"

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

// What `part` gives of the tuning of the most similar GPU with this compute capability.
template <typename Part>
const Part* most_similar(const TuningFile& file, const DeviceInfo& device, Part GpuTuning::*part) {
  const Part* nearest = nullptr;
  std::pair<bool, std::int64_t> least_distance;
  for (const auto& [gpu, tuning] : file) {
    if ((tuning.*part).empty() || tuning.compute_capability != device.compute_capability) continue;
    const std::pair distance(gpu.name != device.name, std::abs(gpu.sm_count - device.sm_count));
    if (nearest == nullptr || distance < least_distance) {
      nearest = &(tuning.*part);
      least_distance = distance;
    }
  }
  return nearest;
}

// A variant may need `tune` to have verified it on this GPU. That depends on the device alone.
bool is_only_if_tuned(const Variant& variant, const Inputs& inputs) {
  const Rules& rules = variant.rules();
  const auto found = rules.names.find("only_if_tuned");
  if (found == rules.names.end()) return false;
  std::vector<std::int64_t> values(rules.graph.size());
  rules.graph.evaluate(inputs, values, rules.graph.needed_by(std::vector{found->second}));
  return values[found->second] != 0;
}

std::vector<const Variant*> usable_untuned(std::vector<const Variant*> variants,
                                           const Inputs& inputs) {
  std::erase_if(variants,
                [&](const Variant* variant) { return is_only_if_tuned(*variant, inputs); });
  return variants;
}

// Shapes are near if the ratios of their extents are near 1.
std::vector<double> place_of(const Problem& problem) {
  std::vector<double> place;
  for (const std::size_t index : problem.schema->given_fields()) {
    if (problem.schema->fields[index].role != WW_FIELD_EXTENT) continue;
    place.push_back(std::asinh(static_cast<double>(problem.values[index])));
  }
  return place;
}

// Calls `use(key, winner)` for the keys that begin with `prefix`.
template <typename Use>
void for_winners(const std::map<std::string, Winner>& winners, const std::string& prefix, Use use) {
  for (auto entry = winners.lower_bound(prefix);
       entry != winners.end() && entry->first.starts_with(prefix); ++entry) {
    use(entry->first, entry->second);
  }
}

}  // namespace

Selector::Selector(std::shared_ptr<const VariantSet> variants, TuningFile tuning)
    : variants_(std::move(variants)), tuning_(std::move(tuning)) {
  borrow_missing_weights(tuning_);
}

const CostModel* Selector::model_for(const DeviceInfo& device) const {
  return most_similar(tuning_, device, &GpuTuning::model);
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
  if (const auto found = kinds_.find(key); found != kinds_.end()) return found->second;
  std::vector<const Variant*> variants = variants_->screen(problem, device);
  std::string_view summation;
  if (const auto product = problem.as<GemmProblem>(); product && product->batch_invariant) {
    summation = invariant_summation(usable_untuned(variants, make_inputs(problem, device)),
                                    *product, device);
    std::erase_if(variants,
                  [&](const Variant* variant) { return variant->summation != summation; });
  }
  const bool lacks_a_cost =
      std::ranges::any_of(variants, [](const Variant* variant) { return !variant->has_cost; });
  Kind& kind = kinds_[key];
  kind.variants = std::move(variants);
  kind.summation = summation;
  kind.lacks_a_cost = lacks_a_cost;
  kind.model = model;
  kind.tuning = tuning;
  return kind;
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

std::optional<Choice> Selector::follow(const Winner& winner, const Query& query,
                                       ww_choice why) const {
  // Stale entries were dropped on loading. Legality is never taken on trust.
  const Constraints constraints{winner.variant, winner.knobs, query.workspace_limit};
  std::vector<Candidate> legal;
  try {
    judge(named(constraints), query.kind, query.problem, query.device, constraints, legal);
  } catch (const StatusError&) {
    return std::nullopt;
  }
  return legal.empty() ? std::nullopt : std::optional(Choice{*cheapest(legal), why, &winner});
}

std::optional<Choice> Selector::tuned(const Query& query) const {
  if (query.kind.tuning == nullptr) return std::nullopt;
  if (auto conv = query.problem.as<ConvProblem>(); conv && conv->max_error_growth > 1) {
    conv->max_error_growth = 1;
    return tuned_under_any_bound(query, *conv);
  }
  const auto entry = query.kind.tuning->winners.find(to_text(query.problem));
  if (entry == query.kind.tuning->winners.end()) return std::nullopt;
  return follow(entry->second, query, WW_CHOSEN_BY_TUNING);
}

// The fastest of the winners under any bound above 1. Failing that, the winner of the `direct`
// problem, unless the model expects more of a transform, which that winner never raced.
std::optional<Choice> Selector::tuned_under_any_bound(const Query& query,
                                                      const Problem& direct) const {
  const auto& winners = query.kind.tuning->winners;
  const std::string text = to_text(direct);
  std::optional<Choice> best;
  for_winners(winners, text + " max_error_growth=", [&](const std::string&, const Winner& winner) {
    if (best && best->winner->median_us <= winner.median_us) return;
    if (const auto choice = follow(winner, query, WW_CHOSEN_BY_TUNING)) best = choice;
  });
  if (best || !winners.contains(text)) return best;
  const auto predicted =
      predict(query.kind, make_inputs(query.problem, query.device), query.workspace_limit);
  if (predicted && predicted->candidate.variant->error_growth() != 1) return std::nullopt;
  return follow(winners.at(text), query, WW_CHOSEN_BY_TUNING);
}

std::vector<Selector::Neighbour> Selector::list_neighbours(const Query& query) const {
  const Schema& schema = *query.problem.schema;
  const auto* winners = most_similar(tuning_, query.device, &GpuTuning::winners);
  std::vector<Neighbour> neighbours;
  if (winners == nullptr) return neighbours;
  for_winners(*winners, schema.name + " ", [&](const std::string& text, const Winner& winner) {
    const Problem other = parse_problem(text, variants_->schemas());
    const auto agrees = [&](std::size_t field) {
      return other.values[field] == query.problem.values[field];
    };
    if (std::ranges::all_of(schema.kind_fields(), agrees))
      neighbours.push_back({place_of(other), &winner});
  });
  return neighbours;
}

std::optional<Choice> Selector::tuned_nearby(const Query& query) const {
  const std::vector<double> place = place_of(query.problem);
  std::vector<std::pair<double, const Winner*>> by_distance;
  for (const Neighbour& neighbour :
       query.kind.neighbours.get([&] { return list_neighbours(query); })) {
    const auto squared_gap = [](double a, double b) { return (a - b) * (a - b); };
    by_distance.emplace_back(std::inner_product(place.begin(), place.end(), neighbour.place.begin(),
                                                0.0, std::plus(), squared_gap),
                             neighbour.winner);
  }
  std::ranges::stable_sort(by_distance, {}, [](const auto& entry) { return entry.first; });
  for (const auto& [distance, winner] : by_distance) {
    const auto choice = follow(*winner, query, WW_CHOSEN_BY_NEIGHBOUR);
    // A neighbour may have won on another GPU.
    if (choice &&
        !is_only_if_tuned(*choice->candidate.variant, make_inputs(query.problem, query.device)))
      return choice;
  }
  return std::nullopt;
}

std::optional<Choice> Selector::predict(const Kind& kind, const Inputs& inputs,
                                        std::int64_t workspace_limit) {
  const auto& variants = kind.untuned.get([&] { return usable_untuned(kind.variants, inputs); });
  if (kind.selections < selections_before_shortlist) {
    ++kind.selections;
    return because(cheapest_of(variants, inputs, workspace_limit, kind.model), WW_CHOSEN_BY_MODEL);
  }
  const Shortlist& shortlist =
      kind.shortlist.get([&] { return Shortlist(variants, inputs, kind.model); });
  return because(shortlist.best(inputs, workspace_limit), WW_CHOSEN_BY_MODEL);
}

std::optional<Choice> Selector::choose(const Problem& problem, const DeviceInfo& device,
                                       const Constraints& constraints) const {
  const Kind& kind = kind_of(problem, device);
  if (!constraints.variant.empty() || !constraints.knobs.empty()) {
    std::vector<Candidate> legal;
    judge(named(constraints), kind, problem, device, constraints, legal);
    return because(cheapest(legal), WW_CHOSEN_BY_CALLER);
  }
  const Query query{problem, device, kind, constraints.workspace_limit};
  if (!constraints.ignore_tuning) {
    if (const auto winner = tuned(query)) return winner;
    // Where a variant with a formula won nearby, the model knows more than one neighbour does.
    const auto nearby = kind.lacks_a_cost ? tuned_nearby(query) : std::nullopt;
    if (nearby && !nearby->candidate.variant->has_cost) return nearby;
  }
  const std::optional<Choice> own =
      predict(kind, make_inputs(problem, device), query.workspace_limit);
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
  std::vector<Candidate> legal, illegal;
  const auto add = [&](const Variant& variant) {
    const char* reason = judge(variant, kind, problem, device, constraints, legal);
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
