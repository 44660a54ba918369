// Builds a complete cubin around finished code.
#pragma once

#include "asm/cubin/cubin.hpp"

namespace warpwright::sass {

struct KernelImage {
  // Its section, parameter_base, constant_banks and required_threads are not used. A debug table
  // without lines is left out.
  CubinKernel kernel;
  std::vector<uint32_t> exits;  // The offset of each EXIT.
  bool reconfigures_registers = false;
};

// Not for the Blackwell layout, which describes the code a second time in a format that is not
// public.
Bytes write_cubin(std::string_view target, const std::vector<KernelImage>& images);

}  // namespace warpwright::sass
