#include "emulator/memory/storage.hpp"

#include <sys/mman.h>

#include <cstdlib>
#include <new>

namespace warpwright::emulator {
namespace {

// Larger storage is mapped with no reservation, so it costs only the pages that a kernel touches.
constexpr uint64_t largest_on_heap = 16 << 20;

}  // namespace

Storage::Storage(uint64_t size) : size_(size), bytes_(nullptr, Release{size}) {
  if (size <= largest_on_heap) {
    bytes_.reset(static_cast<uint8_t*>(std::calloc(size + 1, 2)));
  } else if (void* pages = mmap(nullptr, 2 * size, PROT_READ | PROT_WRITE,
                                MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
             pages != MAP_FAILED) {
    bytes_.reset(static_cast<uint8_t*>(pages));
  }
  if (!bytes_) throw std::bad_alloc();
}

void Storage::Release::operator()(uint8_t* bytes) const {
  if (size <= largest_on_heap) {
    std::free(bytes);
  } else {
    munmap(bytes, 2 * size);
  }
}

}  // namespace warpwright::emulator
