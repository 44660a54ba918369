// libFuzzer's entry point for the reader of shape files.
#include "tests/fuzz/shapes.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  warpwright::harness::survive_shapes({data, size});
  return 0;
}
