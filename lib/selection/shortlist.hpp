// A catalog's shortlist, with the weights of one cost model. Judging all its candidates is one run
// of its program, and compiles nothing.
#pragma once

#include <list>

#include "lib/catalog/variant_set.hpp"
#include "lib/expression/program.hpp"
#include "lib/selection/ranking.hpp"

namespace warpwright::runtime {

class Shortlist {
 public:
  struct Member {
    const Variant* variant;
    std::span<const std::string_view> terms;
    std::vector<double> weights;
    Words settings, slots;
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
  // A member with legal settings, and where they start in settings_ and terms_.
  struct Entry {
    const Shortlist::Member* member;
    std::size_t first_setting, setting_count, first_term;
  };

  void add_legal(const Shortlist::Member& member, const Program::Slots& values,
                 std::int64_t workspace_limit);

  std::vector<Entry> entries_;
  std::vector<Words::Word> settings_;
  std::vector<float> terms_;
};

}  // namespace warpwright::runtime
