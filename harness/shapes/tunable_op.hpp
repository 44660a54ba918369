// The products in the files that PyTorch's TunableOp writes, tuned or untuned.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "harness/settings.hpp"

namespace warpwright::harness {

bool is_tunable_op_file(std::string_view text);

// As read_cublaslt_call().
std::optional<Settings> read_tunable_op(const std::string& line);

}  // namespace warpwright::harness
