// A weighted sum of cost terms cannot tell close candidates apart. So decision trees, fitted to its
// errors, correct the predictions of the cheapest few (docs/tuning.md).
#pragma once

#include <functional>

#include "lib/selection/ranking.hpp"

namespace warpwright::runtime {

// Problems with the same text here share a correction, such as "gemm type_a=16-bit".
std::string task_of(const Problem& problem);

using TermsOf = std::function<void(const Candidate&, CostTerms& terms)>;

// The cheapest of the problem's own candidates that the model may choose.
class Finalists {
 public:
  static constexpr std::size_t most = 32;
  using Row = std::array<float, most>;  // A number for each.

  // Without members. It gets the pages that most problems need.
  Finalists();
  Finalists(std::span<Candidate> candidates, const Problem& problem, const TermsOf& terms_of) {
    gather(candidates, problem, terms_of);
  }
  // Starts afresh, in the same memory.
  void gather(std::span<Candidate> candidates, const Problem& problem, const TermsOf& terms_of);

  std::size_t size() const { return members_.size(); }
  const Candidate& operator[](std::size_t index) const { return *members_[index]; }

  // All that a tree could ask about them.
  std::vector<Feature> features() const;
  Row values_of(const Feature& feature) const;

  // Scales the candidates' predictions, and keeps their geometric mean, so that they can still be
  // compared with others. It leaves alone the families that the trees were not fitted to.
  void correct(const Correction& correction);

 private:
  struct NamedRow {
    std::string_view name;
    Row values;
  };
  using NamedRows = std::vector<NamedRow>;

  void gather_variant(std::size_t first, std::size_t end, const TermsOf& terms_of);
  // Adds a row of `absent` if there is none of that name.
  static std::size_t place_for(NamedRows& rows, std::string_view name, float absent,
                               std::size_t guess);
  static Row row_named(const NamedRows& rows, std::string_view name, float absent);

  const Problem* problem_ = nullptr;
  std::vector<Candidate*> members_;  // Those of one variant lie together.
  Row predicted_;                    // Before any correction.
  std::array<Row, 3> tile_;
  NamedRows families_, knobs_, terms_;
  CostTerms terms_of_one_;
  std::vector<std::size_t> places_;  // Of those, in terms_.
  std::vector<Row> asked_;           // A row for each of a correction's features.
};

// The model's correction for the problem's task, or null. `model` may be null.
const Correction* correction_for(const Problem& problem, const CostModel* model);
// Applies that, and then the one for the products' variants among a convolution's candidates.
void correct_with_product(std::span<Candidate> candidates, const Problem& problem,
                          const CostModel* model, const TermsOf& terms_of);

}  // namespace warpwright::runtime
