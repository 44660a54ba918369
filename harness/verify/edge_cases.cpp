#include "harness/verify/edge_cases.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "harness/numbers.hpp"
#include "harness/verify/random_problems.hpp"
#include "support/error.hpp"

namespace warpwright::harness {
namespace {

using Extents = std::array<int64_t, 3>;

std::vector<Draft> signatures_of(const std::vector<std::string>& dtypes) {
  std::vector<Draft> drafts;
  for (const std::string& dtype : dtypes.empty() ? dtype_names() : dtypes) {
    std::vector<std::string> types_of_b = {dtype == "tf32" || dtype == "f32_split" ? "f32" : dtype};
    if (dtype == "e4m3" || dtype == "e5m2") types_of_b = {"e4m3", "e5m2"};
    for (const std::string& type_b : types_of_b) {
      for (const char* type_d : {"f32", "f16", "bf16", "e4m3", "e5m2", "i8", "i32"}) {
        for (const char* op : {"nn", "nt", "tn", "tt"}) {
          Settings settings = parse_settings("m=1,n=1,k=1");
          settings.insert({{"dtype", dtype}, {"type_b", type_b}, {"type_d", type_d}, {"op", op}});
          drafts.push_back({make_problem(settings)});
        }
      }
    }
  }
  return drafts;
}

// Each kind of variant accepts one of these: general, skinny, tiny, large-only or unaligned-only,
// with or without a mode that it may insist on.
std::vector<Change> probes() {
  const std::vector<Change> modes = {
      [](Draft&) {},
      [](Draft& draft) { draft.fast_accumulation = is_8_bit_float(draft.type_a); },
      [](Draft& draft) { draft.of_a.rows = draft.of_b.rows = draft.of_d.rows = Spacing::odd; },
      [](Draft& draft) { draft.batch_invariant = 1; },
      [](Draft& draft) { draft.scale_mode_a = draft.scale_mode_b = WW_SCALE_PER_ROW; },
      [](Draft& draft) { draft.batch = 2, draft.sum_batch = 1; },
      [](Draft& draft) { draft.activation = WW_ACTIVATION_GELU; },
      [](Draft& draft) { draft.rounding = WW_ROUND_STOCHASTIC; },
  };
  std::vector<Change> all;
  for (const Change& mode : modes) {
    for (const Extents& size : {Extents{256, 256, 256}, Extents{8, 256, 256}, Extents{256, 8, 256},
                                Extents{1, 1, 16}, Extents{3072, 3072, 3072}}) {
      all.emplace_back([=](Draft& draft) {
        draft.m = size[0], draft.n = size[1], draft.k = size[2];
        mode(draft);
      });
    }
  }
  return all;
}

// The runtime calls some combinations of types and modes invalid, rather than unsupported.
bool is_legal(const Library& library, const Draft& draft, const std::string& variant) {
  try {
    return library.accepts(draft.build(), variant);
  } catch (const Error& error) {
    if (error.failure() != Failure::bad_input) throw;
    return false;
  }
}

// Makes one variant's cases.
class Builder {
 public:
  Builder(const Library& library, const Candidate& variant, const std::vector<Draft>& starts,
          const EdgeCases::Options& options)
      : library_(library),
        variant_(variant),
        starts_(starts),
        keep_small_(options.keep_small),
        random_(random_for(variant, options.seed)) {
    next_start_ = random_();
  }

  // Whole and partial tiles in every direction.
  Extents ragged() const { return {tile(0) + 5, tile(1) + 3, 2 * tile(2) + 3}; }

  void add_random(const Extents& size, double boost = 1) {
    Draft draft = start(size);
    for (const Feature& feature : features()) {
      const bool is_wanted = random_() % 1000 < 1000 * feature.chance * boost;
      const Change& choice = feature.choices[random_() % feature.choices.size()];
      Draft wanted = draft;
      choice(wanted);
      // A product that is skipped would not test the shape.
      if (is_wanted && wanted.alpha != 0 && accepts(wanted)) draft = wanted;
    }
    add(draft, false);
  }

  void add_every_signature() {
    for (size_t index = 0; index < starts_.size(); ++index) add(start(ragged()), false);
    for (size_t index = 0; index < starts_.size(); ++index) add_random(ragged(), 1.5);
  }

