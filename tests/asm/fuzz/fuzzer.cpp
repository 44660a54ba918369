// The libFuzzer entry point; WW_FUZZ_TARGET is survive_text or survive_binary.
#include "tests/asm/listing/survive.hpp"

#ifndef WW_FUZZ_TARGET
#define WW_FUZZ_TARGET survive_text
#endif

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  warpwright::sass::WW_FUZZ_TARGET({data, size});
  return 0;
}
