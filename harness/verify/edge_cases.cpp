#include "harness/verify/edge_cases.hpp"

namespace warpwright::harness {

std::array<int64_t, 3> tile_of(const runtime::Variant& variant) {
  std::array<int64_t, 3> sides = {};
  for (size_t axis = 0; axis < sides.size(); ++axis)
    sides[axis] = std::max<int64_t>(variant.tile[axis], 2);
  return sides;
}

CaseBuilder::CaseBuilder(const Library& library, const Space& space,
                         const runtime::Variant& variant, std::vector<Draft> starts, uint64_t seed,
                         double room)
    : variant(variant),
      sm_count(library.device_info().sm_count),
      dice(seed, variant.name),
      library_(library),
      space_(space),
      starts_(std::move(starts)) {
  // Neighbours then differ in more than their last setting.
  for (size_t count = starts_.size(); count > 1; --count) {
    std::swap(starts_[count - 1], starts_[dice.below(count)]);
  }
  const auto ragged = starts_[0].with(settings_of(space.ragged(variant, false))).build();
  if (ragged && !space.schema.is_built_in()) most_cost_ = std::max(1.0, room * space.cost(*ragged));
}

// A change must leave the draft legal, and either affordable or no dearer than it was.
bool CaseBuilder::attempt(Draft& draft, const Draft& changed) const {
  const std::optional<Problem> problem = changed.build();
  if (!problem || !library_.accepts(*problem, std::string(variant.name))) return false;
  if (const double cost = space_.cost(*problem);
      cost > most_cost_ && cost > space_.cost(draft.build().value())) {
    return false;
  }
  draft = changed;
  return true;
}

Draft CaseBuilder::resized(Draft draft, const Size& size) const {
  const Size wanted = space_.adapt(size, draft);
  Draft at_once = draft;
  if ((attempt(at_once, draft.with(settings_of(wanted))) ||
       attempt(at_once, draft.with(settings_of(wanted)).packed())) &&
      space_.cost(at_once.build().value()) <= most_cost_) {
    return at_once;
  }
  // Each extent or, failing that, the nearest rounder one, or a part of it.
  const auto resize = [&](const std::string& name, int64_t extent) {
    for (const int64_t part :
         {extent, extent / 2 + 1, (extent - 1) % 16 + 1, (extent - 1) % 4 + 1}) {
      for (int64_t unit = 1; unit <= 512; unit *= 2) {
        const int64_t rounded = (part + unit - 1) / unit * unit;
        if (attempt(draft, draft.with({{name, std::to_string(rounded)}}))) return;
      }
    }
  };
  // Shrinking first leaves room for the others to grow.
  const Draft before = draft;
  for (const bool is_shrinking : {true, false}) {
    for (const auto& [name, extent] : wanted) {
      if ((extent < before.get(name, 1)) == is_shrinking) resize(name, extent);
    }
  }
  return draft;
}

Draft CaseBuilder::peek(const Size& size) const {
  return resized(starts_[next_start_ % starts_.size()], size);
}

Draft CaseBuilder::start(const Size& size) {
  return resized(starts_[next_start_++ % starts_.size()], size);
}

size_t CaseBuilder::count_candidates(const Size& size) const {
  return library_.candidates(peek(size).build().value(), std::string(variant.name)).size();
}

Draft CaseBuilder::mixed(Draft draft, double boost, bool is_large) {
  for (const auto& [chance, choices] : space_.features) {
    if (!dice.chance(chance * boost)) continue;
    Settings choice = dice.one_of(choices);
    const auto sets = [&](const char* name) {
      return space_.schema.is_built_in() && choice.contains(name);
    };
    // A product that is skipped would not test the shape, nor an invariant one the splits.
    if (sets("alpha") && choice.at("alpha") == "0") continue;
    if (is_large && (sets("batch_invariant") || (sets("batch") && space_.keep_small))) continue;
    for (const runtime::NamedNumber& side : variant.tile_fields) {
      if (!space_.schema.is_built_in()) choice.erase(side.name);  // The case has chosen it.
    }
    attempt(draft, draft.with(choice));
  }
  return draft;
}

void CaseBuilder::add(const Draft& draft, bool is_large) {
  Problem problem = draft.build().value();
  if (!seen_.insert(describe(problem)).second) return;
  draw_data(problem, dice);
  cases.push_back({problem, is_large});
}

void CaseBuilder::add_mixed(const Size& size, double boost) { add(mixed(start(size), boost)); }

void CaseBuilder::add_large(const Size& size) {
  const Draft draft = start(size);
  if (!space_.keep_small) add(draft, true);
  add(mixed(draft, 1.5, true), true);
}

void CaseBuilder::add_in_each_pass(const Settings& change, const std::function<Size()>& draw_size) {
  std::set<int64_t> passes;
  for (size_t turn = 0; turn < starts_.size(); ++turn) {
    const Draft& next = starts_[(next_start_ + turn) % starts_.size()];
    if (!passes.insert(next.get("pass")).second) continue;
    // The change is made while the problem is small, since it may make it much dearer.
    const Size size = draw_size();
    Size least = size;
    for (auto& [name, extent] : least) extent = 1;
    Draft draft = resized(next, least);
    if (attempt(draft, draft.with(change))) add(mixed(resized(draft, size), 0.5));
  }
  ++next_start_;
}

void CaseBuilder::add_every_signature_and_feature() {
  for (size_t turn = 0; turn < starts_.size(); ++turn) {
    const Draft draft = start(space_.ragged(variant, false));
    add(draft);
    add(mixed(draft, 1.5));
  }
  for (const Feature& feature : space_.features) {
    for (const Settings& choice : feature.choices) {
      // With whole vectors, dense rows take the fast paths too.
      Draft draft = start(space_.ragged(variant, dice.below(3) == 0));
      if (attempt(draft, draft.with(choice))) add(draft);
    }
  }
}

std::vector<Draft> EdgeCases::starting_points(const runtime::Variant& variant) {
  const std::vector<Settings> probes = space_.probes(variant);
  std::vector<Draft> starts;
  for (size_t mode = 0; mode < space_.insisted.size() && starts.empty(); ++mode) {
    for (size_t signature = 0; signature < space_.signatures.size(); ++signature) {
      const auto is_ruled_out = [&] {
        const auto known = screened_.find({mode, signature});
        return known != screened_.end() && std::ranges::count(known->second, &variant) == 0;
      };
      for (size_t probe = 0; probe < 2 * probes.size() && !is_ruled_out(); ++probe) {
        Draft draft = space_.signatures[signature].with(probes[probe % probes.size()]);
        draft = (probe < probes.size() ? draft : draft.packed()).with(space_.insisted[mode]);
        const std::optional<Problem> problem = draft.build();
        if (!problem) continue;
        if (!screened_.contains({mode, signature}))
          screened_[{mode, signature}] = library_.screen(*problem);
        if (!library_.accepts(*problem, std::string(variant.name))) continue;
        starts.push_back(draft);
        break;
      }
    }
  }
  return starts;
}

std::vector<EdgeCase> EdgeCases::of(const runtime::Variant& variant, bool all) {
  const std::vector<Draft> starts = starting_points(variant);
  if (starts.empty()) return {};
  CaseBuilder builder(library_, space_, variant, starts, seed_, all ? 16 : 2);
  if (all) {
    builder.add_every_signature_and_feature();
    space_.add_cases(builder);
  } else {
    builder.add_mixed(space_.ragged(variant, false));
  }
  return builder.cases;
}

std::vector<std::string> EdgeCases::refusals(const runtime::Variant& variant) const {
  std::vector<std::string> all;
  const auto probe = space_.probes(variant).at(0);
  for (const auto& signature : space_.signatures) {
    if (const std::optional<Problem> problem = signature.with(probe).build())
      all.push_back(library_.refusal(*problem, std::string(variant.name)));
  }
  return all;
}

}  // namespace warpwright::harness
