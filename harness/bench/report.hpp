// A benchmark's results as one HTML page, which needs no other file and no script.
#pragma once

#include <string>
#include <vector>

#include "harness/bench/scoreboard.hpp"

namespace warpwright::harness {

// `peer` is empty if there was none.
std::string html_report(const std::string& device, const std::string& peer,
                        const Ceilings& ceilings, const std::vector<Row>& rows);

}  // namespace warpwright::harness
