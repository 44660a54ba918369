// The folder that a user starts a new operation from.
#pragma once

#include <string>
#include <vector>

namespace warpwright::generator {

// Writes a spec, and a working operation called `name`, into `folder`, and returns the files'
// paths. Throws Error, before it writes anything, for an unusable name or a file that is in the
// way.
std::vector<std::string> write_new_operation(const std::string& name, const std::string& folder);

}  // namespace warpwright::generator
