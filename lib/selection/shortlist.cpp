#include "lib/selection/shortlist.hpp"

namespace warpwright::runtime {

using Column = format::Shortlist::Column;

Shortlist::Shortlist(format::Shortlist record, const VariantSet& variants, const CostModel* model,
                     std::string_view summation)
    : record_(std::move(record)),
      program_(record_.program),
      variants_(variants),
      model_(model),
      summation_(summation) {}

std::vector<Shortlist::Member> Shortlist::weigh_members() const {
  std::vector<Member> members;
  members.reserve(record_.members.size());
  for (const format::Shortlist::Member& member : record_.members) {
    const Variant* variant = variants_.find(member.variant);
    if (!summation_.empty() && variant->summation != summation_) continue;
    const Words settings(member.settings);
    const Words slots =
        Words(member.slots).take(settings.size() * (Column::first_term + member.terms.size()));
    members.push_back(
        {variant, member.terms, term_weights(*variant, member.terms, model_), settings, slots});
  }
  return members;
}

const std::vector<Shortlist::Member>& Shortlist::members() const {
  return members_.get([this] { return weigh_members(); });
}

Contenders::Contenders(const std::list<Shortlist>& shortlists, const Inputs& inputs,
                       std::int64_t workspace_limit) {
  // Enough for most problems, so that the lists seldom move.
  constexpr std::size_t usual_members = 48, usual_settings = 768, usual_terms = 14;
  legal.reserve(usual_settings);
  entries_.reserve(usual_members);
  settings_.reserve(usual_settings);
  terms_.reserve(usual_settings * usual_terms);
  for (const Shortlist& shortlist : shortlists) {
    const Program::Slots* values = shortlist.evaluate(inputs);
    if (values == nullptr) continue;
    for (const Shortlist::Member& member : shortlist.members())
      add_legal(member, *values, workspace_limit);
  }
}

void Contenders::add_legal(const Shortlist::Member& member, const Program::Slots& values,
                           std::int64_t workspace_limit) {
  const std::span<const double> weights = member.weights;
  const std::size_t first_setting = settings_.size(), first_term = terms_.size();
  const Words slots = member.slots;
  for (std::size_t row = 0; row < member.settings.size(); ++row) {
    const std::size_t start = row * (Column::first_term + weights.size());
    const auto value = [&](std::size_t column) { return values[slots[start + column]]; };
    if (value(Column::legal) == 0) continue;
    const std::int64_t workspace = value(Column::workspace_bytes);
    if (workspace > workspace_limit) continue;
    double predicted = weights.empty() ? unknown_cost : 0;
    for (std::size_t term = 0; term < weights.size(); ++term) {
      const auto nanoseconds = static_cast<double>(value(Column::first_term + term));
      predicted += weights[term] * nanoseconds;
      terms_.push_back(static_cast<float>(nanoseconds));
    }
    settings_.push_back(static_cast<Words::Word>(member.settings[row]));
    legal.push_back({member.variant, settings_.back(), workspace, predicted, nullptr,
                     value(Column::only_if_tuned) != 0});
  }
  if (settings_.size() > first_setting)
    entries_.push_back({&member, first_setting, settings_.size() - first_setting, first_term});
}

CostTerms Contenders::terms_of(const Candidate& candidate) const {
  for (const auto& [member, first_setting, setting_count, first_term] : entries_) {
    if (member->variant != candidate.variant) continue;
    const auto settings = std::span(settings_).subspan(first_setting, setting_count);
    const std::size_t row = std::ranges::find(settings, candidate.setting) - settings.begin();
    if (row == settings.size()) continue;
    CostTerms terms(member->terms.size());
    for (std::size_t term = 0; term < terms.size(); ++term)
      terms[term] = {member->terms[term], terms_[first_term + row * terms.size() + term]};
    return terms;
  }
  return {};
}

}  // namespace warpwright::runtime
