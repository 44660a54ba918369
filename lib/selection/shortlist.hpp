// A catalog's shortlist, with the weights of one cost model. Judging its candidates runs its
// programs, and compiles nothing.
#pragma once

#include <list>

#include "lib/catalog/variant_set.hpp"
#include "lib/expression/lanes.hpp"
#include "lib/selection/ranking.hpp"

namespace warpwright::runtime {

class Shortlist {
 public:
  struct Member {
    const Variant* variant;
    std::span<const std::string_view> terms;
    std::vector<double> weights;
    Words settings, gates, varying, common;
    Program program;
    Words results;
  };

  // Unless `summation` is empty, it keeps only the variants that have it. `model` may be null.
  Shortlist(format::Shortlist record, const VariantSet& variants, const CostModel* model,
            std::string_view summation);

  // Null if no variant fits the shape.
  const Program::Slots* evaluate(const Inputs& inputs) const { return program_.run(inputs); }
  const std::vector<Member>& members() const;

 private:
  std::vector<Member> weigh_members() const;

  format::Shortlist record_;
  Program program_;
  const VariantSet& variants_;
  const CostModel* model_;
  std::string_view summation_;
  Lazy<std::vector<Member>> members_;  // Not until a shape fits one of them.
};

// One problem's legal candidates, from all its shortlists.
class Contenders {
 public:
  Contenders(const std::list<Shortlist>& shortlists, const Inputs& inputs,
             std::int64_t workspace_limit);

  // What cost_terms() would give, rounded to floats as the decision trees want it.
  CostTerms terms_of(const Candidate& candidate) const;

  // What add_candidates() would append for each variant.
  std::vector<Candidate> legal;

 private:
  // Candidates of a member that were judged together.
  struct Batch {
    const Shortlist::Member* member;
    std::size_t first_setting, setting_count, first_term;  // In settings_ and terms_.
  };
  using Rows = std::span<const Words::Word>;

  void add_member(const Shortlist::Member& member, const Program::Slots& values);
  void add_rows(const Shortlist::Member& member, const InputTable& table, Rows rows);
  // result(column) points to that result's value for each of the rows.
  template <typename Result>
  void add_legal(const Shortlist::Member& member, Rows rows, Result result);

  std::int64_t workspace_limit_;
  std::vector<Batch> batches_;
  std::vector<Words::Word> settings_;
  std::vector<float> terms_;  // Of a batch, term by term.
};

}  // namespace warpwright::runtime
