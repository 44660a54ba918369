// libFuzzer's entry point for the readers of ELF files, cubins and fatbins.
#include "tests/asm/listing/survive.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  warpwright::sass::survive_binary({data, size});
  return 0;
}
