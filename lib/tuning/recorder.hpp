// WARPWRIGHT_RECORD: lists the problems that a program plans, as a shape file.
#pragma once

#include <string>

#include "lib/problem.hpp"

namespace warpwright::runtime {

// Appends the problem unless the file has it. Any number of processes may share a file. Throws
// StatusError if it cannot be written, or holds something else. Other operations have other
// columns, so they go beside the products: for shapes.csv, to shapes.conv.csv and shapes.pool.csv.
void record_problem(const std::string& products_path, const Problem& problem);

}  // namespace warpwright::runtime
