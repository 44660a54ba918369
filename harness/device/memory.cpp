#include "harness/device/memory.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>

#include "support/error.hpp"

namespace warpwright::harness {
namespace {

// Few sizes, so that blocks fit many requests, but little waste on the largest.
size_t size_class(size_t bytes) {
  constexpr size_t least = size_t{64} << 10;
  constexpr size_t step = size_t{512} << 20;
  return bytes <= step ? std::bit_ceil(std::max(bytes, least)) : (bytes + step - 1) / step * step;
}

}  // namespace

Block MemoryPool::take(size_t bytes) {
  bytes = exact_ ? std::max<size_t>(bytes, 1) : size_class(bytes);
  CUdeviceptr address = 0;
  const auto fit = spare_.lower_bound(bytes);
  if (fit != spare_.end() && fit->first <= 4 * bytes) {
    bytes = fit->first;
    address = fit->second;
    spare_.erase(fit);
  } else {
    address = allocate(bytes);
  }
  return {new CUdeviceptr(address), [this, bytes](const CUdeviceptr* block) {
            give_back(*block, bytes);
            delete block;
          }};
}

CUdeviceptr MemoryPool::allocate(size_t bytes) {
  CUdeviceptr address = 0;
  CUresult result = driver_.memory_allocate(&address, bytes);
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    release();
    result = driver_.memory_allocate(&address, bytes);
  }
  if (result == CUDA_ERROR_OUT_OF_MEMORY) {
    throw Error(
        Failure::missing, fmt::format("the device has no room for another {} MiB", bytes >> 20),
        {"a check takes 24 bytes or more for each element of an output, beside the operands"});
  }
  runtime::check(driver_, result, "allocate device memory");
  return address;
}

void MemoryPool::give_back(CUdeviceptr address, size_t bytes) {
  spare_.emplace(bytes, address);
  if (exact_) release();
}

// Failures are ignored: after a kernel's fault every call fails, and that was reported already.
void MemoryPool::release() {
  if (!spare_.empty()) driver_.context_synchronize();
  for (const auto& [bytes, address] : spare_) driver_.memory_free(address);
  spare_.clear();
}

}  // namespace warpwright::harness
