// A weighted sum of cost terms cannot tell close candidates apart. So decision trees, fitted to its
// errors, correct the predictions of the cheapest few (docs/tuning.md).
#pragma once

#include <functional>

#include "lib/selection/ranking.hpp"

namespace warpwright::runtime {

// Problems with the same text here share a correction, such as "gemm type_a=16-bit".
std::string task_of(const Problem& problem);

using TermsOf = std::function<CostTerms(const Candidate&)>;

// The cheapest of the problem's own candidates that the model may choose.
class Finalists {
 public:
  static constexpr std::size_t most = 32;
  using Row = std::array<float, most>;  // A number for each.

  Finalists(std::span<Candidate> candidates, const Problem& problem, const TermsOf& terms_of);

  std::size_t size() const { return members_.size(); }
  const Candidate& operator[](std::size_t index) const { return *members_[index]; }

  // All that a tree could ask about them.
  std::vector<Feature> features() const;
  Row values_of(const Feature& feature) const;

  // Scales the candidates' predictions, and keeps their geometric mean, so that they can still be
  // compared with others. It leaves alone the families that the trees were not fitted to.
  void correct(const Correction& correction);

 private:
  struct Term {
    std::string_view name;
    Row nanoseconds;  // 0 for a variant without it.
  };

  void gather_terms(const TermsOf& terms_of);
  // value_of(variant) is a number, or a function of the setting.
  template <typename Value>
  Row each_variant(Value value_of) const;
  Row terms_named(std::string_view name) const;

  const Problem& problem_;
  std::vector<Candidate*> members_;  // Those of one variant lie together.
  std::vector<std::pair<const Variant*, std::size_t>> variants_;  // And where their members end.
  Row predicted_;                                                 // Before any correction.
  std::vector<Term> terms_;
};

// Applies the model's correction for the problem's task, if it has one. `model` may be null.
void correct(std::span<Candidate> candidates, const Problem& problem, const CostModel* model,
             const TermsOf& terms_of);
// The same, and then for the products' variants among a convolution's candidates.
void correct_with_product(std::span<Candidate> candidates, const Problem& problem,
                          const CostModel* model, const TermsOf& terms_of);

}  // namespace warpwright::runtime
