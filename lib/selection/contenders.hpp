// Finds a problem's legal candidates and their costs. That runs the programs of a catalog's
// shortlists, and compiles nothing.
#pragma once

#include "lib/catalog/shortlist.hpp"
#include "lib/expression/lanes.hpp"
#include "lib/selection/ranking.hpp"

namespace warpwright::runtime {

// One for each of the screen's terms.
std::vector<double> term_weights(const Screen& screen, const CostModel& model);

// The variants that may run a kind of problem.
struct Lineup {
  struct Entry {
    const Shortlist* shortlist;
    const double* weights;  // Those of its screen, or null if all are 1.
  };

  std::vector<Entry> entries;
  std::string_view summation;

  bool admits(const Variant& variant) const {
    return summation.empty() || variant.summation == summation;
  }
};

// Serves one problem after another, so that its memory is used again.
class Contenders {
 public:
  // Gets the pages that most problems need.
  Contenders();

  // Appends to `legal` what add_candidates() would for each variant, and returns that part.
  std::span<Candidate> add(const Lineup& lineup, const Inputs& inputs,
                           std::int64_t workspace_limit);
  void clear();

  // What cost_terms() would give, rounded to floats as the decision trees want it. The candidate
  // must lie where add() put it.
  void terms_of(const Candidate& candidate, CostTerms& terms) const;

  std::vector<Candidate> legal;
  Program::Slots slots;

 private:
  using Member = Shortlist::Member;
  using Rows = std::span<const Words::Word>;
  // A candidate's terms are Lanes::in_vector apart in terms_.
  struct Origin {
    const Member* member;
    std::size_t first_term;
  };

  void add_member(const Member& member, const double* weights, std::int64_t workspace_limit);
  bool add_in_lanes(const Member& member, const double* weights, const InputTable& table, Rows rows,
                    std::int64_t workspace_limit);
  void add_in_integers(const Member& member, const double* weights, const InputTable& table,
                       std::size_t row, std::int64_t workspace_limit);
  // Returns where they start in terms_.
  std::size_t make_room_for_terms(const Member& member, std::size_t rows);

  std::vector<Origin> origins_;  // Of each candidate.
  std::vector<float> terms_;
  std::size_t terms_used_ = 0;
  Lanes lanes_;
  Program::Slots slots_of_row_;
};

}  // namespace warpwright::runtime
