#include "lib/selection/selector.hpp"

#include "lib/operations/product.hpp"
#include "lib/selection/contenders.hpp"
#include "lib/selection/correction.hpp"
#include "lib/selection/follower.hpp"
#include "lib/selection/neighbours.hpp"
#include "lib/status.hpp"

namespace warpwright::runtime {
namespace {

bool is_any(const Candidate&) { return true; }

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
    const DeviceInfo& device, const Place& place) {
  return most_similar(file, device, [&](const GpuTuning& tuning) {
    return atlases.at(&tuning.winners)->knows_task_of(place);
  });
}

}  // namespace

// Problems that differ only in their shapes, on one device.
struct Selector::Kind {
  const GpuTuning* tuning = nullptr;  // Of this very GPU.
  const CostModel* model = nullptr;
  const Correction* correction = nullptr;
  Lineup lineup;  // In batch-invariant mode, it has a summation.
};

struct Selector::Query {
  const Problem& problem;
  const DeviceInfo& device;
  const Constraints& constraints;
  const Kind& kind;
  std::span<const Candidate> legal;
};

// The memory of one selection at a time. Fresh pages would cost it more than its arithmetic does.
struct Selector::Scratch {
  Contenders contenders;
  Finalists finalists;
};

Selector::Selector(std::shared_ptr<const VariantSet> variants, TuningFile tuning)
    : variants_(std::move(variants)), tuning_(std::move(tuning)) {
  borrow_missing_weights(tuning_);
  for (const auto& [gpu, tuned] : tuning_)
    atlases_.emplace(&tuned.winners, std::make_unique<Atlas>(tuned.winners));
  for (const Screen* screen : variants_->packed_screens()) {
    for (const auto& [gpu, tuned] : tuning_) {
      if (!tuned.model.empty()) weights_of(*screen, &tuned.model);
    }
  }
  GemmProblem::schema().formulas();  // A convolution may be the first to ask about a product.
  put_back(take_scratch());
}

Selector::~Selector() = default;

const CostModel* Selector::model_for(const DeviceInfo& device) const {
  const auto* similar =
      most_similar(tuning_, device, [](const GpuTuning& tuning) { return !tuning.model.empty(); });
  return similar != nullptr ? &similar->second.model : nullptr;
}

std::unique_ptr<Selector::Scratch> Selector::take_scratch() const {
  const std::lock_guard lock(mutex_);
  if (idle_scratch_.empty()) return std::make_unique_for_overwrite<Scratch>();
  std::unique_ptr<Scratch> scratch = std::move(idle_scratch_.back());
  idle_scratch_.pop_back();
  return scratch;
}

void Selector::put_back(std::unique_ptr<Scratch> scratch) const {
  scratch->contenders.clear();
  const std::lock_guard lock(mutex_);
  idle_scratch_.push_back(std::move(scratch));
}

const double* Selector::weights_of(const Screen& screen, const CostModel* model) const {
  if (model == nullptr) return nullptr;
  std::vector<double>& weights = weights_[{&screen, model}];
  if (weights.empty()) weights = term_weights(screen, *model);
  return weights.data();
}

Lineup Selector::line_up(const Problem& problem, const DeviceInfo& device, const CostModel* model,
                         Scratch& scratch) const {
  Lineup lineup;
  for (const Screen* screen : variants_->screens(*problem.schema)) {
    const double* weights = weights_of(*screen, model);
    for (const Shortlist* shortlist : screen->pass(problem, device, scratch.contenders.slots))
      lineup.entries.push_back({shortlist, weights});
  }
  return lineup;
}

// Decided at a fixed shape and without calibration, so that neither m nor tuning can change it.
std::string_view Selector::invariant_summation(GemmProblem problem, const DeviceInfo& device,
                                               Scratch& scratch) const {
  problem.m = 256;
  problem.n = problem.k = problem.lda = problem.ldb = problem.ldc = problem.ldd = 4096;
  problem.batch = 1;
  problem.stride_a = problem.stride_b = problem.stride_c = problem.stride_d = 0;
  problem.align_a = problem.align_b = problem.align_c = problem.align_d = problem.align_bias =
      max_alignment;
  Contenders& contenders = scratch.contenders;
  const Lineup lineup = line_up(problem, device, nullptr, scratch);
  const auto legal = contenders.add(lineup, make_inputs(problem, device), unlimited_workspace);
  const Candidate* best = cheapest(legal, is_usable_untuned);
  const Variant* variant = best != nullptr ? best->variant : nullptr;
  contenders.legal.resize(contenders.legal.size() - legal.size());
  if (variant != nullptr) return variant->summation;
  const std::vector<const Variant*> all = variants_->screen(problem, device);
  return all.empty() ? std::string_view() : all[0]->summation;
}

const Selector::Kind& Selector::kind_of(const Problem& problem, const DeviceInfo& device) const {
  std::unique_ptr<Scratch> scratch = take_scratch();
  const Kind& kind = kind_of(problem, device, *scratch);
  put_back(std::move(scratch));
  return kind;
}

