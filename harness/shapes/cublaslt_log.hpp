// The products in a log that cuBLASLt writes under CUBLASLT_LOG_LEVEL=2 or above.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "harness/settings.hpp"

namespace warpwright::harness {

bool is_cublaslt_log(std::string_view text);

// The line's product, restated as row-major, or nothing if the line logs something else. Throws
// std::invalid_argument for a call that has no counterpart here.
std::optional<Settings> read_cublaslt_call(const std::string& line);

}  // namespace warpwright::harness
