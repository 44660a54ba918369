#include "harness/verify/random_problems.hpp"

#include <algorithm>
#include <cmath>

#include "harness/numbers.hpp"
#include "harness/verify/draft.hpp"
#include "harness/verify/sketch.hpp"
#include "lib/status.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace warpwright::harness {
namespace {

// The standard distributions differ between libraries, and a seed must mean the same everywhere.
class Dice {
 public:
  explicit Dice(std::mt19937& random) : random_(random) {}

  int64_t below(int64_t limit) { return static_cast<int64_t>(random_() % limit); }
  bool chance(double share) { return below(1000) < 1000 * share; }

  template <typename Items>
  auto one_of(const Items& items) {
    return items[below(std::ssize(items))];
  }

  // Every power of two up to `most` is as likely.
  int64_t any(int64_t most) { return std::llround(std::pow(most, below(1001) / 1000.0)); }

  // Half are rounded, since fast paths need that.
  int64_t extent(int64_t most) {
    const int64_t drawn = any(most);
    const int64_t unit = one_of(std::array{1, 1, 1, 8, 16, 64});
    return unit > most ? drawn : (drawn + unit - 1) / unit * unit;
  }

 private:
  std::mt19937& random_;
};

template <typename Outline>
bool is_valid(const Outline& outline) {
  try {
    to_runtime(outline.build());
    return true;
  } catch (const std::invalid_argument&) {
    return false;
  } catch (const runtime::StatusError&) {
    return false;
  }
}

// Takes on each aspect by its chance, unless that makes the problem invalid.
template <typename Outline, typename Aspects>
std::optional<Problem> mixed(Outline outline, const Aspects& aspects, Dice& dice) {
  if (!is_valid(outline)) return std::nullopt;
  for (const auto& [chance, choices] : aspects) {
    if (!dice.chance(chance)) continue;
    Outline changed = outline;
    dice.one_of(choices)(changed);
    if (is_valid(changed)) outline = changed;
  }
  return outline.build();
}

std::optional<Problem> product(const std::string& dtype, int64_t most, Dice& dice) {
  Settings settings = {{"dtype", dtype}, {"op", dice.one_of(std::array{"nn", "nt", "tn", "tt"})}};
  for (const char* name : {"m", "n", "k"}) settings[name] = std::to_string(dice.extent(most));
  if (dice.chance(0.25)) settings["type_d"] = "f32";
  Draft draft = {make_problem(settings)};
  if (is_8_bit_float(draft.type_a)) {
    draft.type_b = dice.one_of(std::array{WW_TYPE_E4M3, WW_TYPE_E5M2});
  }
  if (dice.chance(0.04)) draft.rounding = WW_ROUND_STOCHASTIC;
  return mixed(draft, features(), dice);
}

Geometry any_geometry(bool may_dilate, Dice& dice) {
  Geometry geometry = {static_cast<int>(dice.one_of(std::array{1, 2, 2, 2, 3}))};
  const bool is_square = dice.chance(0.4);
  for (int axis = 3 - geometry.rank; axis < 3; ++axis) {
    const int64_t window = dice.any(std::array{40, 14, 6}[geometry.rank - 1]);
    const int64_t stride = dice.chance(0.4) ? 1 : dice.any(2 * window + 2);
    const int64_t dilation = may_dilate && dice.chance(0.25) ? dice.any(9) : 1;
    const int64_t reach = (window - 1) * dilation + 1;
    const int64_t pad = dice.chance(0.3) ? reach / 2 : dice.any(reach + 3) - 1;
    for (int each = axis; each < 3 && (each == axis || is_square); ++each) {
      geometry.window[each] = window, geometry.stride[each] = stride;
      geometry.dilation[each] = dilation, geometry.pad[each] = pad;
    }
    if (is_square) break;
  }
  return geometry;
}

std::optional<Problem> windowed(const std::string& operation, const std::string& dtype,
                                int64_t most, Dice& dice) {
  const bool is_pooling = operation == "pool";
  Sketch sketch = {operation, {{"dtype", dtype}}, dice.one_of(geometries())};
  // The listed windows reach the specialised kernels, which few free ones would.
  if (dice.chance(0.6)) sketch.geometry = any_geometry(!is_pooling, dice);
  const auto choose = [&](const char* name, size_t count) {
    sketch.settings[name] = dice.one_of(runtime::value_names(name).first(count));
  };
  choose("layout", 3);
  choose("pass", is_pooling ? 2 : 3);
  if (is_pooling) choose("mode", 4);
  if (!is_pooling && dtype.ends_with("f16") && dice.chance(0.25)) {
    sketch.settings["type_result"] = "f32";
  }
  if (!is_pooling && dice.chance(0.2)) sketch.settings["max_error_growth"] = "1000";
  sketch.n = dice.extent(most / 64 + 2);
  sketch.c = dice.extent(most / 8);
  sketch.k = dice.extent(most / 8);
  if (!is_pooling && dice.chance(0.2)) {
    sketch.groups = dice.extent(most / 16);
    sketch.c = dice.extent(most / 128 + 6);
    sketch.k = dice.chance(0.5) ? sketch.c : dice.extent(most / 128 + 6);
  }
  sketch.output = {dice.extent(4), dice.extent(most / 64 + 4), dice.extent(most / 64 + 4)};
  sketch.slack = dice.below(32);
  return mixed(sketch, aspects_of(operation), dice);
}

}  // namespace

