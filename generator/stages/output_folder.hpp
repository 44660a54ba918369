// The folder that the user named, which changes only once a whole library is ready.
#pragma once

#include <string>

namespace warpwright::generator {

// Throws unless a library called `name` can go in `output` without replacing someone else's files.
void check_output_folder(const std::string& output, const std::string& name);

// Replaces an earlier library in `output` with the contents of `finished`. Other files stay.
void publish(const std::string& finished, const std::string& output);

}  // namespace warpwright::generator