  void add_every_feature() {
    // With n a multiple of the widest store, dense rows take the fast paths too.
    const Extents even = {tile(0) + 8, tile(1) + 16, 2 * tile(2) + 16};
    for (const Feature& feature : features()) {
      for (const Change& choice : feature.choices) {
        Draft draft = start(random_() % 3 == 0 ? even : ragged());
        if (attempt(draft, choice)) add(draft, false);
      }
    }
  }

  void add_tile_edges() {
    const int64_t step = tile(2);
    std::vector<int64_t> depths = {1, 2, 3, step / 2, step - 1, step, step + 1};
    // Pipelines of up to eight stages fill, wrap and drain differently at each of these.
    for (int64_t steps = 2; steps <= 9; ++steps) depths.push_back(steps * step - steps % 3);
    depths.insert(depths.end(), {2 * step, 4 * step + 1, 17 * step + 1});
    size_t turn = 0;
    for (const int64_t m : edges_of(0)) {
      for (const int64_t n : edges_of(1)) add_random({m, n, depths[turn++ % 11]});
    }
    for (const int64_t k : depths) add_random({tile(0) - 1, tile(1) + 1, k});
    for (const double boost : {0.0, 2.0, 2.0}) add_random({tile(0) + 1, tile(1) - 1, 0}, boost);
    add_random({3 * tile(0) + 1, 4 * tile(1) + 1, step + 2});  // Odd counts leave clusters short.
  }

  // Long sums reach the splits of k; more tiles than SMs reach persistent loops and last waves.
  void add_large() {
    const int64_t step = tile(2);
    add_large({tile(0) - 3, tile(1) + 1, 33 * step + 5});
    add_large({tile(0), tile(1) - 8, std::max<int64_t>(64 * step, 1024)});
    add_waves(1.1, 4 * step + 1);
    if (keep_small_) return;
    add_large({2 * tile(0) + 1, tile(1) + 7, 257 * step - 1});
    add_large({tile(0) + 8, 2 * tile(1), 16384});
    // The reference is slow on the longest sum, so it is only for variants with knobs left to
    // reach.
    const Extents longest = {tile(0) - 1, tile(1) - 1, 1025 * step};
    if (count_candidates(longest) > count_candidates({longest[0], longest[1], 257 * step})) {
      add_large(longest);
    }
    for (const double waves : {0.4, 1.1, 1.6, 2.2, 4.3, 8.4}) {
      add_waves(waves, 40 * step + 3);
      add_waves(waves, waves < 2 ? 4096 : step);
    }
  }

  std::vector<EdgeCase> take() { return std::move(cases_); }

 private:
  int64_t tile(int axis) const { return std::max<int64_t>(variant_.tile[axis], 2); }

  std::set<int64_t> edges_of(int axis) const {
    const int64_t side = tile(axis);
    return {1, side / 2 + 1, side - 1, side, side + 1, 2 * side + (axis == 0 ? 0 : 8)};
  }

  bool accepts(const Draft& draft) const { return is_legal(library_, draft, variant_.variant); }

  bool attempt(Draft& draft, const Change& change) const {
    Draft changed = draft;
    change(changed);
    if (!accepts(changed)) return false;
    draft = changed;
    return true;
  }

  // The wanted extent or, failing that, the nearest that is rounder or within one tile.
  void resize(Draft& draft, int axis, int64_t wanted) const {
    const auto member = std::array{&Problem::m, &Problem::n, &Problem::k}[axis];
    for (const int64_t extent : {wanted, (wanted - 1) % tile(axis) + 1}) {
      for (const int64_t unit :
           {int64_t{1}, int64_t{2}, int64_t{4}, int64_t{8}, int64_t{16}, int64_t{32}, tile(axis)}) {
        const int64_t rounded = (extent + unit - 1) / unit * unit;
        if (attempt(draft, [&](Draft& changed) { changed.*member = rounded; })) return;
      }
    }
  }

  // Each case takes the next of the starting points.
  Draft start(const Extents& size) {
    Draft draft = peek(size);
    ++next_start_;
    return draft;
  }

  size_t count_candidates(const Extents& size) const {
    return library_.candidates(peek(size).build(), variant_.variant).size();
  }

