// Allocation and copies.
#include "emulator/driver/system.hpp"

namespace warpwright::emulator {
namespace {

uint64_t free_bytes(const Device& device) {
  const uint64_t total = the_system().configuration.memory_bytes;
  return total - std::min(total, device.memory.allocated_bytes());
}

CUdeviceptr allocate(Device& device, size_t bytes) {
  require(bytes > 0, "an allocation cannot be empty");
  require(bytes <= free_bytes(device), "the device is out of memory", CUDA_ERROR_OUT_OF_MEMORY);
  return device.memory.allocate(bytes);
}

Place place(CUdeviceptr address, size_t bytes) {
  return the_system().owner(address).memory.at(address, bytes);
}

void release(CUdeviceptr address) {
  require(address == 0 || the_system().owner(address).memory.release(address),
          "no allocation starts at that address");
}

// Memory that a graph allocates keeps its address while the graph lives, but not its contents.
CUresult allocate_in_order(CUdeviceptr* address, size_t bytes, CUmemoryPool pool, CUstream stream) {
  Device& device = *the_system().pools[pool];
  const bool captured = the_system().capture_of(stream) != nullptr;
  const CUdeviceptr start = allocate(device, bytes);
  const std::shared_ptr<Device> lease(&device, [=](Device* lender) {
    if (captured) lender->memory.release(start);
  });
  the_system().submit(stream,
                      [=] { std::memset(lease->memory.at(start, bytes).defined, 0, bytes); });
  return give(address, start);
}

CUresult get_pointer_attribute(void* value, CUpointer_attribute which, CUdeviceptr address) {
  require(which == CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL, "the emulator lacks this pointer attribute",
          CUDA_ERROR_NOT_SUPPORTED);
  const Device& device = the_system().owner(address);
  require(device.memory.find(address, 0).has_value(), "no allocation holds that address");
  return give(static_cast<int*>(value), device.ordinal);
}

CUresult copy_to_device(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return the_system().submit(stream, [=] {
    if (bytes != 0) place(to, bytes).assign(from, bytes);
  });
}

CUresult copy_to_host(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return the_system().submit(stream, [=] {
    if (bytes != 0) place(from, bytes).reveal(static_cast<uint8_t*>(to), bytes);
  });
}

}  // namespace

Device& System::owner(CUdeviceptr address) {
  for (Device& device : devices) {
    if (device.memory.find(address, 0)) return device;
  }
  return current_device();
}

void System::forbid_unsafe_call() {
  const ThreadState& thread = this_thread();
  forbid_during_capture(
      [&](const Stream& stream) {
        if (!stream.capture || thread.capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED) return false;
        const CUstreamCaptureMode mode = stream.capture->mode;
        if (stream.capture->thread == &thread) return mode != CU_STREAM_CAPTURE_MODE_RELAXED;
        return mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread.capture_mode == mode;
      },
      "this call is not allowed during a stream capture");
}

void provide_memory(runtime::Driver& table) {
  table.memory_get_info = [](size_t* free, size_t* total) {
    give(free, free_bytes(the_system().current_device()));
    return give(total, the_system().configuration.memory_bytes);
  };
  table.memory_allocate = [](CUdeviceptr* address, size_t bytes) {
    the_system().forbid_unsafe_call();
    return give(address, allocate(the_system().current_device(), bytes));
  };
  table.memory_free = [](CUdeviceptr address) {
    the_system().forbid_unsafe_call();
    release(address);
    return CUDA_SUCCESS;
  };

  table.memory_pool_create = [](CUmemoryPool* pool, const CUmemPoolProps* properties) {
    the_system().forbid_unsafe_call();
    return give(pool, the_system().pools.add(&the_system().device(properties->location.id)));
  };
  table.memory_pool_destroy = [](CUmemoryPool pool) { return the_system().pools.remove(pool); };
  table.memory_pool_set_attribute = [](CUmemoryPool pool, CUmemPool_attribute, void*) {
    the_system().pools[pool];
    return CUDA_SUCCESS;
  };
  table.memory_allocate_from_pool_async = allocate_in_order;
  table.memory_free_async = [](CUdeviceptr address, CUstream stream) {
    if (the_system().capture_of(stream) != nullptr) return CUDA_SUCCESS;  // The graph owns it.
    return the_system().submit(stream, [=] { release(address); });
  };

  table.host_allocate = [](void** address, size_t bytes, unsigned) {
    the_system().current_device();
    the_system().forbid_unsafe_call();
    return give(address, ::operator new(bytes));
  };
  table.host_free = [](void* address) {
    ::operator delete(address);
    return CUDA_SUCCESS;
  };
  table.pointer_get_attribute = get_pointer_attribute;

  table.copy_to_device = [](CUdeviceptr to, const void* from, size_t bytes) {
    return copy_to_device(to, from, bytes, nullptr);
  };
  table.copy_to_host = [](void* to, CUdeviceptr from, size_t bytes) {
    the_system().flush_printed();
    return copy_to_host(to, from, bytes, nullptr);
  };
  table.copy_to_device_async = copy_to_device;
  table.copy_to_host_async = copy_to_host;
  table.copy_on_device_async = [](CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
    return the_system().submit(stream, [=] {
      if (bytes != 0) place(to, bytes).copy_from(place(from, bytes), bytes);
    });
  };
  table.set_bytes_async = [](CUdeviceptr to, unsigned char value, size_t bytes, CUstream stream) {
    return the_system().submit(stream, [=] {
      if (bytes != 0) place(to, bytes).fill(value, bytes);
    });
  };
}

}  // namespace warpwright::emulator
