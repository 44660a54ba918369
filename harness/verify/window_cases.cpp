#include "harness/verify/window_cases.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "harness/verify/random_problems.hpp"

namespace warpwright::harness {
namespace {

constexpr size_t usual_geometries = 9;

std::vector<Settings> signatures_of(const std::string& operation,
                                    const std::vector<std::string>& dtypes) {
  std::vector<Settings> all;
  for (const std::string& dtype : dtype_names(operation)) {
    if (!dtypes.empty() && std::ranges::count(dtypes, dtype) == 0) continue;
    all.push_back({{"dtype", dtype}});
    if (operation == "conv" && dtype.ends_with("f16")) {
      all.push_back({{"dtype", dtype}, {"type_result", "f32"}});
    }
  }
  const auto vary = [&all](const char* name, size_t count) {
    for (const Settings& settings : std::exchange(all, {})) {
      for (const std::string_view value : runtime::value_names(name).first(count)) {
        all.emplace_back(settings)[name] = value;
      }
    }
  };
  for (Settings& settings : all) {
    if (operation == "conv") settings["max_error_growth"] = "1000000";
  }
  vary("layout", 3);
  vary("pass", operation == "conv" ? 3 : 2);
  if (operation == "pool") vary("mode", 4);
  return all;
}

// Each kind of variant accepts one of these: general, first-layer, depthwise or wide-only.
std::vector<Sketch> probes_of(const std::string& operation, const Settings& signature) {
  std::vector<std::array<int64_t, 3>> channels = {{1, 64, 64}, {1, 256, 256}};
  if (operation == "conv") channels.insert(channels.end(), {{1, 3, 64}, {64, 1, 1}, {1, 1, 32}});
  std::vector<Sketch> all;
  for (const auto& [groups, c, k] : channels) {
    for (const Geometry& geometry : std::span(geometries()).first(usual_geometries)) {
      all.push_back({operation, signature, geometry, 32, groups, c, k});
    }
  }
  if (operation == "pool") all.emplace_back(all.front()).settings["j"] = "2";
  if (operation == "pool")
    all.push_back({operation, signature, {2, {1, 5, 7}}, 3, 1, 24, 24, {1, 1, 1}});
  return all;
}

struct Size {
  int64_t n, c, k;
  Geometry::Axes output;
};

// Makes one variant's cases.
class Builder {
 public:
  Builder(const Library& library, const Candidate& variant, std::vector<Sketch> starts,
          const EdgeCases::Options& options)
      : library_(library),
        variant_(variant),
        starts_(std::move(starts)),
        keep_small_(options.keep_small),
        random_(random_for(variant, options.seed)) {
    // Neighbours then differ in more than their last setting.
    for (size_t index = starts_.size(); index > 1; --index) {
      std::swap(starts_[index - 1], starts_[random_() % index]);
    }
  }

  void add_ragged() { add(mixed(ragged(next_start()))); }

  void add_every_signature() {
    for (const Sketch& start : starts_) add(mixed(ragged(start), 0.7));
  }

  // Each pass has its own way to go wrong with each window.
  void add_every_geometry() {
    std::set<std::string> passes;
    for (const Sketch& start : starts_) passes.insert(start.settings.at("pass"));
    for (const Geometry& geometry : geometries()) {
      for (const std::string& pass : passes) {
        const Sketch* start = &next_start();
        while (start->settings.at("pass") != pass) start = &next_start();
        Sketch sketch = resized(*start, {between(1, 3),
                                         between(1, 20),
                                         between(1, 20),
                                         {between(1, 3), between(1, 9), between(1, 11)}});
        if (attempt(sketch, [&](Sketch& it) { it.geometry = geometry; })) add(mixed(sketch, 0.5));
      }
    }
  }

