// A GPU or the emulator, with one stream and a pool of memory.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "harness/device/memory.hpp"
#include "lib/driver.hpp"

namespace warpwright::harness {

// A driver object that is destroyed with its last owner.
template <typename Handle>
using Owned = std::shared_ptr<std::remove_pointer_t<Handle>>;

// Every bit is set: NaN in all the floating-point types.
inline constexpr unsigned char poison = 0xff;

class Device {
 public:
  enum class Allocation { usual, pooled, exact };  // The usual is exact on the emulator only.

  // `name` is as in ww_options::device, and `chip` as in RigOptions. Makes the device's primary
  // context current.
  explicit Device(const std::string& name, Allocation allocation = Allocation::usual,
                  const std::string& chip = "");

  const runtime::Driver& driver() const { return driver_; }
  bool is_emulator() const { return is_emulator_; }
  CUstream stream() const { return stream_.get(); }
  MemoryPool& memory() { return memory_; }
  int attribute(CUdevice_attribute which) const;
  int compute_capability() const;
  int pose() const { return pose_; }  // The capability that it is to pass for, or 0.

  void make_current() const;  // For a thread other than the one that made it.

  // Throws Error. `action` completes "could not ...".
  void check(CUresult result, std::string_view action) const;
  // False once a fault has left the context unusable.
  bool is_healthy() const;

  Owned<CUstream> make_stream() const;
  void synchronize() const;
  void set_bytes(CUdeviceptr to, unsigned char value, size_t bytes) const;
  void copy(CUdeviceptr to, CUdeviceptr from, size_t bytes) const;
  // These two wait for the stream, and for no other.
  void upload(CUdeviceptr to, const void* from, size_t bytes) const;
  void download(void* to, CUdeviceptr from, size_t bytes) const;

  template <typename Element>
  std::vector<Element> download(CUdeviceptr from, size_t count) const {
    std::vector<Element> elements(count);
    download(elements.data(), from, count * sizeof(Element));
    return elements;
  }

  // One of the kernels of oracle/kernels.cu. Each argument must have the size of its parameter.
  template <typename... Arguments>
  void launch(const char* kernel, int64_t blocks, Arguments... arguments) {
    void* pointers[] = {&arguments...};
    if (blocks > 0) launch(find_kernel(kernel), blocks, pointers);
  }
  // A grid for those that walk over `count` elements.
  int64_t blocks_for(int64_t count) const;

 private:
  CUfunction find_kernel(const char* name);
  void launch(CUfunction function, int64_t blocks, void** arguments) const;

  const runtime::Driver& driver_;
  bool is_emulator_;
  int pose_;
  CUdevice ordinal_ = 0;
  Owned<CUcontext> context_;
  Owned<CUstream> stream_;
  MemoryPool memory_;
  int sm_count_ = 0;
  Owned<CUlibrary> kernels_;
  std::map<std::string, CUfunction> functions_;
};

}  // namespace warpwright::harness
