// Restates arithmetic on integer scalars as steps that the runtime can follow on the host.
#pragma once

#include <map>
#include <optional>
#include <set>

#include "generator/fusion/language/program.hpp"

namespace warpwright::fusion {

class ScalarSteps {
 public:
  // Adds a limit to the program's signature, so that a call is refused unless the node's value fits
  // in `type`. Returns false, if the value depends on more than integer scalars and literals.
  bool require_fit(Program& program, NodeId id, ww_type type);

 private:
  std::optional<int> step_of(Program& program, NodeId id);
  std::optional<int> translate(Program& program, const Node& node);

  std::map<NodeId, std::optional<int>> steps_;
  std::set<std::pair<NodeId, ww_type>> choices_;  // Those whose branches have been limited.
};

}  // namespace warpwright::fusion
