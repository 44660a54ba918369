// libFuzzer's entry point for the parser of SASS sources and listings.
#include "tests/asm/listing/survive.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  warpwright::sass::survive_text({data, size});
  return 0;
}
