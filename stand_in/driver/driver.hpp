// The stand-in for libcuda: the driver API on top of the emulator. The entries of its table run
// under the emulator's lock, and fail by throwing, as those of emulator/driver/ do.
#pragma once

#include "emulator/driver/system.hpp"
#include "stand_in/entries.hpp"

namespace warpwright::stand_in {

using emulator::Device;
using emulator::give;
using emulator::Refusal;
using emulator::require;
using emulator::the_system;

// For hints, and for whatever else cannot change a result.
inline constexpr auto succeed = [](auto...) { return CUDA_SUCCESS; };

// The functions that the emulator has for the runtime's table.
inline const runtime::Driver& base() { return emulator::unguarded_driver(); }

inline const sass::Chip& chip() { return *the_system().configuration.chip; }

// After a kernel's assert has failed, every call fails until the device is reset.
void forget_failed_assertion();

// What more than one file needs.
CUresult copy_box(const CUDA_MEMCPY3D* box, CUstream stream);
CUresult fill_rows(const CUDA_MEMSET_NODE_PARAMS& rows, CUstream stream);
CUresult launch(const CUDA_KERNEL_NODE_PARAMS& kernel, CUstream stream, bool cooperative = false);
// A cubin for the current device, from a cubin, a fatbin or PTX.
std::vector<uint8_t> machine_code(const void* image);

void provide_devices(Table& table);
void provide_graphs(Table& table);
void provide_kernels(Table& table);
void provide_memory(Table& table);
void provide_streams(Table& table);

}  // namespace warpwright::stand_in
