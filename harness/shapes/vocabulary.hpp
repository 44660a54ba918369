// What other tools call our settings and their values. All words are in lower case.
#pragma once

#include <string>
#include <vector>

#include "harness/problem.hpp"

namespace warpwright::harness {

// The setting that a heading stands for, among the operation's `settings`, or "".
std::string setting_named(const std::string& heading, const Schema& operation,
                          const std::vector<std::string>& settings);

// "bf16" for a type's "torch.bfloat16". A word that it does not know comes back as it is.
std::string our_value(const std::string& setting, const std::string& word);

bool is_type_name(const std::string& word);

// A measurement or a label, such as "time_(ms)" or "layer".
bool is_result_heading(const std::string& heading);

// Whether the heading, though no setting, seems to describe the problem, as "output_padding" does.
bool is_problem_heading(const std::string& heading);

// The setting that the heading misspells, or "".
std::string misspelt_setting(const std::string& heading, const std::vector<std::string>& settings);

}  // namespace warpwright::harness