  void add_every_aspect() {
    for (const Aspect& aspect : aspects_of(starts_[0].operation)) {
      for (const Alteration& choice : aspect.choices) {
        Sketch sketch = random_() % 3 == 0 ? even(next_start()) : ragged(next_start());
        if (attempt(sketch, choice)) add(sketch);
      }
    }
  }

  // A tile's sides may lie along the channels, the batch or the pixels, so each is tried on all.
  void add_tile_edges() {
    std::set<int64_t> edges = {1, 2};
    for (const int axis : {0, 1, 2}) edges.insert({tile(axis) - 1, tile(axis), tile(axis) + 1});
    for (const int64_t edge : edges) {
      const int64_t few = between(1, 12);
      for (const Size& size : {Size{2, edge, few, {1, 3, 5}}, Size{2, few, edge, {2, 4, 3}},
                               Size{edge, few, 9, {1, 2, 2}}, Size{1, 9, few, {1, 1, edge}},
                               Size{1, few, few, {1, edge, 2}}}) {
        add(mixed(resized(next_start(), size), 0.5));
      }
    }
  }

  // Long sums reach the splits; more tiles than SMs reach persistent loops and last waves.
  void add_large() {
    const int64_t sm_count = library_.device_info().sm_count;
    std::vector<Size> sizes = {{1, 9 * tile(2), 8, {1, 4, 5}},
                               {1, 8, 9 * tile(2), {1, 5, 4}},
                               {5, 8, 8, {1, 23, 21}},
                               {3, 8, 8, {1, sm_count / 2 + 1, tile(0) - 1}}};
    if (!keep_small_) {
      sizes.insert(sizes.end(), {{1, 16, 24, {1, 257, 259}},
                                 {64, 64, 64, {1, 28, 28}},
                                 {33, 136, 264, {1, 13, 13}},
                                 {8, 1024, 512, {1, 7, 7}},
                                 {128, 256, 256, {1, 14, 14}}});
    }
    for (const Size& size : sizes) {
      if (!keep_small_) add(resized(next_start(), size), true);
      add(mixed(resized(next_start(), size)), true);
    }
  }

  std::vector<EdgeCase> take() { return std::move(cases_); }

 private:
  int64_t tile(int axis) const { return std::clamp<int64_t>(variant_.tile[axis], 2, 512); }
  int64_t between(int64_t least, int64_t most) { return least + random_() % (most - least + 1); }
  const Sketch& next_start() { return starts_[next_start_++ % starts_.size()]; }

  std::optional<Problem> legal_problem(const Sketch& sketch) const {
    try {
      const Problem problem = sketch.build();
      if (library_.accepts(problem, variant_.variant)) return problem;
    } catch (const std::invalid_argument&) {  // NOLINT(bugprone-empty-catch)
    }
    return std::nullopt;
  }

  // A change must leave the sketch legal, and either affordable or cheaper than it was.
  bool attempt(Sketch& sketch, const Alteration& change) const {
    Sketch changed = sketch;
    change(changed);
    const std::optional<Problem> problem = legal_problem(changed);
    const double most = keep_small_ ? 1e8 : 4e10;
    if (!problem) return false;
    if (problem->operations() > most && problem->operations() > sketch.build().operations()) {
      return false;
    }
    sketch = changed;
    return true;
  }

  // The wanted extent or, failing that, the nearest rounder one, or a part of it.
  void resize(Sketch& sketch, const std::function<int64_t&(Sketch&)>& extent,
              int64_t wanted) const {
    for (const int64_t part : {wanted, wanted / 2 + 1, (wanted - 1) % 4 + 1}) {
      for (int64_t unit = 1; unit <= 128; unit *= 2) {
        const int64_t rounded = (part + unit - 1) / unit * unit;
        if (attempt(sketch, [&](Sketch& it) { extent(it) = rounded; })) return;
      }
    }
  }

