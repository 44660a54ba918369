// A problem's fields are numbers, so a named epilogue is known by a hash of its name.
#pragma once

#include <cstdint>
#include <string_view>

namespace warpwright::runtime {

// As generator/expand/epilogue.py computes it; never 0. Throws StatusError for a malformed name.
std::int64_t epilogue_number(std::string_view name);

// The name that gave the number, valid for good. Null if none has.
const char* epilogue_name(std::int64_t number);

}  // namespace warpwright::runtime
