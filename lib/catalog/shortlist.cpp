#include "lib/catalog/shortlist.hpp"

#include "lib/catalog/reader.hpp"

namespace warpwright::runtime {
namespace {

// A list is mostly the same as the one before. A catalog has one copy of a text, so addresses tell.
std::span<const std::string_view> keep_once(const std::vector<std::string_view>& list,
                                            std::deque<std::vector<std::string_view>>& kept) {
  const auto place = [](std::string_view text) { return std::pair(text.data(), text.size()); };
  if (kept.empty() || !std::ranges::equal(kept.back(), list, {}, place, place))
    kept.push_back(list);
  return kept.back();
}

}  // namespace

bool any_runs_on(std::span<const std::string_view> targets, int compute_capability) {
  return std::ranges::any_of(
      targets, [&](std::string_view target) { return target_runs_on(target, compute_capability); });
}

Screen::Screen(std::string_view bytes, format::Stored<format::Screen> stored,
               const FindVariant& find)
    : Screen(bytes, format::Reader::load(bytes, stored), find) {}

Screen::Screen(std::string_view bytes, const format::Screen& record, const FindVariant& find)
    : program_(record.program) {
  shortlists_.reserve(record.entries.size());
  for (const auto& [passes, targets, stored] : record.entries) {
    const auto [program, members] = format::Reader::load(bytes, stored);
    shortlists_.push_back({static_cast<Words::Word>(passes),
                           keep_once(format::Reader::load(bytes, targets), targets_),
                           Program(program)});
    shortlists_.back().members.reserve(members.size());
    for (const format::Shortlist::Member& member : members) {
      if (const Variant* variant = find(member.variant)) add_member(member, *variant);
    }
  }
}

void Screen::add_member(const format::Shortlist::Member& member, const Variant& variant) {
  const Words settings(member.settings);
  require_sound(settings.size() <= max_knob_settings);
  shortlists_.back().members.push_back(
      {&variant, keep_once(member.terms, terms_), term_count_, settings,
       Words(member.gates).take(settings.size()), Words(member.varying), Words(member.common),
       Program(member.program),
       Words(member.results).take(format::Shortlist::first_term + member.terms.size())});
  term_count_ += member.terms.size();
}

std::vector<const Shortlist*> Screen::pass(const Problem& problem, const DeviceInfo& device,
                                           Program::Slots& slots) const {
  require_sound(program_.run(make_inputs(problem, device), slots));
  std::vector<const Shortlist*> passed;
  for (const Shortlist& shortlist : shortlists_) {
    if (slots[shortlist.passes] != 0 && any_runs_on(shortlist.targets, device.compute_capability))
      passed.push_back(&shortlist);
  }
  return passed;
}

}  // namespace warpwright::runtime
