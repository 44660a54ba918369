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
    members.push_back({variant, term_weights(*variant, member.terms, model_), settings, slots});
  }
  return members;
}

void Shortlist::add_legal(const Inputs& inputs, std::int64_t workspace_limit,
                          std::vector<Candidate>& legal) const {
  const auto values = std::make_unique_for_overwrite<std::int64_t[]>(program_.slot_count());
  if (!program_.run(inputs, values.get())) return;
  const std::size_t mask = program_.slot_count() - 1;
  for (const Member& member : members_.get([this] { return weigh_members(); })) {
    const std::span<const double> weights = member.weights;
    for (std::size_t row = 0; row < member.settings.size(); ++row) {
      const auto value = [&](std::size_t column) {
        return values[member.slots[row * (Column::first_term + weights.size()) + column] & mask];
      };
      const std::int64_t workspace = value(Column::workspace_bytes);
      if (value(Column::legal) == 0 || workspace > workspace_limit) continue;
      double predicted = weights.empty() ? unknown_cost : 0;
      for (std::size_t term = 0; term < weights.size(); ++term) {
        predicted += weights[term] * static_cast<double>(value(Column::first_term + term));
      }
      legal.push_back({member.variant, member.settings[row], workspace, predicted, nullptr,
                       value(Column::only_if_tuned) != 0});
    }
  }
}

}  // namespace warpwright::runtime
