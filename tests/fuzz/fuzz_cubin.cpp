// libFuzzer's entry point for the readers of ELF files, cubins and fatbins.
#include "tests/fuzz/cubin.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  warpwright::sass::survive_cubin({data, size});
  return 0;
}
