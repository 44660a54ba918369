// A kernel that is ready to load, from the disk cache or else compiled now.
#pragma once

#include <string>

namespace warpwright::fusion {

// `target` is the compute capability of the calling thread's device, or emulator_target.
// Throws StatusError.
std::string compile_to_image(const std::string& module, const std::string& target);

}  // namespace warpwright::fusion
