// A graph rearranged for speed: unneeded nodes are gone, and the rest are in runs of one operation
// whose members do not depend on each other, so that evaluating it is a few tight loops.
#pragma once

#include "lib/expression/graph.hpp"

namespace warpwright::runtime {

class Program {
 public:
  Program() = default;
  // Replaces each of `results` by its index among the values that run() computes.
  Program(const Graph& graph, std::span<NodeId* const> results);

  std::size_t size() const { return operands_.size(); }
  void run(std::span<const std::int64_t> inputs, std::int64_t* values) const;

 private:
  struct Operands {
    NodeId a, b, c;
  };
  struct Run {
    Operation operation;
    NodeId begin, end;
  };

  std::vector<std::int64_t> constants_;  // The first values.
  std::vector<Operands> operands_;
  std::vector<Run> runs_;
};

}  // namespace warpwright::runtime
