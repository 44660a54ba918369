// Launches kernels from cubins through any driver, the emulator's or a GPU's.
#pragma once

#include <span>
#include <string>
#include <vector>

#include "asm/cubin/bytes.hpp"
#include "emulator/core/launch.hpp"
#include "lib/driver.hpp"

namespace warpwright::emulator {

// The bytes of one parameter.
struct Argument {
  template <typename Value>
  Argument(const Value& value) {  // NOLINT(google-explicit-constructor)
    sass::append(bytes, value);
  }
  explicit Argument(sass::Bytes raw) : bytes(std::move(raw)) {}

  sass::Bytes bytes;
};

// A tensor and the box of it that TMA moves, each with the outermost dimension first.
struct Tiling {
  CUtensorMapDataType type;
  uint32_t element_bytes;
  std::vector<uint64_t> extents;
  std::vector<uint32_t> box;
  uint32_t swizzle_bytes = 0;
  uint32_t padding = 0;  // Elements after each innermost row.
};

// Owns what it allocates and loads. Its functions throw Error.
class Session {
 public:
  explicit Session(const runtime::Driver& driver, int device = 0);
  ~Session();
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;

  const runtime::Driver& driver() const { return driver_; }

  CUkernel load(sass::ByteView cubin, const std::string& kernel);
  // Uses all of `shape` but its parameters, and waits for the kernel.
  void launch(CUkernel kernel, const Launch& shape, std::vector<Argument> arguments);

  CUdeviceptr allocate(size_t bytes);  // Uninitialized.
  CUtensorMap tensor_map(CUdeviceptr tensor, const Tiling& tiling);

  template <typename Element>
  CUdeviceptr upload(const std::vector<Element>& elements) {
    const size_t bytes = elements.size() * sizeof(Element);
    const CUdeviceptr address = allocate(bytes);
    check(driver_.copy_to_device(address, elements.data(), bytes), "copy to the device");
    return address;
  }
  template <typename Element>
  std::vector<Element> download(CUdeviceptr address, size_t count) {
    std::vector<Element> elements(count);
    check(driver_.copy_to_host(elements.data(), address, count * sizeof(Element)),
          "copy from the device");
    return elements;
  }

 private:
  void check(CUresult result, const char* action) const;

  const runtime::Driver& driver_;
  CUdevice device_ = 0;
  std::vector<CUdeviceptr> allocations_;
  std::vector<CUlibrary> libraries_;
};

}  // namespace warpwright::emulator
