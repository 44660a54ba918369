// Rows of results, and their spelling as CSV and JSON.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "harness/settings.hpp"

namespace warpwright::harness {

using Cell = std::variant<std::string, int64_t, double>;  // NaN stands for "not measured".
using Record = std::vector<std::pair<std::string, Cell>>;
using Records = std::vector<Record>;

// The columns that a shape file needs to give this problem again, but for its data.
Record record_of(Problem problem);

// The columns are all those of any record, in the order in which they first appear.
std::string to_csv(const Records& records);

// One object: the fields of `head`, then an array for each table.
std::string to_json(const Record& head, const std::vector<std::pair<std::string, Records>>& tables);

}  // namespace warpwright::harness
