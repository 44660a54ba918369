#include "harness/verify/space.hpp"

#include <fmt/core.h>

#include <set>

#include "harness/verify/edge_cases.hpp"

namespace warpwright::harness {
namespace {

using runtime::Field;

constexpr double most_signatures = 128;
constexpr int probe_count = 150, mixture_count = 24;

double elements_of(const Problem& problem) {
  double count = 0;
  for (const Tensor& tensor : tensors_of(problem)) count += tensor.elements();
  return count;
}

}  // namespace

Dice::Dice(uint64_t seed, std::string_view name) {
  std::vector<uint32_t> entropy(name.begin(), name.end());
  entropy.insert(entropy.end(), {static_cast<uint32_t>(seed), static_cast<uint32_t>(seed >> 32)});
  std::seed_seq sequence(entropy.begin(), entropy.end());
  random_.seed(sequence);
}

int64_t Dice::extent(int64_t most) {
  const int64_t drawn = any(most), unit = one_of(std::array{1, 1, 1, 8, 16, 64});
  return unit > most ? drawn : (drawn + unit - 1) / unit * unit;
}

Settings settings_of(const Size& size) {
  Settings settings;
  for (const auto& [name, extent] : size) settings[name] = std::to_string(extent);
  return settings;
}

std::unique_ptr<Space> Space::of(const Schema& schema, const Words& dtypes, bool keep_small) {
  if (schema.name == "gemm") return make_product_space(schema, dtypes, keep_small);
  if (is_windowed(schema)) return make_window_space(schema, dtypes, keep_small);
  auto space = std::make_unique<Space>(schema, dtypes, keep_small);
  const bool names_weights = !dtypes.empty() && std::ranges::all_of(dtypes, is_quantized);
  space->add_declared(names_weights ? Words{"weights"} : Words());
  return space;
}

Space::Space(const Schema& schema, const Words& dtypes, bool keep_small)
    : schema(schema), keep_small(keep_small) {
  for (const std::string& dtype : dtype_names(schema)) {
    if (dtypes.empty() ? is_quantized(dtype) : std::ranges::count(dtypes, dtype) == 0) continue;
    signatures.push_back(Draft(schema).with({{"dtype", dtype}}));
  }
  if (type_field_of(schema) == nullptr && dtypes.empty()) signatures.emplace_back(schema);
}

void Space::vary(const std::string& field) {
  const auto& values = schema.fields[schema.find_field(field).value()].values;
  for (const Draft& draft : std::exchange(signatures, {})) {
    for (const runtime::NamedNumber& value : values)
      signatures.push_back(draft.with({{field, value.name}}));
  }
}

void Space::add_feature(double chance, const Words& choices) {
  Feature& feature = features.emplace_back(Feature{chance});
  for (const std::string& choice : choices) feature.choices.push_back(parse_settings(choice));
}

void Space::add_layout_features(const Settings& needs) {
  // However many strides there are, some mixtures keep them all aligned.
  const double strides = std::ranges::count(schema.fields, WW_FIELD_STRIDE, &Field::role);
  const double share = 8 / std::max(strides * strides / 8, 8.0);
  for (size_t index = 0; index < schema.fields.size(); ++index) {
    const Field& field = schema.fields[index];
    if (field.role != WW_FIELD_STRIDE && field.role != WW_FIELD_ALIGNMENT) continue;
    const std::optional<Use> use = use_of(schema, index);
    if (!use) continue;
    std::string needed;
    for (const std::string& name : {schema.tensors[use->tensor].name, field.name}) {
      if (needs.contains(name)) needed += "," + needs.at(name);
    }
    Words choices = {"1", "4", "8"};
    if (field.role == WW_FIELD_STRIDE) {
      choices = {"roomy", "dense", "odd", "half_aligned", "word_aligned"};
      if (needs.contains(field.name) || field.value == "1") choices.resize(3);
      if (schema.tensors[use->tensor].access == WW_READ && !field.name.starts_with("ld") &&
          !saved_output(schema, use->tensor))
        choices.emplace_back("shared");
    }
    for (std::string& choice : choices) choice = fmt::format("{}={}{}", field.name, choice, needed);
    const double chance = field.role == WW_FIELD_STRIDE && field.value != "1" ? 0.4 : 0.12;
    add_feature(needed.empty() ? chance * share : chance / 6, choices);
  }
}

void Space::add_declared(const Words& taken) {
  double combinations = 1;
  for (const Field& field : schema.fields) combinations *= std::max<size_t>(field.values.size(), 1);
  Dice dice(0, schema.name);
  Feature together = {0.15, std::vector<Settings>(mixture_count)};  // Some values need others.
  std::vector<Settings> modes;
  Settings odd;
  for (const Field& field : schema.fields) {
    if (field.role == WW_FIELD_STRIDE && field.value != "1") odd[field.name] = "odd";
    if (&field == type_field_of(schema) || std::ranges::count(taken, field.name) > 0) continue;
    // If there are many modes, those with a default are options that come and go.
    const bool is_option = !field.value.empty() && field.shown != Field::Shown::always;
    if (field.is_of_kind() && (combinations <= most_signatures || !is_option)) {
      vary(field.name);
      continue;
    }
    Feature feature = {!is_option ? 0.7 : field.is_of_kind() ? 0.4 : 0.2};
    for (const int64_t value : field.trials)
      feature.choices.push_back({{field.name, std::to_string(value)}});
    for (const runtime::NamedNumber& value : field.values) {
      feature.choices.push_back(modes.emplace_back(Settings{{field.name, value.name}}));
    }
    if (feature.choices.empty()) continue;
    // A second draw makes up for one that the variant refuses.
    features.insert(features.end(), is_option ? 1 : 2, feature);
    for (Settings& settings : together.choices) {
      if (is_option && dice.chance(0.6)) settings.merge(dice.one_of(feature.choices));
    }
  }
  std::erase(together.choices, Settings());
  if (!together.choices.empty()) features.push_back(together);
  insisted.push_back(odd);
  insisted.insert(insisted.end(), modes.begin(), modes.end());
  insisted.insert(insisted.end(), together.choices.begin(), together.choices.end());
  for (const runtime::Scalar& scalar : schema.scalars) {
    Words choices;
    for (const double value : scalar.trials) {
      choices.push_back(scalar.type == WW_TYPE_F32 ? fmt::format("{}={}", scalar.name, value)
                                                   : fmt::format("{}={:.0f}", scalar.name, value));
    }
    if (!choices.empty()) add_feature(0.5, choices);
  }
  for (size_t tensor = 0; tensor < schema.tensors.size(); ++tensor) {
    if (output_over(schema, tensor)) add_feature(0.25, {schema.tensors[tensor].name + "=in_place"});
  }
  add_layout_features({});
}

// The tile, and a small side for each other extent that has neither a default nor values to try.
Size Space::sides_of(const Variant& variant) const {
  Size sides;
  const Words required = required_extents(schema);
  for (const std::string& name : required) {
    if (schema.fields[*schema.find_field(name)].trials.empty())
      sides[name] = required.size() > 3 ? 2 : 4;
  }
  for (const auto& [name, side] : variant.tile_fields) sides[name] = std::max<int64_t>(side, 2);
  return sides;
}

// Random extents, of which those in the tile are whole tiles. The smallest come first.
std::vector<Settings> Space::probes(const Variant& variant) const {
  Dice dice(0, schema.name);
  std::multimap<double, Size> by_volume;
  for (int probe = 0; probe < probe_count; ++probe) {
    // Rules often want extents to be equal, and variants want them to be a power of two.
    const int64_t common = int64_t{1} << probe % 14;
    Size size;
    for (const std::string& name : required_extents(schema)) {
      const std::vector<int64_t>& trials = schema.fields[*schema.find_field(name)].trials;
      size[name] = !trials.empty()                  ? dice.one_of(trials)
                   : probe < 14 || dice.chance(0.5) ? common
                                                    : dice.extent(4096);
    }
    for (const auto& [name, side] : variant.tile_fields)
      size[name] = side * (probe % 4 < 3 ? 1 : dice.any(64));
    double volume = 1;
    for (const auto& [name, extent] : size) volume *= extent;
    by_volume.emplace(volume, size);
  }
  std::vector<Settings> all;
  for (const auto& [volume, size] : by_volume) {
    if (all.empty() || all.back() != settings_of(size)) all.push_back(settings_of(size));
  }
  for (const Field& field : schema.fields) {
    if (field.role == WW_FIELD_EXTENT && field.least == 0)
      all.emplace_back(all[0])[field.name] = "0";
  }
  return all;
}

Size Space::ragged(const Variant& variant, bool is_even) const {
  Size size = sides_of(variant);
  for (auto& [name, side] : size) side += is_even && side >= 16 ? 16 : is_even ? side : 3;
  return size;
}

// Each extent in turn goes around its side of the tile, and then far beyond it.
void Space::add_cases(CaseBuilder& builder) const {
  const Size sides = sides_of(builder.variant);
  for (const auto& [name, side] : sides) {
    for (const int64_t edge : std::set<int64_t>{1, 2, side / 2 + 1, side - 1, side, side + 1,
                                                2 * side, 2 * side + 8, 31, 33}) {
      Size size = ragged(builder.variant, builder.dice.chance(0.3));
      size[name] = edge;
      builder.add_mixed(size);
    }
    std::vector<int64_t> lengths = {9 * side + 5, (builder.sm_count + 1) * side - 1, 264};
    if (!keep_small) lengths.insert(lengths.end(), {1031, 4096, 16392, 70001});
    for (const int64_t length : lengths) {
      Size size = sides;
      for (auto& [other, extent] : size)
        extent = other == name ? length : std::min<int64_t>(extent, 8) / 2;
      builder.add_large(size);
    }
  }
  for (const int64_t extent : {1, 16, 37, 37, 37}) {
    Size equal = sides;
    for (auto& [name, side] : equal) side = extent;
    builder.add_mixed(equal);
  }
  for (const Field& field : schema.fields) {
    if (field.role != WW_FIELD_EXTENT || field.least > 0) continue;
    Size size = ragged(builder.variant, false);
    size[field.name] = 0;
    builder.add_mixed(size, 0.5);
  }
}

Draft Space::draw(Dice& dice) const {
  Size size;
  for (const std::string& name : required_extents(schema)) {
    const std::vector<int64_t>& trials = schema.fields[*schema.find_field(name)].trials;
    size[name] = trials.empty() ? dice.extent(keep_small ? 160 : 4096) : dice.one_of(trials);
  }
  return dice.one_of(signatures).with(settings_of(size));
}

// A declared reference is a plain loop for each element, and on the emulator it is emulated too.
double Space::cost(const Problem& problem) const {
  const bool is_built_in = schema.is_built_in();
  const double most_operations = keep_small ? (is_built_in ? 1e8 : 1e6) : 4e10;
  const double most_elements = keep_small ? (is_built_in ? 4e6 : 4e4) : (is_built_in ? 4e8 : 4e7);
  return std::max(problem.operations() / most_operations, elements_of(problem) / most_elements);
}

void draw_data(Problem& problem, Dice& dice) {
  problem.data = dice.chance(0.5) ? data_bounded : data_integers;
  problem.seed = static_cast<int32_t>(dice.below(1000));
  const auto is_f32 = [](const Tensor& tensor) { return tensor.type == WW_TYPE_F32; };
  if (problem.schema->is_built_in() && dtype_of(problem) == "f32" &&
      std::ranges::all_of(tensors_of(problem), is_f32) && dice.chance(0.2)) {
    problem.data = dice.chance(0.5) ? data_tiny : data_huge;
  } else if (!is_integer(problem.type()) && dice.chance(0.35)) {
    problem.planted =
        dice.one_of(std::array{planted_inf, planted_inf, planted_nan, planted_outlier});
    if (problem.planted == planted_outlier) problem.data = data_bounded;
  }
}

std::optional<Problem> random_problem(const Space& space, Dice& dice) {
  Draft draft = space.draw(dice);
  std::optional<Problem> problem = draft.build();
  for (const auto& [chance, choices] : space.features) {
    if (!problem || !dice.chance(chance)) continue;
    const Draft changed = draft.with(dice.one_of(choices));
    if (const std::optional<Problem> valid = changed.build()) {
      draft = changed;
      problem = valid;
    }
  }
  if (!problem) return std::nullopt;
  // They are many, so they are smaller than edge cases.
  const bool is_small = space.keep_small;
  if (problem->operations() > (is_small ? 2e6 : 1e10) ||
      elements_of(*problem) > (is_small ? 2e5 : 6e7) ||
      space.cost(*problem) > (is_small ? 1 : 0.25)) {
    return std::nullopt;
  }
  draw_data(*problem, dice);
  return problem;
}

}  // namespace warpwright::harness
