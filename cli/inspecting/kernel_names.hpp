// What --kernel accepts: a kernel's symbol, or the name that it has in its C++ source.
#pragma once

#include <string>
#include <vector>

namespace warpwright::cli {

// "ns::scale<float>(float*)" answers to its symbol, to that declaration, and to
// "ns::scale<float>", "ns::scale", "scale<float>" and "scale".
bool answers_to(const std::string& symbol, const std::string& name);

// The one of `symbols` that answers to `name`, or `name` itself if none does. Throws Error if
// several do.
std::string symbol_for(const std::string& name, const std::vector<std::string>& symbols);

}  // namespace warpwright::cli
