// The products in a log that cuBLASLt writes under CUBLASLT_LOG_LEVEL=2 or above.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "harness/problem.hpp"

namespace warpwright::harness {

bool is_cublaslt_log(std::string_view text);

struct LoggedProducts {
  std::vector<Problem> problems;     // Each once, restated as row-major.
  std::vector<std::string> skipped;  // "line N: why", once for each reason.
};

// `defaults` fill in what a log does not say.
LoggedProducts parse_cublaslt_log(std::string_view text, const Settings& defaults);

}  // namespace warpwright::harness
