// What verify, bench and tune work with: a device, a kernel library and an oracle.
#pragma once

#include <memory>
#include <string>

#include "harness/device/library.hpp"
#include "harness/oracle/oracle.hpp"

namespace warpwright::harness {

struct RigOptions {
  std::string device;  // As in ww_options.
  std::string chip;    // Such as sm_86: what the emulator is, or what the GPU passes for.
  LibraryOptions library;
  Device::Allocation allocation = Device::Allocation::usual;
  std::string reference;  // "host" or "device". By default, the host serves only the emulator.
};

struct Rig {
  explicit Rig(const RigOptions& options)
      : device(options.device, options.allocation, options.chip),
        library(device, options.library),
        oracle(std::make_unique<Oracle>(
            device, options.reference.empty() ? device.is_emulator() : options.reference == "host",
            &library)) {}

  Device device;
  Library library;
  std::unique_ptr<Oracle> oracle;
};

}  // namespace warpwright::harness
