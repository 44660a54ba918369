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

std::size_t Shortlist::size() const {
  std::size_t count = 0;
  for (const auto& member : record_.members) count += Words(member.settings).size();
  return count;
}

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

inline std::int64_t Shortlist::cell(const Values& values, const Member& member, std::size_t row,
                                    std::size_t column) const {
  const std::size_t slot = member.slots[row * (Column::first_term + member.terms.size()) + column];
  return values[slot & (program_.slot_count() - 1)];
}

Shortlist::Values Shortlist::evaluate(const Inputs& inputs) const {
  auto values = std::make_unique_for_overwrite<std::int64_t[]>(program_.slot_count());
  return program_.run(inputs, values.get()) ? std::move(values) : nullptr;
}

void Shortlist::add_legal(const Values& values, std::int64_t workspace_limit,
                          std::vector<Candidate>& legal) const {
  for (const Member& member : members()) {
    const std::span<const double> weights = member.weights;
    for (std::size_t row = 0; row < member.settings.size(); ++row) {
      const auto value = [&](std::size_t column) { return cell(values, member, row, column); };
      if (value(Column::legal) == 0) continue;
      const std::int64_t workspace = value(Column::workspace_bytes);
      if (workspace > workspace_limit) continue;
      double predicted = weights.empty() ? unknown_cost : 0;
      for (std::size_t term = 0; term < weights.size(); ++term) {
        predicted += weights[term] * static_cast<double>(value(Column::first_term + term));
      }
      legal.push_back({member.variant, member.settings[row], workspace, predicted, nullptr,
                       value(Column::only_if_tuned) != 0});
    }
  }
}

std::optional<CostTerms> Shortlist::terms_of(const Values& values,
                                             const Candidate& candidate) const {
  const auto member = std::ranges::find(members(), candidate.variant, &Member::variant);
  if (member == members().end()) return std::nullopt;
  for (std::size_t row = 0; row < member->settings.size(); ++row) {
    if (member->settings[row] != candidate.setting) continue;
    CostTerms terms(member->terms.size());
    for (std::size_t term = 0; term < terms.size(); ++term) {
      terms[term] = {member->terms[term],
                     static_cast<double>(cell(values, *member, row, Column::first_term + term))};
    }
    return terms;
  }
  return std::nullopt;
}

Contenders::Contenders(const std::list<Shortlist>& shortlists, const Inputs& inputs,
                       std::int64_t workspace_limit) {
  std::size_t most = 0;
  for (const Shortlist& shortlist : shortlists) {
    Shortlist::Values values = shortlist.evaluate(inputs);
    if (values == nullptr) continue;
    most += shortlist.size();
    evaluated_.emplace_back(&shortlist, std::move(values));
  }
  legal.reserve(most);
  for (const auto& [shortlist, values] : evaluated_)
    shortlist->add_legal(values, workspace_limit, legal);
}

CostTerms Contenders::terms_of(const Candidate& candidate) const {
  for (const auto& [shortlist, values] : evaluated_) {
    if (auto terms = shortlist->terms_of(values, candidate)) return std::move(*terms);
  }
  return {};
}

}  // namespace warpwright::runtime
