// The folder that a user starts a new operation from.
#pragma once

#include <string>
#include <vector>

namespace warpwright::generator {

struct NewOperation {
  std::vector<std::string> paths;  // Of the files that were written.
  std::string
      table;  // If the folder had a spec, which is left alone: what the user must add to it.
};

// Writes a working operation called `name` into `folder`, and a spec unless there is one. Throws
// Error, before it writes anything, for an unusable name or a file that is in the way.
NewOperation write_new_operation(const std::string& name, const std::string& folder);

}  // namespace warpwright::generator
