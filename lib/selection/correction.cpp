#include "lib/selection/correction.hpp"

#include <cmath>

#include "lib/expression/program.hpp"
#include "lib/operations/product.hpp"

namespace warpwright::runtime {
namespace {

// One of a variant's knobs, as a function of the setting. It is -1 if there is none of that name.
class KnobValue {
 public:
  KnobValue(const Variant& variant, std::string_view name) {
    const std::vector<format::Knob>& knobs = variant.knobs();
    for (auto knob = knobs.rbegin(); knob != knobs.rend() && values_.empty(); ++knob) {
      require_sound(!knob->values.empty());
      if (knob->name == name) {
        values_ = knob->values;
      } else {
        period_ = saturating_multiply(period_, std::ssize(knob->values));
      }
    }
  }

  std::int64_t operator()(std::size_t setting) const {
    if (values_.empty()) return -1;
    const std::int64_t turn = quotient(static_cast<std::int64_t>(setting), period_);
    return values_[turn - quotient(turn, std::ssize(values_)) * std::ssize(values_)];
  }

 private:
  std::span<const std::int64_t> values_;
  std::int64_t period_ = 1;
};

std::int64_t lowest_bit_of(std::int64_t value) { return value > 0 ? value & -value : 0; }

constexpr std::array<std::string_view, 3> tile_axes = {"0", "1", "2"};

// Passes all finalists through the tree, four at a time.
void add_leaves(const Correction::Tree& tree, std::span<const Finalists::Row> features,
                Finalists::Row& sums) {
  using Floats [[gnu::vector_size(16)]] = float;
  using Integers [[gnu::vector_size(16)]] = std::int32_t;
  constexpr std::size_t parts = Finalists::most / 4;
  Integers leaves[parts] = {};
  for (const auto [feature, threshold] : tree.questions) {
    require_sound(feature < features.size());
#pragma GCC unroll 8
    for (std::size_t part = 0; part < parts; ++part) {
      Floats values;
      std::memcpy(&values, &features[feature][4 * part], sizeof values);
      leaves[part] += leaves[part] - (values > threshold);  // True is -1.
    }
  }
#pragma GCC unroll 32
  for (std::size_t index = 0; index < Finalists::most; ++index)
    sums[index] += tree.leaves[leaves[index / 4][index % 4]];
}

// In no order.
std::vector<Candidate*> cheapest_few(std::span<Candidate> candidates, const Problem& problem) {
  const auto is_better = [](const Candidate* one, const Candidate* other) {
    if (one->predicted_ns != other->predicted_ns) return one->predicted_ns < other->predicted_ns;
    return std::pair(one->variant->order(), one->setting) <
           std::pair(other->variant->order(), other->setting);
  };
  std::vector<Candidate*> best;
  best.reserve(candidates.size());
  for (Candidate& candidate : candidates) {
    const Variant& variant = *candidate.variant;
    if (!candidate.is_only_if_tuned && variant.has_cost && candidate.predicted_ns > 0 &&
        &variant.schema() == problem.schema) {
      best.push_back(&candidate);
    }
  }
  if (best.size() > Finalists::most) {
    std::ranges::nth_element(best, best.begin() + Finalists::most, is_better);
    best.resize(Finalists::most);
  }
  return best;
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

Finalists::Finalists(std::span<Candidate> candidates, const Problem& problem,
                     const TermsOf& terms_of)
    : problem_(problem), members_(cheapest_few(candidates, problem)) {
  std::ranges::sort(members_, {}, [](const Candidate* each) {
    return std::pair(each->variant->order(), each->setting);
  });
  variants_.reserve(size());
  for (std::size_t index = 0; index < size(); ++index) {
    const Variant* variant = members_[index]->variant;
    if (index + 1 == size() || members_[index + 1]->variant != variant)
      variants_.emplace_back(variant, index + 1);
  }
  predicted_.fill(1);
  for (std::size_t index = 0; index < size(); ++index)
    predicted_[index] = static_cast<float>(members_[index]->predicted_ns);
  gather_terms(terms_of);
}

void Finalists::gather_terms(const TermsOf& terms_of) {
  terms_.reserve(most);
  std::vector<std::size_t> places;  // In terms_, of the last finalist's terms.
  for (std::size_t index = 0; index < size(); ++index) {
    const CostTerms terms = terms_of((*this)[index]);
    places.resize(terms.size(), SIZE_MAX);
    for (std::size_t term = 0; term < terms.size(); ++term) {
      const std::string_view name = terms[term].name;
      std::size_t& place = places[term];
      // A catalog has one copy of a name, so its address mostly spares comparing the letters.
      const bool is_known = place < terms_.size() && terms_[place].name.data() == name.data() &&
                            terms_[place].name.size() == name.size();
      if (!is_known) place = std::ranges::find(terms_, name, &Term::name) - terms_.begin();
      if (place == terms_.size()) terms_.push_back({name, {}});
      terms_[place].nanoseconds[index] = static_cast<float>(terms[term].nanoseconds);
    }
  }
}

std::vector<Feature> Finalists::features() const {
  using enum Feature::Kind;
  std::vector<Feature> features = {{predicted, ""}};
  const auto add = [&](Feature::Kind kind, std::string_view name) {
    features.push_back({kind, std::string(name)});
  };
  for (const std::string_view axis : tile_axes) add(tile, axis);
  for (const std::size_t index : problem_.schema->given_fields()) {
    const Field& given = problem_.schema->fields[index];
    // Strides mostly follow the extents, and a task's types are meant to share the trees.
    if (given.role == WW_FIELD_STRIDE || given.role == WW_FIELD_TYPE) continue;
    add(field, given.name);
    if (given.role == WW_FIELD_EXTENT) add(lowest_bit, given.name);
  }
  for (const Candidate* candidate : members_) {
    add(family, candidate->variant->family);
    for (const format::Knob& each : candidate->variant->knobs()) add(knob, each.name);
  }
  for (const Term& each : terms_) {
    add(term, each.name);
    add(share, each.name);
  }
  return features;
}

template <typename Value>
Finalists::Row Finalists::each_variant(Value value_of) const {
  Row row{};
  std::size_t index = 0;
  for (const auto& [variant, end] : variants_) {
    const auto value = value_of(*variant);
    for (; index < end; ++index) {
      if constexpr (std::is_arithmetic_v<decltype(value)>) {
        row[index] = static_cast<float>(value);
      } else {
        row[index] = static_cast<float>(value(members_[index]->setting));
      }
    }
  }
  return row;
}

Finalists::Row Finalists::terms_named(std::string_view name) const {
  const auto found = std::ranges::find(terms_, name, &Term::name);
  return found != terms_.end() ? found->nanoseconds : Row{};
}

Finalists::Row Finalists::values_of(const Feature& feature) const {
  using enum Feature::Kind;
  const std::string_view name = feature.name;
  switch (feature.kind) {
    case predicted:
      return predicted_;
    case term:
      return terms_named(name);
    case share: {
      Row row = terms_named(name);
      for (std::size_t index = 0; index < most; ++index) row[index] /= predicted_[index];
      return row;
    }
    case family:
      return each_variant([&](const Variant& variant) { return variant.family == name; });
    case knob:
      return each_variant([&](const Variant& variant) { return KnobValue(variant, name); });
    case tile: {
      const auto axis = std::ranges::find(tile_axes, name) - tile_axes.begin();
      if (axis == std::ssize(tile_axes)) break;
      return each_variant([&](const Variant& variant) { return variant.tile[axis]; });
    }
    case field:
    case lowest_bit: {
      const std::optional<std::size_t> index = problem_.schema->find_field(name);
      const std::int64_t value = index ? problem_.values[*index] : 0;
      const std::int64_t asked = feature.kind == field ? value : lowest_bit_of(value);
      Row row;
      row.fill(static_cast<float>(asked));
      return row;
    }
  }
  return {};
}

void Finalists::correct(const Correction& correction) {
  std::vector<Row> rows;
  rows.reserve(correction.features.size());
  Row is_known{};
  for (const Feature& feature : correction.features) {
    const Row& row = rows.emplace_back(values_of(feature));
    if (feature.kind != Feature::Kind::family) continue;
    for (std::size_t index = 0; index < most; ++index) is_known[index] += row[index];
  }

  Row sums{};
  for (const Correction::Tree& tree : correction.trees) add_leaves(tree, rows, sums);

  float total = 0, count = 0;
  for (std::size_t index = 0; index < size(); ++index) {
    total += is_known[index] * sums[index];
    count += is_known[index];
  }
  for (std::size_t index = 0; index < size(); ++index) {
    if (is_known[index] == 0) continue;
    const double percent = sums[index] - total / count;
    members_[index]->predicted_ns *= std::exp(percent / 100);
  }
}

void correct(std::span<Candidate> candidates, const Problem& problem, const CostModel* model,
             const TermsOf& terms_of) {
  if (model == nullptr || model->corrections.empty()) return;
  const auto found = model->corrections.find(task_of(problem));
  if (found != model->corrections.end())
    Finalists(candidates, problem, terms_of).correct(found->second);
}

void correct_with_product(std::span<Candidate> candidates, const Problem& problem,
                          const CostModel* model, const TermsOf& terms_of) {
  correct(candidates, problem, model, terms_of);
  if (const auto product = as_plain_product(problem))
    correct(candidates, product->problem, model, terms_of);
}

}  // namespace warpwright::runtime
