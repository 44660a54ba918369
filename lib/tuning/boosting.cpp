#include "lib/tuning/boosting.hpp"

#include <cmath>
#include <random>
#include <set>

namespace warpwright::runtime {
namespace {

// On an H100's timings, the regret changes little around these.
constexpr std::size_t tree_count = 128;
constexpr std::size_t most_thresholds = 15;
constexpr double learning_rate = 0.25;
constexpr double weight_of_zero = 5;  // Draws a leaf with few examples toward no correction.
constexpr double largest_error = 15;  // An outlier counts as only so many percent.
constexpr unsigned percent_of_features_tried = 40;

struct Example {
  std::size_t problem;
  double error;  // What is still to be explained, in percent.
  double weight;
  double gradient = 0;
  std::size_t leaf = 0;
};

// A feature's values, each as the number of thresholds below it.
struct BinnedFeature {
  std::vector<float> thresholds;
  std::vector<std::uint8_t> bins;

  // The thresholds follow the quantiles. They lie between two values, so that they can be rounded.
  explicit BinnedFeature(const std::vector<float>& values) {
    std::vector<float> sorted = values;
    std::ranges::sort(sorted);
    for (std::size_t step = 0; step < most_thresholds; ++step) {
      const float quantile = sorted[(step + 1) * sorted.size() / (most_thresholds + 1)];
      auto above = std::ranges::upper_bound(sorted, quantile);
      if (above == sorted.end()) above = std::ranges::lower_bound(sorted, quantile);
      if (above != sorted.begin()) thresholds.push_back(std::midpoint(above[-1], above[0]));
    }
    thresholds.erase(std::ranges::unique(thresholds).begin(), thresholds.end());
    bins.reserve(values.size());
    for (const float value : values)
      bins.push_back(std::ranges::lower_bound(thresholds, value) - thresholds.begin());
  }
};

struct Tally {
  double gradient = 0, weight = 0;

  void add(double more_gradient, double more_weight) {
    gradient += more_gradient;
    weight += more_weight;
  }
  double mean() const { return gradient / (weight + weight_of_zero); }
  double gain() const { return gradient * mean(); }
};

struct Cut {
  double gain = -1;
  std::size_t feature = 0, threshold = 0;
};

Cut best_cut(const std::vector<Example>& examples, std::size_t leaves, const BinnedFeature& binned,
             std::size_t feature) {
  std::vector<std::array<Tally, most_thresholds + 1>> up_to(leaves);
  for (std::size_t index = 0; index < examples.size(); ++index) {
    const Example& example = examples[index];
    up_to[example.leaf][binned.bins[index]].add(example.gradient, example.weight);
  }
  for (auto& tallies : up_to) {
    for (std::size_t bin = 1; bin < tallies.size(); ++bin)
      tallies[bin].add(tallies[bin - 1].gradient, tallies[bin - 1].weight);
  }
  Cut best;
  for (std::size_t threshold = 0; threshold < binned.thresholds.size(); ++threshold) {
    double gain = 0;
    for (const auto& tallies : up_to) {
      const Tally below = tallies[threshold], all = tallies.back();
      gain += below.gain() + Tally{all.gradient - below.gradient, all.weight - below.weight}.gain();
    }
    if (gain > best.gain) best = {gain, feature, threshold};
  }
  return best;
}

// An error that all of a problem's candidates share does not change the choice.
void find_gradients(std::vector<Example>& examples) {
  std::vector<Tally> shared(examples.back().problem + 1);
  for (const Example& each : examples)
    shared[each.problem].add(each.error * each.weight, each.weight);
  for (Example& each : examples) {
    const double own = each.error - shared[each.problem].gradient / shared[each.problem].weight;
    each.gradient = each.weight * std::clamp(own, -largest_error, largest_error);
    each.leaf = 0;
  }
}

Correction::Tree grow_tree(std::vector<Example>& examples,
                           const std::vector<BinnedFeature>& features, std::mt19937& random) {
  find_gradients(examples);
  Correction::Tree tree{};
  for (std::size_t level = 0; level < Correction::depth; ++level) {
    Cut best;
    for (std::size_t feature = 0; feature < features.size(); ++feature) {
      if (features[feature].thresholds.empty() || random() % 100 >= percent_of_features_tried)
        continue;
      const Cut cut = best_cut(examples, std::size_t{1} << level, features[feature], feature);
      if (cut.gain > best.gain) best = cut;
    }
    // With nothing to ask, the question is one that no finalist says yes to.
    const BinnedFeature& asked = features[best.feature];
    const bool is_idle = best.gain < 0;
    tree.questions[level] = {static_cast<std::uint32_t>(best.feature),
                             is_idle ? 1e30F : asked.thresholds[best.threshold]};
    for (std::size_t index = 0; index < examples.size(); ++index) {
      const bool yes = !is_idle && asked.bins[index] > best.threshold;
      examples[index].leaf = 2 * examples[index].leaf + yes;
    }
  }
  std::array<Tally, std::size_t{1} << Correction::depth> tallies;
  for (const Example& each : examples) tallies[each.leaf].add(each.gradient, each.weight);
  // Hundredths are short in a file. Adding zero turns a negative zero into a plain one.
  for (std::size_t leaf = 0; leaf < tallies.size(); ++leaf) {
    const double hundredths = std::round(100 * learning_rate * tallies[leaf].mean());
    tree.leaves[leaf] = static_cast<float>(hundredths / 100 + 0.0);
  }
  for (Example& each : examples) each.error -= tree.leaves[each.leaf];
  return tree;
}

}  // namespace

Correction fit_correction(const std::vector<TimedFinalists>& problems) {
  std::vector<Example> examples;
  std::set<Feature> features;
  for (std::size_t problem = 0; problem < problems.size(); ++problem) {
    const auto& [finalists, measured] = problems[problem];
    const double fastest = *std::min_element(measured.begin(), measured.begin() + finalists.size());
    for (std::size_t index = 0; index < finalists.size(); ++index) {
      // The trees only have to be right about candidates that might win.
      examples.push_back({problem, 100 * std::log(measured[index] / finalists[index].predicted_ns),
                          std::pow(fastest / measured[index], 2)});
    }
    std::ranges::move(finalists.features(), std::inserter(features, features.end()));
  }

  Correction correction;
  std::vector<BinnedFeature> binned;
  for (const Feature& feature : features) {
    std::vector<float> values;
    for (const auto& [finalists, measured] : problems) {
      const Finalists::Row row = finalists.values_of(feature);
      values.insert(values.end(), row.begin(), row.begin() + finalists.size());
    }
    BinnedFeature each(values);
    const bool is_needed =
        feature.kind == Feature::Kind::family || feature.kind == Feature::Kind::predicted;
    if (each.thresholds.empty() && !is_needed) continue;
    correction.features.push_back(feature);
    binned.push_back(std::move(each));
  }
  std::mt19937 random(1);
  while (correction.trees.size() < tree_count)
    correction.trees.push_back(grow_tree(examples, binned, random));
  return correction;
}

}  // namespace warpwright::runtime
