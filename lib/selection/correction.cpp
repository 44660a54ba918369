#include "lib/selection/correction.hpp"

#include <ranges>

#include "lib/expression/program.hpp"
#include "lib/operations/product.hpp"
#include "lib/vectors.hpp"

namespace warpwright::runtime {
namespace {

constexpr float no_knob = -1;

Finalists::Row filled(float value) {
  Finalists::Row row;
  row.fill(value);
  return row;
}

std::int64_t lowest_bit_of(std::int64_t value) { return value > 0 ? value & -value : 0; }

constexpr std::array<std::string_view, 3> tile_axes = {"0", "1", "2"};

// libm's would cost a program's first selection three page faults.
double exponential(double power) {
  constexpr int halvings = 8, degree = 6;
  const double small = power / (1 << halvings);
  double value = 1;
#pragma GCC unroll 8
  for (int order = degree; order > 0; --order) value = 1 + value * (small * (1.0 / order));
#pragma GCC unroll 8
  for (int step = 0; step < halvings; ++step) value *= value;
  return value;
}

// Passes all finalists through each tree at once. `Bytes` is the size of a vector.
template <std::size_t Bytes>
[[gnu::always_inline]] inline Finalists::Row sum_leaves(std::span<const Correction::Tree> trees,
                                                        std::span<const Finalists::Row> features) {
  using Floats [[gnu::vector_size(Bytes)]] = float;
  using Integers [[gnu::vector_size(Bytes)]] = std::int32_t;
  constexpr std::size_t lanes = Bytes / sizeof(float), parts = Finalists::most / lanes;
  constexpr std::size_t trees_at_once = 16, sums_at_once = 8;
  Finalists::Row sums{};
  std::int32_t leaves[trees_at_once][Finalists::most];
  for (std::size_t first = 0; first < trees.size(); first += trees_at_once) {
    const auto some = trees.subspan(first, std::min(trees_at_once, trees.size() - first));
    for (std::size_t tree = 0; tree < some.size(); ++tree) {
      Integers answers[parts] = {};
#pragma GCC unroll 8
      for (const auto [feature, threshold] : some[tree].questions) {
        require_sound(feature < features.size());
#pragma GCC unroll 8
        for (std::size_t part = 0; part < parts; ++part) {
          Floats values;
          std::memcpy(&values, &features[feature][lanes * part], sizeof values);
          answers[part] += answers[part] - (values > threshold);  // True is -1.
        }
      }
#pragma GCC unroll 8
      for (std::size_t part = 0; part < parts; ++part)
        std::memcpy(&leaves[tree][lanes * part], &answers[part], Bytes);
    }
    for (std::size_t index = 0; index < Finalists::most; index += sums_at_once) {
      for (std::size_t tree = 0; tree < some.size(); ++tree) {
#pragma GCC unroll 8
        for (std::size_t each = index; each < index + sums_at_once; ++each)
          sums[each] += some[tree].leaves[static_cast<std::uint32_t>(leaves[tree][each])];
      }
    }
  }
  return sums;
}

[[WW_VECTORS]] Finalists::Row sum_leaves_widely(std::span<const Correction::Tree> trees,
                                                std::span<const Finalists::Row> features) {
  return sum_leaves<32>(trees, features);
}

// In no order.
void find_cheapest_few(std::span<Candidate> candidates, const Problem& problem,
                       std::vector<Candidate*>& best) {
  const auto is_better = [](const Candidate* one, const Candidate* other) {
    if (one->predicted_ns != other->predicted_ns) return one->predicted_ns < other->predicted_ns;
    return std::pair(one->variant->order(), one->setting) <
           std::pair(other->variant->order(), other->setting);
  };
  double limit = unknown_cost;
  const auto keep_best = [&] {
    if (best.size() <= Finalists::most) return;
    std::ranges::nth_element(best, best.begin() + Finalists::most - 1, is_better);
    best.resize(Finalists::most);
    limit = best.back()->predicted_ns;
  };
  best.clear();
  for (Candidate& candidate : candidates) {
    const Variant& variant = *candidate.variant;
    if (candidate.predicted_ns <= limit && candidate.predicted_ns > 0 &&
        !candidate.is_only_if_tuned && variant.has_cost && &variant.schema() == problem.schema) {
      best.push_back(&candidate);
      if (best.size() == 3 * Finalists::most) keep_best();
    }
  }
  keep_best();
}

}  // namespace

std::string task_of(const Problem& problem) {
  std::string task = problem.schema->name;
  for (const std::size_t index : problem.schema->given_fields()) {
    const Field& field = problem.schema->fields[index];
    if (!field.names_the_task()) continue;
    const std::int64_t value = problem.values[index];
    const auto named = std::ranges::find(field.values, value, &NamedNumber::number);
    task += ' ' + field.name + '=';
    if (field.role == WW_FIELD_TYPE) {
      task += std::to_string(element_bits(value)) + "-bit";
    } else {
      task += named != field.values.end() ? named->name : std::to_string(value);
    }
  }
  return task;
}

Finalists::Finalists() {
  constexpr std::size_t usual_features = 96;
  members_.resize(3 * most);
  families_.resize(most / 4);
  knobs_.resize(most / 2);
  terms_.resize(most);
  terms_of_one_.resize(most);
  places_.resize(most);
  asked_.resize(usual_features);
  members_.clear();
}

void Finalists::gather(std::span<Candidate> candidates, const Problem& problem,
                       const TermsOf& terms_of) {
  problem_ = &problem;
  find_cheapest_few(candidates, problem, members_);
  std::ranges::sort(members_, {}, [](const Candidate* each) {
    return each->variant->order() * max_knob_settings + each->setting;
  });
  predicted_.fill(1);
  tile_ = {};
  for (NamedRows* rows : {&families_, &knobs_, &terms_}) rows->clear();
  for (std::size_t first = 0, end = 0; first < size(); first = end) {
    while (end < size() && members_[end]->variant == members_[first]->variant) ++end;
    gather_variant(first, end, terms_of);
  }
}

void Finalists::gather_variant(std::size_t first, std::size_t end, const TermsOf& terms_of) {
  const Variant& variant = *members_[first]->variant;
  Row& family = families_[place_for(families_, variant.family, 0, families_.size() - 1)].values;
  std::array<std::uint32_t, most> settings;
  for (std::size_t index = first; index < end; ++index) {
    family[index] = 1;
    predicted_[index] = static_cast<float>(members_[index]->predicted_ns);
    for (std::size_t axis = 0; axis < tile_.size(); ++axis)
      tile_[axis][index] = static_cast<float>(variant.tile[axis]);
    settings[index] = members_[index]->setting;
  }
  for (const auto& [name, values] : std::views::reverse(variant.knobs())) {
    const auto count = static_cast<std::uint32_t>(values.size());
    require_sound(count > 0);
    Row& row = knobs_[place_for(knobs_, name, no_knob, 0)].values;
    for (std::size_t index = first; index < end; ++index) {
      row[index] = static_cast<float>(values[settings[index] % count]);
      settings[index] /= count;
    }
  }
  for (std::size_t index = first; index < end; ++index) {
    terms_of((*this)[index], terms_of_one_);
    if (index == first) {
      places_.resize(terms_of_one_.size());
      for (std::size_t term = 0; term < places_.size(); ++term)
        places_[term] = place_for(terms_, terms_of_one_[term].name, 0, places_[term]);
    }
    require_sound(terms_of_one_.size() == places_.size());
    for (std::size_t term = 0; term < places_.size(); ++term)
      terms_[places_[term]].values[index] = static_cast<float>(terms_of_one_[term].nanoseconds);
  }
}

std::size_t Finalists::place_for(NamedRows& rows, std::string_view name, float absent,
                                 std::size_t guess) {
  // A catalog has one copy of a name, so its address mostly spares comparing the letters.
  if (guess < rows.size() && rows[guess].name.data() == name.data() &&
      rows[guess].name.size() == name.size()) {
    return guess;
  }
  const std::size_t place = std::ranges::find(rows, name, &NamedRow::name) - rows.begin();
  if (place == rows.size()) rows.push_back({name, filled(absent)});
  return place;
}

Finalists::Row Finalists::row_named(const NamedRows& rows, std::string_view name, float absent) {
  const auto found = std::ranges::find(rows, name, &NamedRow::name);
  return found != rows.end() ? found->values : filled(absent);
}

std::vector<Feature> Finalists::features() const {
  using enum Feature::Kind;
  std::vector<Feature> features = {{predicted, ""}};
  const auto add = [&](Feature::Kind kind, std::string_view name) {
    features.push_back({kind, std::string(name)});
  };
  for (const std::string_view axis : tile_axes) add(tile, axis);
  for (const std::size_t index : problem_->schema->given_fields()) {
    const Field& given = problem_->schema->fields[index];
    // Strides mostly follow the extents, and a task's types are meant to share the trees.
    if (given.role == WW_FIELD_STRIDE || given.role == WW_FIELD_TYPE) continue;
    add(field, given.name);
    if (given.role == WW_FIELD_EXTENT) add(lowest_bit, given.name);
  }
  for (const NamedRow& each : families_) add(family, each.name);
  for (const NamedRow& each : knobs_) add(knob, each.name);
  for (const NamedRow& each : terms_) {
    add(term, each.name);
    add(share, each.name);
  }
  return features;
}

Finalists::Row Finalists::values_of(const Feature& feature) const {
  using enum Feature::Kind;
  const std::string_view name = feature.name;
  switch (feature.kind) {
    case predicted:
      return predicted_;
    case term:
      return row_named(terms_, name, 0);
    case share: {
      Row row = row_named(terms_, name, 0);
      for (std::size_t index = 0; index < most; ++index) row[index] /= predicted_[index];
      return row;
    }
    case family:
      return row_named(families_, name, 0);
    case knob:
      return row_named(knobs_, name, no_knob);
    case tile: {
      const auto axis = std::ranges::find(tile_axes, name) - tile_axes.begin();
      if (axis == std::ssize(tile_axes)) break;
      return tile_[axis];
    }
    case field:
    case lowest_bit: {
      const std::optional<std::size_t> index = problem_->schema->find_field(name);
      const std::int64_t value = index ? problem_->values[*index] : 0;
      return filled(static_cast<float>(feature.kind == field ? value : lowest_bit_of(value)));
    }
  }
  return {};
}

void Finalists::correct(const Correction& correction) {
  asked_.clear();
  Row is_known{};
  for (const Feature& feature : correction.features) {
    const Row& row = asked_.emplace_back(values_of(feature));
    if (feature.kind != Feature::Kind::family) continue;
    for (std::size_t index = 0; index < most; ++index) is_known[index] += row[index];
  }
  const Row sums = has_vectors() ? sum_leaves_widely(correction.trees, asked_)
                                 : sum_leaves<16>(correction.trees, asked_);

  float total = 0, count = 0;
  for (std::size_t index = 0; index < size(); ++index) {
    total += is_known[index] * sums[index];
    count += is_known[index];
  }
  for (std::size_t index = 0; index < size(); ++index) {
    if (is_known[index] == 0) continue;
    const double percent = sums[index] - total / count;
    members_[index]->predicted_ns *= exponential(percent / 100);
  }
}

const Correction* correction_for(const Problem& problem, const CostModel* model) {
  if (model == nullptr || model->corrections.empty()) return nullptr;
  const auto found = model->corrections.find(task_of(problem));
  return found != model->corrections.end() ? &found->second : nullptr;
}

void correct_with_product(std::span<Candidate> candidates, const Problem& problem,
                          const CostModel* model, const TermsOf& terms_of) {
  const auto correct = [&](const Problem& each) {
    if (const Correction* correction = correction_for(each, model))
      Finalists(candidates, each, terms_of).correct(*correction);
  };
  correct(problem);
  if (const auto product = as_plain_product(problem)) correct(product->problem);
}

}  // namespace warpwright::runtime