  Draft peek(const Extents& size) const {
    Draft draft = starts_[next_start_ % starts_.size()];
    const auto at_once = [&](Draft& all) { all.m = size[0], all.n = size[1], all.k = size[2]; };
    if (attempt(draft, at_once)) return draft;
    const auto densely = [&](Draft& all) {
      at_once(all);
      all.of_a.rows = all.of_b.rows = all.of_c.rows = all.of_d.rows = Spacing::dense;
    };
    if (attempt(draft, densely)) return draft;
    for (const int axis : {0, 1, 2}) resize(draft, axis, size[axis]);
    return draft;
  }

  void add(Draft draft, bool is_large) {
    if (!seen_.insert(describe(draft.build())).second) return;
    draw_data(draft, random_);
    cases_.push_back({draft.build(), is_large});
  }

  // Once plain, and once with an epilogue and a batch, which a split must apply exactly once.
  void add_large(const Extents& size) {
    Draft draft = start(size);
    add(draft, true);
    if (keep_small_) cases_.pop_back();
    for (const Feature& feature : features()) {
      const Change& choice = feature.choices[random_() % feature.choices.size()];
      Draft wanted = draft;
      choice(wanted);
      const bool keeps_knobs = wanted.alpha != 0 && !wanted.batch_invariant;
      const bool is_affordable = !keep_small_ || wanted.batch == 1;
      const bool is_wanted = random_() % 1000 < 1500 * feature.chance;
      if (is_wanted && keeps_knobs && is_affordable && accepts(wanted)) draft = wanted;
    }
    add(draft, true);
  }

  void add_waves(double waves, int64_t k) {
    const auto tiles = static_cast<int64_t>(std::ceil(waves * library_.device_info().sm_count));
    if (keep_small_ && tiles > 16) return;
    // A skinny variant accepts only one tile in one direction, so the other must hold them all.
    const int64_t side = std::llround(std::sqrt(tiles));
    for (const int64_t down : {side, int64_t{1}, tiles}) {
      const Extents size = {down * tile(0) - 3, (tiles + down - 1) / down * tile(1) - 1, k};
      const Draft draft = peek(size);
      if (draft.m >= size[0] && draft.n >= size[1]) return add_large(size);
    }
  }

  const Library& library_;
  const Candidate& variant_;
  const std::vector<Draft>& starts_;
  bool keep_small_;
  std::mt19937 random_;
  size_t next_start_ = 0;
  std::set<std::string> seen_;
  std::vector<EdgeCase> cases_;
};

}  // namespace

std::mt19937 random_for(const Candidate& variant, uint32_t seed) {
  std::vector<uint32_t> entropy(variant.variant.begin(), variant.variant.end());
  entropy.push_back(seed);
  std::seed_seq sequence(entropy.begin(), entropy.end());
  return std::mt19937(sequence);
}

EdgeCases::EdgeCases(const Library& library, Options options)
    : library_(library),
      options_(std::move(options)),
      signatures_(signatures_of(options_.dtypes)) {}

const std::vector<Draft>& EdgeCases::starting_points(const std::string& variant) {
  const auto [entry, is_new] = starting_points_.try_emplace(variant);
  for (const Change& probe : is_new ? probes() : std::vector<Change>()) {
    for (Draft draft : signatures_) {
      probe(draft);
      if (is_legal(library_, draft, variant)) entry->second.push_back(draft);
    }
    if (!entry->second.empty()) break;
  }
  return entry->second;
}

std::vector<EdgeCase> EdgeCases::one(const Candidate& variant) {
  const std::vector<Draft>& starts = starting_points(variant.variant);
  if (starts.empty()) return {};
  Builder builder(library_, variant, starts, options_);
  builder.add_random(builder.ragged());
  return builder.take();
}

std::vector<EdgeCase> EdgeCases::all(const Candidate& variant) {
  const std::vector<Draft>& starts = starting_points(variant.variant);
  if (starts.empty()) return {};
  Builder builder(library_, variant, starts, options_);
  builder.add_every_signature();
  builder.add_tile_edges();
  builder.add_every_feature();
  builder.add_large();
  return builder.take();
}

}  // namespace warpwright::harness
