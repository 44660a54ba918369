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
    require_sound(settings.size() <= max_knob_settings);
    members.push_back({variant, member.terms, term_weights(*variant, member.terms, model_),
                       settings, Words(member.gates).take(settings.size()), Words(member.varying),
                       Words(member.common), Program(member.program),
                       Words(member.results).take(Column::first_term + member.terms.size())});
  }
  return members;
}

const std::vector<Shortlist::Member>& Shortlist::members() const {
  return members_.get([this] { return weigh_members(); });
}

Contenders::Contenders(const std::list<Shortlist>& shortlists, const Inputs& inputs,
                       std::int64_t workspace_limit)
    : workspace_limit_(workspace_limit) {
  // Enough for most problems, so that the lists seldom move.
  constexpr std::size_t usual_batches = 64, usual_settings = 768, usual_terms = 14;
  legal.reserve(usual_settings);
  batches_.reserve(usual_batches);
  settings_.reserve(usual_settings);
  terms_.reserve(usual_settings * usual_terms);
  for (const Shortlist& shortlist : shortlists) {
    const Program::Slots* values = shortlist.evaluate(inputs);
    if (values == nullptr) continue;
    for (const Shortlist::Member& member : shortlist.members()) add_member(member, *values);
  }
}

void Contenders::add_member(const Shortlist::Member& member, const Program::Slots& values) {
  const Words gates = member.gates;
  if (gates.size() == 0) return;
  const InputTable table{values, member.varying.size() / gates.size(), member.varying,
                         member.common};
  std::array<Words::Word, Lanes::most> rows{};
  for (std::size_t row = 0; row < gates.size();) {
    std::size_t count = 0;
    for (; row < gates.size() && count < rows.size(); ++row) {
      rows[count] = static_cast<Words::Word>(row);
      count += values[gates[row]] != 0;
    }
    if (count > 0) add_rows(member, table, Rows(rows.data(), count));
  }
}

void Contenders::add_rows(const Shortlist::Member& member, const InputTable& table, Rows rows) {
  if (Lanes lanes; lanes.run(member.program, table, rows))
    return add_legal(member, rows,
                     [&](std::size_t column) { return lanes[member.results[column]]; });

  thread_local const auto of_thread = std::make_unique_for_overwrite<Program::Slots>();
  std::vector<std::int64_t> inputs(table.size());
  for (const Words::Word& row : rows) {
    for (std::size_t input = 0; input < inputs.size(); ++input)
      inputs[input] = table.at(row, input);
    const Program::Slots* slots = member.program.run(inputs, *of_thread);
    require_sound(slots != nullptr);
    add_legal(member, Rows(&row, 1),
              [&](std::size_t column) { return &(*slots)[member.results[column]]; });
  }
}

template <typename Result>
void Contenders::add_legal(const Shortlist::Member& member, Rows rows, Result result) {
  const auto *passes = result(Column::legal), *workspaces = result(Column::workspace_bytes);
  std::array<std::size_t, Lanes::most> lanes;
  std::size_t count = 0;
  for (std::size_t lane = 0; lane < rows.size(); ++lane) {
    lanes[count] = lane;
    count +=
        (passes[lane] != 0) & (static_cast<std::int64_t>(workspaces[lane]) <= workspace_limit_);
  }
  if (count == 0) return;

  const std::span<const double> weights = member.weights;
  const Batch batch = batches_.emplace_back(Batch{&member, settings_.size(), count, terms_.size()});
  terms_.resize(batch.first_term + count * weights.size());
  std::array<double, Lanes::most> predicted;
  std::fill_n(predicted.begin(), count, weights.empty() ? unknown_cost : 0);
  for (std::size_t term = 0; term < weights.size(); ++term) {
    const auto* column = result(Column::first_term + term);
    const double weight = weights[term];
    float* kept = &terms_[batch.first_term + term * count];
    for (std::size_t index = 0; index < count; ++index) {
      const auto nanoseconds = static_cast<double>(column[lanes[index]]);
      predicted[index] += weight * nanoseconds;
      kept[index] = static_cast<float>(nanoseconds);
    }
  }
  const auto* needs_tuning = result(Column::only_if_tuned);
  settings_.resize(settings_.size() + count);
  legal.resize(legal.size() + count);
  for (std::size_t index = 0; index < count; ++index) {
    const std::size_t lane = lanes[index], place = batch.first_setting + index;
    settings_[place] = static_cast<Words::Word>(member.settings[rows[lane]]);
    legal[place] = {member.variant,   settings_[place], static_cast<std::int64_t>(workspaces[lane]),
                    predicted[index], nullptr,          needs_tuning[lane] != 0};
  }
}

CostTerms Contenders::terms_of(const Candidate& candidate) const {
  for (const auto& [member, first_setting, setting_count, first_term] : batches_) {
    if (member->variant != candidate.variant) continue;
    const auto settings = std::span(settings_).subspan(first_setting, setting_count);
    const std::size_t row = std::ranges::find(settings, candidate.setting) - settings.begin();
    if (row == settings.size()) continue;
    CostTerms terms(member->terms.size());
    for (std::size_t term = 0; term < terms.size(); ++term)
      terms[term] = {member->terms[term], terms_[first_term + term * setting_count + row]};
    return terms;
  }
  return {};
}

}  // namespace warpwright::runtime
