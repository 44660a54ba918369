// LLVM IR to PTX. The only part of the project that includes LLVM's headers.
#pragma once

#include <string>

namespace warpwright::fusion {

// Links in libdevice, optimises, and gives PTX for sm_80 and later. Safe to use from several
// threads. Throws StatusError.
std::string compile_to_ptx(const std::string& module);

// Changes whenever the same module may give other PTX.
std::string backend_version();

}  // namespace warpwright::fusion
