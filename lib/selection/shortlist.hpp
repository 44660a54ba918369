// A catalog's shortlist, with the weights of one cost model. Judging all its candidates is one run
// of its program, and compiles nothing.
#pragma once

#include "lib/catalog/variant_set.hpp"
#include "lib/expression/program.hpp"
#include "lib/selection/ranking.hpp"

namespace warpwright::runtime {

class Shortlist {
 public:
  // Unless `summation` is empty, it keeps only the variants that have it. `model` may be null.
  Shortlist(format::Shortlist record, const VariantSet& variants, const CostModel* model,
            std::string_view summation);

  // How many candidates it may have.
  std::size_t size() const;
  // Appends what add_candidates() would for each of its variants.
  void add_legal(const Inputs& inputs, std::int64_t workspace_limit,
                 std::vector<Candidate>& legal) const;

 private:
  struct Member {
    const Variant* variant;
    std::vector<double> weights;
    Words settings, slots;
  };

  std::vector<Member> weigh_members() const;

  format::Shortlist record_;
  Program program_;
  const VariantSet& variants_;
  const CostModel* model_;
  std::string_view summation_;
  Lazy<std::vector<Member>> members_;  // Not until a shape fits one of them.
};

}  // namespace warpwright::runtime
