#include "lib/tuning/calibration.hpp"

#include <cmath>
#include <deque>
#include <numeric>

#include "lib/status.hpp"
#include "lib/tuning/boosting.hpp"

namespace warpwright::runtime {
namespace {

// How strongly a fit is drawn to its prior, counted in samples.
constexpr double family_prior_strength = 0.2;
constexpr double variant_prior_strength = 4;
constexpr std::size_t folds = 5;
// Trees that were fitted to fewer shapes chose no better than the weights alone.
constexpr std::size_t least_problems_to_correct = 64;

struct Sample {
  const Variant* variant;
  std::size_t setting;
  std::string_view knobs;
  CostTerms terms;
  double nanoseconds;
  bool is_only_if_tuned;
  double importance = 1;
};

struct TimedProblem {
  std::string_view name;
  Problem problem;
  std::vector<Sample> samples;
  std::size_t fastest = 0;

  const Sample& sample_of(const Candidate& candidate) const {
    return *std::ranges::find_if(samples, [&](const Sample& sample) {
      return sample.variant == candidate.variant && sample.setting == candidate.setting;
    });
  }
  TermsOf terms() const {
    return [this](const Candidate& candidate, CostTerms& terms) {
      terms = sample_of(candidate).terms;
    };
  }
};

std::optional<Candidate> find_legal(const Variant& variant, const Inputs& inputs,
                                    std::string_view knobs) {
  std::vector<Candidate> legal;
  if (const auto filter = KnobFilter::if_valid(variant, knobs))
    add_candidates(variant, inputs, *filter, unlimited_workspace, nullptr, legal);
  return legal.empty() ? std::nullopt : std::optional(legal[0]);
}

std::vector<TimedProblem> gather(const VariantSet& variants, const DeviceInfo& device,
                                 const TimingsByProblem& timings) {
  std::vector<TimedProblem> problems;
  for (const auto& [name, by_variant] : timings) {
    if (variants.find_schema(name.substr(0, name.find(' '))) == nullptr) continue;
    const Problem problem = parse_problem(name, variants.schemas());
    std::vector<Sample> samples;
    for (const auto& [variant_name, by_knobs] : by_variant) {
      const Variant* variant = variants.find(variant_name);
      const auto inputs = variant != nullptr ? inputs_for(*variant, problem, device) : std::nullopt;
      for (const auto& [knobs, microseconds] : by_knobs) {
        if (!inputs || !variant->has_cost || microseconds <= 0) continue;
        if (const auto candidate = find_legal(*variant, *inputs, knobs)) {
          samples.push_back({variant, candidate->setting, knobs, cost_terms(*candidate, *inputs),
                             1000 * microseconds, candidate->is_only_if_tuned});
        }
      }
    }
    if (samples.empty()) continue;
    const auto fastest = std::ranges::min_element(samples, {}, &Sample::nanoseconds);
    // The model only has to be right about candidates that might win.
    for (Sample& sample : samples) {
      sample.importance = std::pow(fastest->nanoseconds / sample.nanoseconds, 3);
    }
    const auto index = static_cast<std::size_t>(fastest - samples.begin());
    problems.push_back({name, problem, std::move(samples), index});
  }
  return problems;
}

double dot(const std::vector<double>& a, const std::vector<double>& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

// Minimises w'Gw - 2 t'w over w >= 0 by coordinate descent, starting from `weights`.
void descend(const std::vector<std::vector<double>>& gram, const std::vector<double>& target,
             std::vector<double>& weights) {
  constexpr int sweeps = 200;
  for (int sweep = 0; sweep < sweeps; ++sweep) {
    for (std::size_t term = 0; term < weights.size(); ++term) {
      const double step = (target[term] - dot(gram[term], weights)) / gram[term][term];
      weights[term] = std::max(0.0, weights[term] + step);
    }
  }
}

// Non-negative least squares, reweighted so that it minimises about the squared logarithm of
// predicted over measured time, with outliers discounted.
TermWeights fit(const std::vector<const Sample*>& samples, const TermWeights& prior,
                double strength) {
  // The variants of a family need not all have the same terms.
  std::map<std::string_view, std::size_t> columns;
  for (const Sample* sample : samples) {
    for (const CostTerm& term : sample->terms) columns.emplace(term.name, columns.size());
  }
  const std::size_t count = columns.size();
  std::vector<std::vector<double>> shares;  // Each term over the measured time.
  for (const Sample* sample : samples) {
    std::vector<double>& row = shares.emplace_back(count);
    for (const CostTerm& term : sample->terms)
      row[columns[term.name]] += term.nanoseconds / sample->nanoseconds;
  }
  std::vector<double> expected(count, 1.0);
  for (const auto& [name, weight] : prior) {
    if (columns.contains(name)) expected[columns[name]] = weight;
  }

  constexpr int rounds = 8;
  constexpr double outlier = 0.15;
  std::vector<double> weights = expected;
  for (int round = 0; round < rounds; ++round) {
    std::vector gram(count, std::vector<double>(count));
    std::vector<double> target(count);
    double total = 0;
    for (std::size_t index = 0; index < samples.size(); ++index) {
      const std::vector<double>& row = shares[index];
      const double ratio = std::max(dot(row, weights), 1e-3);
      const double trust = outlier / std::max(outlier, std::abs(std::log(ratio)));
      const double weight = samples[index]->importance * trust / ratio;
      total += weight;
      for (std::size_t i = 0; i < count; ++i) {
        target[i] += weight * row[i];
        for (std::size_t j = 0; j < count; ++j) gram[i][j] += weight * row[i] * row[j];
      }
    }
    for (std::size_t term = 0; term < count; ++term) {
      const double pull = strength * (gram[term][term] / total + 1e-4);
      gram[term][term] += pull;
      target[term] += pull * expected[term];
    }
    descend(gram, target, weights);
  }
  TermWeights result;
  for (const auto& [name, column] : columns) result.emplace_back(name, weights[column]);
  return result;
}

using Problems = std::vector<const TimedProblem*>;

// The variants for bf16 and f16 are equally fast, so they are fitted together.
std::string twin_name(const Variant& variant) {
  std::string name(variant.name);
  const std::size_t type = name.find("_bf16");
  return type == std::string::npos ? name : name.erase(type + 1, 1);
}

CostModel fit_weights(const VariantSet& library, const Problems& problems) {
  std::map<std::string, std::vector<const Sample*>> families, variants;
  for (const TimedProblem* problem : problems) {
    for (const Sample& sample : problem->samples) {
      families[std::string(sample.variant->family)].push_back(&sample);
      variants[twin_name(*sample.variant)].push_back(&sample);
    }
  }
  CostModel model;
  for (const auto& [name, samples] : families)
    model.families[name] = fit(samples, {}, family_prior_strength);
  std::map<std::string, TermWeights> of_twins;
  for (const auto& [name, samples] : variants) {
    const TermWeights& family = model.families[std::string(samples[0]->variant->family)];
    of_twins[name] = fit(samples, family, variant_prior_strength);
  }
  for (const Variant& variant : library.variants()) {
    const auto fitted = of_twins.find(twin_name(variant));
    if (fitted != of_twins.end()) model.variants.emplace(variant.name, fitted->second);
  }
  return model;
}

// The candidates that were timed, with the times that the weights alone predict.
std::vector<Candidate> weigh(const TimedProblem& timed, const CostModel* model) {
  std::vector<Candidate> candidates;
  candidates.reserve(timed.samples.size());
  for (const Sample& sample : timed.samples) {
    const std::vector<double> weights = term_weights(*sample.variant, model);
    double predicted = sample.is_only_if_tuned ? unknown_cost : 0;
    for (std::size_t index = 0; index < weights.size(); ++index)
      predicted += weights[index] * sample.terms[index].nanoseconds;
    candidates.push_back(
        {sample.variant, sample.setting, 0, predicted, nullptr, sample.is_only_if_tuned});
  }
  return candidates;
}

std::vector<Candidate> predict(const TimedProblem& timed, const CostModel* model) {
  std::vector<Candidate> candidates = weigh(timed, model);
  correct_with_product(candidates, timed.problem, model, timed.terms());
  return candidates;
}

CostModel fit_model(const VariantSet& variants, const Problems& problems,
                    const CostModel* kept_weights) {
  CostModel model = kept_weights != nullptr ? *kept_weights : fit_weights(variants, problems);
  model.corrections.clear();
  std::deque<std::vector<Candidate>> candidates;
  std::map<std::string, std::vector<TimedFinalists>> tasks;
  for (const TimedProblem* timed : problems) {
    TimedFinalists each{
        {candidates.emplace_back(weigh(*timed, &model)), timed->problem, timed->terms()}, {}};
    for (std::size_t index = 0; index < each.finalists.size(); ++index)
      each.nanoseconds[index] =
          static_cast<float>(timed->sample_of(each.finalists[index]).nanoseconds);
    if (each.finalists.size() > 1) tasks[task_of(timed->problem)].push_back(std::move(each));
  }
  for (const auto& [task, timed] : tasks) {
    if (timed.size() >= least_problems_to_correct) model.corrections[task] = fit_correction(timed);
  }
  return model;
}

Problems all_but_fold(const std::vector<TimedProblem>& problems, std::size_t fold = folds) {
  Problems kept;
  for (std::size_t index = 0; index < problems.size(); ++index) {
    if (index % folds != fold) kept.push_back(&problems[index]);
  }
  return kept;
}

Regret regret_of(const TimedProblem& problem, const Candidate& candidate) {
  const auto label = [](const Sample& sample) {
    return concat(sample.variant->name, sample.knobs.empty() ? "" : " ", sample.knobs);
  };
  const Sample &chosen = problem.sample_of(candidate), &best = problem.samples[problem.fastest];
  return {std::string(problem.name), label(chosen), label(best), chosen.nanoseconds / 1000,
          best.nanoseconds / 1000};
}

Regret regret_of(const TimedProblem& problem, const CostModel* model) {
  const auto standing = [](const Candidate& each) {
    return std::tuple(each.predicted_ns, each.variant->order(), each.setting);
  };
  return regret_of(problem, std::ranges::min(predict(problem, model), {}, standing));
}

}  // namespace

DeviceInfo tuned_device(const GpuKey& gpu, const GpuTuning& tuning) {
  DeviceInfo device = typical_device(static_cast<int>(tuning.compute_capability));
  for (const DeviceInfo& known : known_devices()) {
    const int capability = static_cast<int>(tuning.compute_capability);
    if (gpu.name == known.name) device = known;
    if (gpu.name == concat(known.name, " as sm_", capability))
      device = posing_as(known, capability);
  }
  device.sm_count = static_cast<std::int32_t>(gpu.sm_count);
  device.name[gpu.name.copy(device.name, sizeof device.name - 1)] = '\0';
  return device;
}

CostModel calibrate(const VariantSet& variants, const DeviceInfo& device,
                    const TimingsByProblem& timings, const CostModel* kept_weights) {
  return fit_model(variants, all_but_fold(gather(variants, device, timings)), kept_weights);
}

std::vector<Regret> measure_regret(const VariantSet& variants, const DeviceInfo& device,
                                   const TimingsByProblem& timings, const CostModel* model) {
  std::vector<Regret> regrets;
  for (const TimedProblem& problem : gather(variants, device, timings))
    regrets.push_back(regret_of(problem, model));
  return regrets;
}

std::vector<Regret> measure_regret(const Selector& selector, const DeviceInfo& device,
                                   const TimingsByProblem& timings) {
  const CostModel* model = selector.model_for(device);
  std::vector<Regret> regrets;
  for (const TimedProblem& problem : gather(selector.variants(), device, timings)) {
    const Choice choice = selector.choose_among(predict(problem, model), problem.problem, device,
                                                {.ignore_own_entry = true});
    regrets.push_back(regret_of(problem, choice.candidate));
  }
  return regrets;
}

std::vector<Regret> cross_validate(const VariantSet& variants, const DeviceInfo& device,
                                   const TimingsByProblem& timings, const CostModel* kept_weights) {
  const std::vector<TimedProblem> problems = gather(variants, device, timings);
  std::vector<Regret> regrets(problems.size());
  for (std::size_t fold = 0; fold < folds; ++fold) {
    const CostModel model = fit_model(variants, all_but_fold(problems, fold), kept_weights);
    for (std::size_t index = fold; index < problems.size(); index += folds) {
      regrets[index] = regret_of(problems[index], &model);
    }
  }
  return regrets;
}

double mean_loss(const std::vector<Regret>& regrets) {
  double sum = 0;
  for (const Regret& regret : regrets) sum += regret.loss();
  return regrets.empty() ? 0 : sum / static_cast<double>(regrets.size());
}

}  // namespace warpwright::runtime
