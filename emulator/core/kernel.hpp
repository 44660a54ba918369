// A cubin loaded into a device, and its kernels, decoded as they run.
#pragma once

#include <atomic>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "asm/cubin/cubin.hpp"
#include "asm/isa/isa.hpp"
#include "emulator/core/step.hpp"
#include "emulator/reports/line_table.hpp"
#include "lib/lazy.hpp"

namespace warpwright::emulator {

// An instruction, ready to run.
struct Operation {
  uint32_t offset = 0;
  Predicate guard;
  Dependencies dependencies;
  int highest_register = -1;
  bool steers = false;  // It branches, synchronizes or touches memory: its guard must be defined.
  bool reaches_others = false;  // It writes global memory, or may poll what another block writes.
  Handler handler;
};

class Module;

// What relocations put into instructions, by offset. A value is missing if its symbol has no
// address.
using Immediates = std::map<uint64_t, std::optional<uint64_t>>;

class Kernel {
 public:
  Kernel(const Module& module, const sass::CubinKernel& image);

  const Module& module() const { return module_; }
  const sass::CubinKernel& image() const { return image_; }
  const sass::Chip& chip() const;
  int allocated_registers() const;
  uint32_t static_shared_end() const;  // Where dynamic shared memory starts.
  uint32_t static_shared_bytes() const { return static_shared_end() - chip().shared_base; }
  uint32_t local_bytes(uint64_t stack_limit) const;  // Of one thread.
  uint32_t bank_zero_bytes() const;
  const Storage* bank(int number) const;  // Null when there is none.

  // Throws a Fault for an offset outside the code, or an instruction that cannot be emulated.
  const Operation& operation(uint32_t offset);

  std::string instruction_text(uint32_t offset) const;  // Empty outside the code.
  const LineTable& lines() const;

 private:
  const Module& module_;
  const sass::CubinKernel& image_;
  Immediates immediates_;
  std::vector<std::atomic<const Operation*>> operations_;  // Into decoded_, or null.
  std::deque<Operation> decoded_;
  std::mutex decoding_;
  runtime::Lazy<LineTable> lines_;
};

// Holds the cubin's __device__ variables in `memory` for as long as it lives.
class Module {
 public:
  Module(sass::Cubin cubin, const sass::Chip& chip, GlobalMemory& memory);
  Module(const Module&) = delete;
  Module& operator=(const Module&) = delete;

  const sass::Cubin& cubin() const { return cubin_; }
  // The device's, which may be later than the cubin's.
  const sass::Chip& chip() const { return chip_; }
  const sass::Isa& isa() const { return isa_; }
  Kernel& kernel(const std::string& name);  // Throws Error when there is none.
  const Storage* constants(uint32_t section) const;

  // Where each section that holds a function starts, in the code of every kernel.
  const std::map<uint32_t, uint32_t>& functions() const { return functions_; }
  Immediates immediates(uint32_t kernel_section) const;
  // Where the host reaches a __device__, __managed__ or __constant__ variable, and its size.
  std::optional<Range> variable(std::string_view name);

 private:
  void initialize();
  std::optional<uint64_t> address_of(uint32_t index) const;
  void relocate(uint32_t section, Place contents);

  sass::Cubin cubin_;
  const sass::Chip& chip_;
  const sass::Isa& isa_;
  GlobalMemory& memory_;
  std::map<uint32_t, Allocation> variables_;  // By symbol.
  std::map<uint32_t, Storage> constants_;     // By section.
  std::map<uint32_t, uint32_t> functions_;
  std::map<std::string, Kernel> kernels_;
};

}  // namespace warpwright::emulator
