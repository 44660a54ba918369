// Bytes that know whether they have been initialized.
#pragma once

#include <cstdint>
#include <cstring>
#include <memory>

namespace warpwright::emulator {

struct Place {
  uint8_t* data = nullptr;
  uint8_t* defined = nullptr;  // 1 or 0 for each byte of data.

  Place operator+(uint64_t bytes) const { return {data + bytes, defined + bytes}; }
  bool is_defined(size_t bytes) const { return std::memchr(defined, 0, bytes) == nullptr; }

  void assign(const void* source, size_t bytes) const {
    std::memcpy(data, source, bytes);
    std::memset(defined, 1, bytes);
  }
  void fill(uint8_t value, size_t bytes) const {
    std::memset(data, value, bytes);
    std::memset(defined, 1, bytes);
  }
  // The host sees a byte that nothing has written as 0xff: a NaN in every float format.
  void reveal(uint8_t* target, size_t bytes) const {
    for (size_t i = 0; i < bytes; ++i) target[i] = defined[i] != 0 ? data[i] : 0xff;
  }
  void copy_from(Place source, size_t bytes) const {
    std::memmove(data, source.data, bytes);
    std::memmove(defined, source.defined, bytes);
  }
};

class Storage {
 public:
  explicit Storage(uint64_t size);  // All undefined.

  uint64_t size() const { return size_; }
  bool holds(uint64_t offset, uint64_t bytes) const {
    return offset <= size_ && bytes <= size_ - offset;
  }
  Place at(uint64_t offset) const { return {bytes_.get() + offset, bytes_.get() + size_ + offset}; }

 private:
  struct Release {
    void operator()(uint8_t* bytes) const;
    uint64_t size;
  };

  uint64_t size_;
  std::unique_ptr<uint8_t, Release> bytes_;
};

}  // namespace warpwright::emulator
