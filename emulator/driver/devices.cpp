// Devices and their contexts.
#include <climits>
#include <cstdio>

#include "emulator/core/launch_rules.hpp"
#include "emulator/driver/system.hpp"

namespace warpwright::emulator {
namespace {

// The clocks and the cache are those of an H100 SXM, whatever the chip.
int attribute(const Device& device, CUdevice_attribute which) {
  const sass::Chip& chip = *the_system().configuration.chip;
  switch (which) {
    case CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT:
      return device.sm_count;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR:
      return chip.capability / 10;
    case CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR:
      return chip.capability % 10;
    case CU_DEVICE_ATTRIBUTE_WARP_SIZE:
      return warp_size;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return chip.threads_per_block;
    case CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR:
      return chip.threads_per_sm;
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK:
    case CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_MULTIPROCESSOR:
      return chip.registers_per_sm;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK:
      return chip.static_shared_bytes;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN:
      return chip.shared_bytes_per_block;
    case CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR:
      return chip.shared_bytes_per_sm;
    case CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE:
      return 50 << 20;
    case CU_DEVICE_ATTRIBUTE_CLOCK_RATE:
      return 1'980'000;
    case CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE:
      return 2'619'000;
    case CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH:
      return 5120;
    case CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH:
      return chip.has(sass::Feature::clusters) ? 1 : 0;
    case CU_DEVICE_ATTRIBUTE_TENSOR_MAP_ACCESS_SUPPORTED:
      return chip.has(sass::Feature::tma) ? 1 : 0;
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_Z:
      return limit::block[which - CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X];
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Y:
    case CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_Z:
      return limit::grid[which - CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X];
    case CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR:
      return chip.blocks_per_sm;
    case CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK:
      return chip.reserved_shared_bytes;
    case CU_DEVICE_ATTRIBUTE_TOTAL_CONSTANT_MEMORY:
      return 64 << 10;
    case CU_DEVICE_ATTRIBUTE_MAX_PITCH:
      return INT_MAX;
    case CU_DEVICE_ATTRIBUTE_TEXTURE_ALIGNMENT:
      return 512;
    case CU_DEVICE_ATTRIBUTE_PCI_BUS_ID:
      return device.ordinal;
    case CU_DEVICE_ATTRIBUTE_ASYNC_ENGINE_COUNT:
    case CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY:
    case CU_DEVICE_ATTRIBUTE_CAN_USE_HOST_POINTER_FOR_REGISTERED_MEM:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_KERNELS:
    case CU_DEVICE_ATTRIBUTE_CONCURRENT_MANAGED_ACCESS:
    case CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH:
    case CU_DEVICE_ATTRIBUTE_GPU_OVERLAP:
    case CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY:
    case CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_STREAM_PRIORITIES_SUPPORTED:
    case CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING:
      return 1;
    default:  // A feature that the emulator lacks, or a limit of one.
      require(which > 0 && which < CU_DEVICE_ATTRIBUTE_MAX, "there is no such device attribute");
      return 0;
  }
}

Device* device_with(CUcontext context) {
  for (Device& device : the_system().devices) {
    if (device.context == context) return &device;
  }
  return nullptr;
}

}  // namespace

uintptr_t next_handle() {
  static uintptr_t last = 0x1000;
  return last += 0x10;
}

ThreadState& this_thread() {
  thread_local ThreadState state;
  return state;
}

System::System(Configuration wanted) : configuration(std::move(wanted)) {
  for (const int sm_count : configuration.sm_counts) {
    const auto ordinal = static_cast<int>(devices.size());
    devices.push_back(
        {ordinal, sm_count, reinterpret_cast<CUcontext>(next_handle()), GlobalMemory(ordinal)});
  }
}

Device& System::device(CUdevice ordinal) {
  require(ordinal >= 0 && ordinal < std::ssize(devices), "there is no such device",
          CUDA_ERROR_INVALID_DEVICE);
  return devices[ordinal];
}

Device& System::current_device() {
  Device* device = device_with(this_thread().context);
  require(device != nullptr, "the thread has no current context", CUDA_ERROR_INVALID_CONTEXT);
  return *device;
}

void System::flush_printed() {
  if (printed.empty()) return;
  std::fwrite(printed.data(), 1, printed.size(), stdout);
  std::fflush(stdout);
  printed.clear();
}

void provide_devices(runtime::Driver& table) {
  table.init = [](unsigned) {
    require(!the_system().devices.empty(), "there is no device", CUDA_ERROR_NO_DEVICE);
    return CUDA_SUCCESS;
  };
  table.driver_get_version = [](int* version) { return give(version, CUDA_VERSION); };
  table.device_get_count = [](int* count) { return give(count, the_system().devices.size()); };
  table.device_get = [](CUdevice* device, int ordinal) {
    return give(device, the_system().device(ordinal).ordinal);
  };
  table.device_get_name = [](char* name, int length, CUdevice device) {
    the_system().device(device);
    std::snprintf(name, length, "Warpwright emulator");
    return CUDA_SUCCESS;
  };
  table.device_get_attribute = [](int* value, CUdevice_attribute which, CUdevice device) {
    return give(value, attribute(the_system().device(device), which));
  };
  table.device_total_memory = [](size_t* bytes, CUdevice device) {
    the_system().device(device);
    return give(bytes, the_system().configuration.memory_bytes);
  };
  table.primary_context_retain = [](CUcontext* context, CUdevice device) {
    return give(context, the_system().device(device).context);
  };
  table.primary_context_release = [](CUdevice device) {
    the_system().device(device);
    return CUDA_SUCCESS;
  };
  table.context_get_current = [](CUcontext* context) {
    return give(context,
                device_with(this_thread().context) != nullptr ? this_thread().context : nullptr);
  };
  table.context_set_current = [](CUcontext context) {
    require(context == nullptr || device_with(context) != nullptr, "there is no such context",
            CUDA_ERROR_INVALID_CONTEXT);
    return give(&this_thread().context, context);
  };
  table.context_get_device = [](CUdevice* device) {
    return give(device, the_system().current_device().ordinal);
  };
  table.context_get_id = [](CUcontext context, unsigned long long* id) {
    return give(id, reinterpret_cast<uintptr_t>(context));
  };
  table.context_get_resource = [](CUcontext context, CUdevResource* resource, CUdevResourceType) {
    const Device* device = device_with(context);
    if (device == nullptr) throw Refusal{CUDA_ERROR_INVALID_CONTEXT, "there is no such context"};
    return give(&resource->sm.smCount, device->sm_count);
  };
  table.context_synchronize = [] {
    const Device& device = the_system().current_device();
    the_system().forbid_during_capture(
        [&](const Stream& stream) { return stream.device == &device; },
        "a context cannot be synchronized while one of its streams is capturing");
    the_system().flush_printed();
    return CUDA_SUCCESS;
  };
}

}  // namespace warpwright::emulator
