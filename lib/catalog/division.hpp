// Divides a variant's rules between the two programs of a format::Shortlist. What few knobs bear on
// is hoisted: the shortlist's program has a copy for each combination of their values. The rest is
// the variant's own program, which runs only for the settings that pass the hoisted tests.
#pragma once

#include "lib/catalog/variant.hpp"

namespace warpwright::runtime {

// All are nodes of the rules.
struct Division {
  // `tests` are those that a knob bears on. Throws StatusError if the program is too large.
  Division(const Rules& rules, std::span<const NodeId> tests);

  std::vector<bool> is_hoisted;
  std::vector<NodeId> hoisted_tests;
  std::vector<NodeId> varying, common;  // The program's inputs, which are hoisted.
  std::string program;
  std::vector<NodeId> results;  // Its slots, by format::Shortlist::Column.
};

}  // namespace warpwright::runtime