void draw_data(Problem& problem, std::mt19937& random) {
  Dice dice(random);
  problem.data = dice.chance(0.5) ? data_bounded : data_integers;
  problem.seed = static_cast<int32_t>(dice.below(1000));
  if (operation_of(problem) == "pool") return;
  const bool is_f32 = dtype_of(problem) == "f32" && problem.type_d == WW_TYPE_F32 &&
                      problem.type_c == WW_TYPE_F32 && problem.type_bias == WW_TYPE_F32;
  if (is_f32 && dice.chance(0.2)) {
    problem.data = dice.chance(0.5) ? data_tiny : data_huge;
  } else if (!is_integer(problem.type_a) && dice.chance(0.35)) {
    problem.planted =
        dice.one_of(std::array{planted_inf, planted_inf, planted_nan, planted_outlier});
    if (problem.planted == planted_outlier) problem.data = data_bounded;
  }
}

RandomProblems::RandomProblems(const std::vector<std::string>& operations,
                               const std::vector<std::string>& dtypes, bool keep_small)
    : keep_small_(keep_small) {
  for (const std::string& operation : operations) {
    std::vector<std::string> types = dtype_names(operation);
    std::erase_if(types, [&](const std::string& type) {
      return !dtypes.empty() && std::ranges::count(dtypes, type) == 0;
    });
    if (!types.empty()) dtypes_by_operation_.emplace_back(operation, types);
  }
  if (dtypes_by_operation_.empty()) {
    throw Error(Failure::bad_input, join(operations, ", ") + " has no type " + join(dtypes, ", "));
  }
}

Problem RandomProblems::draw(std::mt19937& random) const {
  Dice dice(random);
  const auto [operation, types] = dice.one_of(dtypes_by_operation_);
  const std::string dtype = dice.one_of(types);
  const int64_t most = keep_small_ ? 160 : 4096;
  const double most_operations = keep_small_ ? 2e6 : 1e10;
  const int64_t most_bytes = keep_small_ ? 1 << 18 : 1 << 27;
  while (true) {
    std::optional<Problem> problem =
        operation == "gemm" ? product(dtype, most, dice) : windowed(operation, dtype, most, dice);
    if (!problem || problem->operations() > most_operations) continue;
    const auto bytes = {layout_of_a(*problem).span_bytes(), layout_of_b(*problem).span_bytes(),
                        layout_of_d(*problem).span_bytes()};
    if (std::max(bytes) > most_bytes) continue;
    draw_data(*problem, random);
    return *problem;
  }
}

}  // namespace warpwright::harness
