// libFuzzer's entry point for the reader of binary catalogs.
#include <random>

#include "lib/catalog/reader.hpp"
#include "tests/fuzz/catalog.hpp"

using namespace warpwright::runtime;

extern "C" size_t LLVMFuzzerMutate(uint8_t* data, size_t size, size_t max_size);

// Records refer to each other by offset, so an insertion would damage all of them at once. This
// changes a few bytes in place, and passes over the kernels' images, which the reader never opens.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t* data, size_t size, size_t, unsigned seed) {
  if (size == 0) return 0;
  const std::string_view file(reinterpret_cast<const char*>(data), size);
  std::vector<format::Kernel> kernels;
  may_refuse([&] { kernels = format::Reader::load_root(file).kernels; });
  std::minstd_rand random(seed);
  size_t start = 0;
  const auto holds_start = [&](const format::Kernel& kernel) {
    return static_cast<size_t>(&file[start] - kernel.image.data()) < kernel.image.size();
  };
  for (int attempt = 0; attempt < 1000; ++attempt) {
    start = random() % size;
    if (std::ranges::none_of(kernels, holds_start)) break;
  }
  const size_t length = std::min<size_t>(1 + random() % 32, size - start);
  LLVMFuzzerMutate(data + start, length, length);
  return size;
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  survive_catalog({data, size});
  return 0;
}
