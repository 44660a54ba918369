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
  using Values = std::unique_ptr<std::int64_t[]>;  // Its program's, for one problem.

  // Unless `summation` is empty, it keeps only the variants that have it. `model` may be null.
  Shortlist(format::Shortlist record, const VariantSet& variants, const CostModel* model,
            std::string_view summation);

  // How many candidates it may have.
  std::size_t size() const;
  // Null if no variant fits the shape.
  Values evaluate(const Inputs& inputs) const;
  // Appends what add_candidates() would for each of its variants.
  void add_legal(const Values& values, std::int64_t workspace_limit,
                 std::vector<Candidate>& legal) const;
  // What cost_terms() would give. Empty if the candidate is another shortlist's.
  std::optional<CostTerms> terms_of(const Values& values, const Candidate& candidate) const;

 private:
  struct Member {
    const Variant* variant;
    std::span<const std::string_view> terms;
    std::vector<double> weights;
    Words settings, slots;
  };

  std::vector<Member> weigh_members() const;
  const std::vector<Member>& members() const;
  std::int64_t cell(const Values& values, const Member& member, std::size_t row,
                    std::size_t column) const;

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

  CostTerms terms_of(const Candidate& candidate) const;

  std::vector<Candidate> legal;

 private:
  std::vector<std::pair<const Shortlist*, Shortlist::Values>> evaluated_;
};

}  // namespace warpwright::runtime
