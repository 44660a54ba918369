// A cubin loaded into a device, and its kernels, decoded as they run.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "asm/cubin/cubin.hpp"
#include "emulator/core/step.hpp"

namespace warpwright::emulator {

// An instruction, ready to run.
struct Operation {
  uint32_t offset = 0;
  Predicate guard;
  Dependencies dependencies;
  int highest_register = -1;
  bool steers = false;  // It branches, synchronizes or touches memory: its guard must be defined.
  Handler handler;
};

class Module;

class Kernel {
 public:
  Kernel(const Module& module, const sass::CubinKernel& image);

  const sass::CubinKernel& image() const { return image_; }
  int allocated_registers() const;
  uint32_t static_shared_end() const;  // Where dynamic shared memory starts.
  uint32_t local_bytes() const;        // Of one thread.
  uint32_t bank_zero_bytes() const;
  const Storage* bank(int number) const;  // Null when there is none.

  // Throws a Fault for an offset outside the code, or an instruction that cannot be emulated.
  const Operation& operation(uint32_t offset);

  // "0x1a0 `LDS R4, [R2]`", with the source line when the cubin has it.
  std::string describe(uint32_t offset) const;

 private:
  const Module& module_;
  const sass::CubinKernel& image_;
  std::vector<std::unique_ptr<Operation>> operations_;
};

// Holds the cubin's __device__ variables in `memory` for as long as it lives.
class Module {
 public:
  Module(sass::Cubin cubin, GlobalMemory& memory);
  ~Module();
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  const sass::Cubin& cubin() const { return cubin_; }
  Kernel& kernel(const std::string& name);  // Throws Error when there is none.
  const Storage* constants(uint32_t section) const;

 private:
  void relocate(uint32_t section, Place contents);

  sass::Cubin cubin_;
  GlobalMemory& memory_;
  std::map<uint32_t, uint64_t> variables_;  // Section to address.
  std::map<uint32_t, Storage> constants_;   // By section.
  std::map<std::string, Kernel> kernels_;
};

}  // namespace warpwright::emulator
