#include "lib/selection/contenders.hpp"

namespace warpwright::runtime {

using Column = format::Shortlist::Column;

std::vector<double> term_weights(const Screen& screen, const CostModel& model) {
  std::vector<double> all;
  all.reserve(screen.term_count());
  for (const Shortlist& shortlist : screen.shortlists()) {
    for (const Shortlist::Member& member : shortlist.members) {
      const std::vector<double> own = term_weights(*member.variant, member.terms, &model);
      all.insert(all.end(), own.begin(), own.end());
    }
  }
  return all;
}

Contenders::Contenders() {
  constexpr std::size_t usual_candidates = 768, usual_terms = 20, usual_slots = 2048;
  legal.resize(usual_candidates);
  origins_.resize(usual_candidates);
  terms_.resize(usual_candidates * usual_terms);
  std::fill_n(slots.begin(), usual_slots, 0);
  clear();
}

void Contenders::clear() {
  legal.clear();
  origins_.clear();
  terms_used_ = 0;
}

std::span<Candidate> Contenders::add(const Lineup& lineup, const Inputs& inputs,
                                     std::int64_t workspace_limit) {
  const std::size_t first = legal.size();
  origins_.resize(first);
  for (const auto& [shortlist, weights] : lineup.entries) {
    if (!shortlist->program.run(inputs, slots)) continue;
    for (const Member& member : shortlist->members) {
      if (lineup.admits(*member.variant))
        add_member(member, weights ? weights + member.first_term : nullptr, workspace_limit);
    }
  }
  return std::span(legal).subspan(first);
}

void Contenders::add_member(const Member& member, const double* weights,
                            std::int64_t workspace_limit) {
  const Words gates = member.gates;
  if (gates.size() == 0) return;
  const InputTable table{slots, member.varying.size() / gates.size(), member.varying,
                         member.common};
  std::array<Words::Word, Lanes::most> passed;
  for (std::size_t row = 0; row < gates.size();) {
    std::size_t count = 0;
    for (; row < gates.size() && count < passed.size(); ++row) {
      passed[count] = static_cast<Words::Word>(row);
      count += slots[gates[row]] != 0;
    }
    const Rows rows(passed.data(), count);
    if (rows.empty() || add_in_lanes(member, weights, table, rows, workspace_limit)) continue;
    for (const std::size_t each : rows)
      add_in_integers(member, weights, table, each, workspace_limit);
  }
}

std::size_t Contenders::make_room_for_terms(const Member& member, std::size_t rows) {
  const std::size_t first = terms_used_;
  terms_used_ += Lanes::vectors_for(rows) * Lanes::in_vector * member.terms.size();
  if (terms_used_ > terms_.size()) terms_.resize(terms_used_);
  return first;
}

[[gnu::flatten]] bool Contenders::add_in_lanes(const Member& member, const double* weights,
                                               const InputTable& table, Rows rows,
                                               std::int64_t workspace_limit) {
  if (!lanes_.run(member.program, table, rows)) return false;
  Words results = member.results;
  const Words firsts = results.take(Column::first_term);
  const std::size_t first_term = make_room_for_terms(member, rows.size());
  std::array<double, Lanes::most> predicted;
  lanes_.add_up(results, weights, predicted.data(), terms_.data() + first_term);
  if (member.terms.empty()) predicted.fill(unknown_cost);

  const double *passes = lanes_[firsts[Column::legal]],
               *needs_tuning = lanes_[firsts[Column::only_if_tuned]],
               *workspaces = lanes_[firsts[Column::workspace_bytes]];
  for (std::size_t lane = 0; lane < rows.size(); ++lane) {
    const auto workspace = static_cast<std::int64_t>(workspaces[lane]);
    if (passes[lane] == 0 || workspace > workspace_limit) continue;
    legal.push_back({member.variant, member.settings[rows[lane]], workspace, predicted[lane],
                     nullptr, needs_tuning[lane] != 0});
    const std::size_t place = lane % Lanes::in_vector;
    origins_.push_back({&member, first_term + (lane - place) * member.terms.size() + place});
  }
  return true;
}

void Contenders::add_in_integers(const Member& member, const double* weights,
                                 const InputTable& table, std::size_t row,
                                 std::int64_t workspace_limit) {
  std::vector<std::int64_t> inputs(table.size());
  for (std::size_t input = 0; input < inputs.size(); ++input) inputs[input] = table.at(row, input);
  require_sound(member.program.run(inputs, slots_of_row_));
  const auto result = [&](std::size_t column) { return slots_of_row_[member.results[column]]; };
  if (result(Column::legal) == 0 || result(Column::workspace_bytes) > workspace_limit) return;

  const std::size_t first_term = make_room_for_terms(member, 1);
  double predicted = member.terms.empty() ? unknown_cost : 0;
  for (std::size_t term = 0; term < member.terms.size(); ++term) {
    const auto nanoseconds = static_cast<double>(result(Column::first_term + term));
    predicted += (weights ? weights[term] : 1) * nanoseconds;
    terms_[first_term + term * Lanes::in_vector] = static_cast<float>(nanoseconds);
  }
  legal.push_back({member.variant, member.settings[row], result(Column::workspace_bytes), predicted,
                   nullptr, result(Column::only_if_tuned) != 0});
  origins_.push_back({&member, first_term});
}

void Contenders::terms_of(const Candidate& candidate, CostTerms& terms) const {
  const auto [member, first_term] = origins_[&candidate - legal.data()];
  terms.resize(member->terms.size());
  for (std::size_t term = 0; term < terms.size(); ++term)
    terms[term] = {member->terms[term], terms_[first_term + term * Lanes::in_vector]};
}

}  // namespace warpwright::runtime
