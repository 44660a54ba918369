// The candidates for one kind of problem on one device, compiled into one program of the shape.
// The kind, the device and the knobs are constants there, so most of each expression folds away,
// and what candidates have in common is computed once.
#pragma once

#include "lib/expression/program.hpp"
#include "lib/selection/ranking.hpp"

namespace warpwright::runtime {

class Shortlist {
 public:
  // The shape in `inputs` does not matter.
  Shortlist(std::span<const Variant* const> variants, Inputs inputs, const CostModel* model);

  // The first of the cheapest candidates that add_candidates() would give.
  std::optional<Candidate> best(const Inputs& inputs, std::int64_t workspace_limit) const;

 private:
  struct Entry {
    const Variant* variant;
    std::uint32_t setting;
    NodeId legal;
    NodeId workspace_bytes;
    std::uint32_t first_term, end_term;
    double least_cost;
  };
  struct Term {
    NodeId nanoseconds;
    double weight;
  };

  void add(const Variant& variant, Inputs& inputs, const CostModel* model, Graph& graph);

  std::vector<Entry> entries_;
  std::vector<Term> terms_;
  Program program_;
};

}  // namespace warpwright::runtime
