// Device memory for test operands.
#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>

#include "lib/driver.hpp"

namespace warpwright::harness {

// Returns its memory to the pool, which must outlive it, when the last copy goes.
using Block = std::shared_ptr<const CUdeviceptr>;

class MemoryPool {
 public:
  // With `exact`, each block is an allocation of just its size, so that the emulator and
  // compute-sanitizer see every access outside it. Otherwise blocks are reused, in stream order.
  MemoryPool(const runtime::Driver& driver, bool exact) : driver_(driver), exact_(exact) {}
  MemoryPool(const MemoryPool&) = delete;
  MemoryPool& operator=(const MemoryPool&) = delete;
  ~MemoryPool() { release(); }

  bool exact() const { return exact_; }
  // Aligned to 256 bytes.
  Block take(size_t bytes);

 private:
  CUdeviceptr allocate(size_t bytes);
  void give_back(CUdeviceptr address, size_t bytes);
  void release();

  const runtime::Driver& driver_;
  bool exact_;
  std::multimap<size_t, CUdeviceptr> spare_;
};

}  // namespace warpwright::harness