  Sketch resized(Sketch sketch, const Size& size) {
    attempt(sketch, [&](Sketch& it) { it.slack = between(0, 3); });
    resize(sketch, &Sketch::n, size.n);
    for (const int axis : {0, 1, 2}) {
      resize(
          sketch, [axis](Sketch& it) -> int64_t& { return it.output[axis]; }, size.output[axis]);
    }
    // Shrinking first leaves room for the other to grow.
    if (size.k < sketch.k) resize(sketch, &Sketch::k, size.k);
    resize(sketch, sketch.groups > 1 ? &Sketch::groups : &Sketch::c, size.c);
    resize(sketch, &Sketch::k, size.k);
    return sketch;
  }

  // Whole and partial tiles in every direction.
  Sketch beyond_a_tile(const Sketch& start, int64_t n, int64_t more) {
    const auto side = static_cast<int64_t>(std::sqrt(tile(0) / n));
    Size size = {n, tile(2) + more, tile(1) + more, {2, side + 1, side + 2}};
    if (start.operation == "pool" || start.groups > 1) size.c = size.k;
    if (start.settings.at("pass") == "input_gradient") std::swap(size.c, size.k);
    return resized(start, size);
  }
  Sketch ragged(const Sketch& start) { return beyond_a_tile(start, 3, 3); }
  Sketch even(const Sketch& start) { return beyond_a_tile(start, 8, 16); }

  // With a random mixture of the changes that it accepts.
  Sketch mixed(Sketch sketch, double boost = 1) {
    for (const Aspect& aspect : aspects_of(sketch.operation)) {
      const bool is_wanted = random_() % 1000 < 1000 * aspect.chance * boost;
      const Alteration& choice = aspect.choices[random_() % aspect.choices.size()];
      if (is_wanted) attempt(sketch, choice);
    }
    return sketch;
  }

  void add(const Sketch& sketch, bool is_large = false) {
    Problem problem = sketch.build();
    if (!seen_.insert(describe(problem)).second) return;
    draw_data(problem, random_);
    cases_.push_back({problem, is_large});
  }

  const Library& library_;
  const Candidate& variant_;
  std::vector<Sketch> starts_;
  bool keep_small_;
  std::mt19937 random_;
  size_t next_start_ = 0;
  std::set<std::string> seen_;
  std::vector<EdgeCase> cases_;
};

}  // namespace

WindowCases::WindowCases(const Library& library, const std::string& operation,
                         EdgeCases::Options options)
    : library_(library), options_(std::move(options)) {
  for (const Settings& signature : signatures_of(operation, options_.dtypes)) {
    std::vector<Probe>& probes = probes_.emplace_back();
    for (const Sketch& sketch : probes_of(operation, signature)) {
      probes.push_back({sketch, sketch.build()});
    }
  }
}

std::vector<Sketch> WindowCases::starting_points(const Candidate& variant) const {
  std::vector<Sketch> starts;
  for (const std::vector<Probe>& probes : probes_) {
    const auto found = std::ranges::find_if(probes, [&](const Probe& probe) {
      return library_.accepts(probe.problem, variant.variant);
    });
    if (found == probes.end()) continue;
    starts.push_back(found->sketch);
    if (variant.error_growth <= 1) starts.back().settings.erase("max_error_growth");
  }
  return starts;
}

std::vector<EdgeCase> WindowCases::one(const Candidate& variant) const {
  const std::vector<Sketch> starts = starting_points(variant);
  if (starts.empty()) return {};
  Builder builder(library_, variant, starts, options_);
  builder.add_ragged();
  return builder.take();
}

std::vector<EdgeCase> WindowCases::all(const Candidate& variant) const {
  const std::vector<Sketch> starts = starting_points(variant);
  if (starts.empty()) return {};
  Builder builder(library_, variant, starts, options_);
  builder.add_every_signature();
  builder.add_every_geometry();
  builder.add_every_aspect();
  builder.add_tile_edges();
  builder.add_large();
  return builder.take();
}

}  // namespace warpwright::harness