const Selector::Kind& Selector::kind_of(const Problem& problem, const DeviceInfo& device,
                                        Scratch& scratch) const {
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
  auto kind = std::make_unique<Kind>(Kind{tuning, model, correction_for(problem, model),
                                          line_up(problem, device, model, scratch)});
  if (const auto product = problem.as<GemmProblem>(); product && product->batch_invariant)
    kind->lineup.summation = invariant_summation(*product, device, scratch);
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
  if (reason != nullptr || kind.lineup.admits(variant)) return reason;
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

std::optional<Choice> Selector::ask(const Problem& problem, const DeviceInfo& device,
                                    const Constraints& constraints, Scratch& scratch) const {
  auto& [contenders, finalists] = scratch;
  const Kind& kind = kind_of(problem, device, scratch);
  const std::span<Candidate> legal =
      contenders.add(kind.lineup, make_inputs(problem, device), constraints.workspace_limit);
  if (const auto choice = settle({problem, device, constraints, kind, legal})) return choice;
  if (kind.correction != nullptr) {
    finalists.gather(legal, problem, std::bind_front(&Contenders::terms_of, &scratch.contenders));
    finalists.correct(*kind.correction);
  }
  std::erase_if(contenders.legal, std::not_fn(is_usable_untuned));
  return std::nullopt;
}

std::optional<Choice> Selector::tuned_nearby(const Query& query) const {
  const Place place = place_of(query.problem);
  const auto* similar = most_similar_tuned(tuning_, atlases_, query.device, place);
  if (similar == nullptr) return std::nullopt;
  const std::string left_out = query.constraints.ignore_own_entry ? to_text(query.problem) : "";
  for (const Neighbour& neighbour :
       atlases_.at(&similar->second.winners)->near(place, *query.problem.schema, unknown_cost)) {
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
    const Place place = place_of(each);
    // Which tile and split fill a GPU depends on its SMs.
    const auto* similar = most_similar_tuned(tuning_, atlases_, device, place);
    if (similar == nullptr || similar->first.sm_count != device.sm_count) return;
    const std::string left_out = constraints.ignore_own_entry ? to_text(each) : "";
    std::ranges::copy_if(
        atlases_.at(&similar->second.winners)->near(place, *each.schema, Atlas::reach),
        std::back_inserter(neighbours),
        [&](const Neighbour& other) { return *other.problem != left_out; });
  };
  add_those_of(problem);
  if (const auto product = as_plain_product(problem)) add_those_of(product->problem);
  return votes_of(std::move(neighbours));
}

Choice Selector::choose_among(std::span<const Candidate> candidates, const Problem& problem,
                              const DeviceInfo& device, const Constraints& constraints) const {
  const Candidate& predicted = *cheapest(candidates, is_any);
  const double reach = std::max(predicted.predicted_ns, 0.0);
  Ballot ballot(votes(problem, device, constraints), candidates, *variants_);
  const Candidate* chosen = &predicted;
  double least = predicted.predicted_ns * (1 - ballot.discount(predicted));
  for (const Candidate& each : candidates) {
    if (each.predicted_ns * (1 - largest_discount) > reach) continue;
    const double cost = each.predicted_ns * (1 - ballot.discount(each));
    if (cost <= least && standing(each, cost) < standing(*chosen, least)) {
      chosen = &each;
      least = cost;
    }
  }
  return {*chosen, chosen == &predicted ? WW_CHOSEN_BY_MODEL : WW_CHOSEN_BY_NEIGHBOUR};
}

std::optional<Choice> Selector::choose(const Problem& problem, const DeviceInfo& device,
                                       const Constraints& constraints) const {
  if (!constraints.variant.empty() || !constraints.knobs.empty()) {
    std::vector<Candidate> legal;
    judge(named(constraints), kind_of(problem, device), problem, device, constraints, legal);
    const Candidate* found = cheapest(legal, is_any);
    return found ? std::optional(Choice{*found, WW_CHOSEN_BY_CALLER}) : std::nullopt;
  }
  std::unique_ptr<Scratch> scratch = take_scratch();
  const std::optional<Choice> choice = choose_freely(problem, device, constraints, *scratch);
  put_back(std::move(scratch));
  return choice;
}

std::optional<Choice> Selector::choose_freely(const Problem& problem, const DeviceInfo& device,
                                              const Constraints& constraints,
                                              Scratch& scratch) const {
  if (const auto choice = ask(problem, device, constraints, scratch)) return choice;
  std::vector<Candidate>& field = scratch.contenders.legal;
  std::optional<Choice> of_product;
  if (const auto product = as_plain_product(problem)) {
    const std::size_t own_count = field.size();
    of_product = ask(product->problem, device, constraints, scratch);
    if (of_product) {
      of_product->is_for_product = true;
      field.resize(own_count);
      field.push_back(of_product->candidate);
    }
  }
  if (field.empty()) return std::nullopt;
  const Choice choice = choose_among(field, problem, device, constraints);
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
    correct_with_product(legal, problem, kind.model, [&](const Candidate& each, CostTerms& terms) {
      terms = cost_terms(each, inputs_for(*each.variant, problem, device).value());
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
