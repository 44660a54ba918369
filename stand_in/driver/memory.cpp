// Managed and pinned memory, pools, copies and fills.
#include "stand_in/driver/driver.hpp"

namespace warpwright::stand_in {
namespace {

using emulator::Place;
using emulator::Range;
using emulator::Residence;

CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }
void* pointer_to(CUdeviceptr address) { return reinterpret_cast<void*>(address); }

std::optional<Range> range_of(CUdeviceptr address) {
  return the_system().owner(address).memory.range_of(address);
}

Range known_range(CUdeviceptr address) {
  const auto range = range_of(address);
  if (!range) throw Refusal{CUDA_ERROR_INVALID_VALUE, "no allocation holds that address"};
  return *range;
}

// Every device reaches the host's memory.
CUdeviceptr share(Range range) {
  for (Device& device : the_system().devices) device.memory.pin(range);
  return range.address;
}

CUdeviceptr allocate_on_host(size_t bytes, Residence residence) {
  the_system().forbid_unsafe_call();
  require(bytes <= the_system().configuration.memory_bytes, "the host is out of memory",
          CUDA_ERROR_OUT_OF_MEMORY);
  if (bytes == 0) return 0;
  return share({the_system().current_device().memory.allocate(bytes, residence), bytes, residence});
}

CUresult release(CUdeviceptr address, bool pinned) {
  the_system().forbid_unsafe_call();
  if (address == 0) return CUDA_SUCCESS;
  const Range range = known_range(address);
  require(range.address == address, "no allocation starts at that address");
  require((range.residence == Residence::pinned) == pinned,
          "pinned memory and device memory are freed by different functions");
  for (Device& device : the_system().devices) device.memory.release(address);
  return CUDA_SUCCESS;
}

CUresult register_memory(void* start, size_t bytes, unsigned /*flags*/) {
  require(start != nullptr && bytes != 0, "there is no memory to register");
  require(!range_of(address_of(start)) && !range_of(address_of(start) + bytes - 1),
          "that memory is already registered", CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED);
  share({address_of(start), bytes, Residence::pinned});
  return CUDA_SUCCESS;
}

CUmemoryPool default_pool(Device& device) {
  if (device.pool == nullptr) device.pool = the_system().pools.add(&device);
  return device.pool;
}

CUresult get_attribute(void* value, CUpointer_attribute which, CUdeviceptr address) {
  const Range range = known_range(address);
  const Device& device = the_system().owner(address);
  auto* const word = static_cast<unsigned*>(value);
  auto* const wide = static_cast<uint64_t*>(value);
  switch (which) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return give(static_cast<CUcontext*>(value), device.context);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return give(word, device.ordinal);
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      return give(word,
                  range.residence == Residence::pinned ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return give(word, range.residence == Residence::managed);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return give(wide, address);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      require(is_on_host(range.residence), "the host cannot reach that memory");
      return give(wide, address);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return give(wide, range.address);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return give(wide, range.bytes);
    default:
      stop_at_unsupported("pointer attribute " + std::to_string(which));
  }
}

// One side of a copy. It is null in `defined` if the host can write it.
Place side(CUdeviceptr address, size_t bytes) {
  require(address != 0, "a copy's pointer is null");
  const auto range = range_of(address);
  const Place on_host{static_cast<uint8_t*>(pointer_to(address))};
  if (!range && !emulator::GlobalMemory::is_made_up(address)) return on_host;
  const Place place = the_system().owner(address).memory.at(address, bytes);
  return range && is_on_host(range->residence) ? on_host : place;
}

void copy_now(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  if (bytes == 0) return;
  const Place target = side(to, bytes), source = side(from, bytes);
  if (target.defined != nullptr) {
    source.defined != nullptr ? target.copy_from(source, bytes) : target.assign(source.data, bytes);
  } else if (source.defined != nullptr) {
    source.reveal(target.data, bytes);
  } else {
    std::memmove(target.data, source.data, bytes);
  }
}

CUresult copy(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return the_system().submit(stream, [=] { copy_now(to, from, bytes); });
}

// A copy that names a direction fails if its device's side is ordinary host memory.
CUdeviceptr on_device(CUdeviceptr address, size_t bytes) {
  if (bytes != 0) the_system().owner(address).memory.at(address, 1);
  return address;
}

CUresult upload(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  return copy(on_device(to, bytes), address_of(from), bytes, stream);
}

CUresult download(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy(address_of(to), on_device(from, bytes), bytes, stream);
}

CUresult copy_on_device(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  return copy(on_device(to, bytes), on_device(from, bytes), bytes, stream);
}

CUresult copy_peer(CUdeviceptr to, CUcontext, CUdeviceptr from, CUcontext, size_t bytes,
                   CUstream stream) {
  return copy_on_device(to, from, bytes, stream);
}

CUresult copy_rows(const CUDA_MEMCPY2D* rows, CUstream stream) {
  const CUDA_MEMCPY3D box{.srcXInBytes = rows->srcXInBytes,
                          .srcY = rows->srcY,
                          .srcMemoryType = rows->srcMemoryType,
                          .srcHost = rows->srcHost,
                          .srcDevice = rows->srcDevice,
                          .srcPitch = rows->srcPitch,
                          .dstXInBytes = rows->dstXInBytes,
                          .dstY = rows->dstY,
                          .dstMemoryType = rows->dstMemoryType,
                          .dstHost = rows->dstHost,
                          .dstDevice = rows->dstDevice,
                          .dstPitch = rows->dstPitch,
                          .WidthInBytes = rows->WidthInBytes,
                          .Height = rows->Height,
                          .Depth = 1};
  return copy_box(&box, stream);
}

template <typename Element>
CUresult fill_2d(CUdeviceptr to, size_t pitch, Element value, size_t width, size_t height,
                 CUstream stream) {
  return fill_rows({to, pitch, value, sizeof(Element), width, height}, stream);
}

template <typename Element>
CUresult fill(CUdeviceptr to, Element value, size_t count, CUstream stream) {
  return fill_2d(to, 0, value, count, 1, stream);
}

// The twin of an asynchronous function that uses the default stream, and waits.
template <auto asynchronous>
constexpr auto waiting = [](auto... arguments) {
  the_system().flush_printed();
  return asynchronous(arguments..., CU_STREAM_LEGACY);
};

}  // namespace

CUresult copy_box(const CUDA_MEMCPY3D* box, CUstream stream) {
  const auto start = [](CUmemorytype type, const void* host, CUdeviceptr device) {
    if (type == CU_MEMORYTYPE_ARRAY) stop_at_unsupported("CUDA arrays");
    return type == CU_MEMORYTYPE_HOST ? address_of(host) : device;
  };
  const CUdeviceptr from =
      start(box->srcMemoryType, box->srcHost, box->srcDevice) + box->srcXInBytes;
  const CUdeviceptr to = start(box->dstMemoryType, box->dstHost, box->dstDevice) + box->dstXInBytes;
  require(box->Height <= 1 || box->WidthInBytes <= std::min(box->srcPitch, box->dstPitch),
          "a row is wider than its pitch");
  return the_system().submit(stream, [=, box = *box] {
    for (size_t z = 0; z < box.Depth; ++z) {
      for (size_t y = 0; y < box.Height; ++y) {
        copy_now(to + ((box.dstZ + z) * box.dstHeight + box.dstY + y) * box.dstPitch,
                 from + ((box.srcZ + z) * box.srcHeight + box.srcY + y) * box.srcPitch,
                 box.WidthInBytes);
      }
    }
  });
}

CUresult fill_rows(const CUDA_MEMSET_NODE_PARAMS& rows, CUstream stream) {
  const size_t size = rows.elementSize, bytes = rows.width * size;
  require(size == 1 || size == 2 || size == 4, "an element has 1, 2 or 4 bytes");
  require(rows.dst % size == 0, "the address is misaligned");
  return the_system().submit(stream, [=] {
    for (size_t y = 0; y < rows.height && bytes != 0; ++y) {
      const CUdeviceptr start = rows.dst + y * rows.pitch;
      const Place row = the_system().owner(start).memory.at(start, bytes);
      row.fill(rows.value, bytes);
      for (size_t at = 0; size > 1 && at < bytes; at += size)
        std::memcpy(row.data + at, &rows.value, size);
    }
  });
}

void provide_memory(Table& table) {
  WW_ENTRY(cuMemAllocPitch) = [](CUdeviceptr* address, size_t* pitch, size_t width, size_t height,
                                 unsigned) {
    give(pitch, sass::round_up(width, 512));
    return base().memory_allocate(address, *pitch * height);
  };
  WW_ENTRY(cuMemAllocManaged) = [](CUdeviceptr* address, size_t bytes, unsigned) {
    return give(address, allocate_on_host(bytes, Residence::managed));
  };
  WW_ENTRY(cuMemHostAlloc) = [](void** pointer, size_t bytes, unsigned) {
    return give(pointer, pointer_to(allocate_on_host(bytes, Residence::pinned)));
  };
  WW_ENTRY(cuMemAllocHost) = [](void** pointer, size_t bytes) {
    return give(pointer, pointer_to(allocate_on_host(bytes, Residence::pinned)));
  };
  WW_ENTRY(cuMemHostRegister) = register_memory;
  WW_ENTRY(cuMemFree) = [](CUdeviceptr address) { return release(address, false); };
  WW_ENTRY(cuMemFreeHost) = [](void* pointer) { return release(address_of(pointer), true); };
  WW_ENTRY(cuMemHostUnregister) = [](void* pointer) { return release(address_of(pointer), true); };
  WW_ENTRY(cuMemPrefetchAsync) = succeed;
  WW_ENTRY(cuMemAdvise) = succeed;

  WW_ENTRY(cuPointerGetAttribute) = get_attribute;
  WW_ENTRY(cuMemHostGetDevicePointer) = [](CUdeviceptr* address, void* pointer, unsigned) {
    return get_attribute(address, CU_POINTER_ATTRIBUTE_HOST_POINTER, address_of(pointer));
  };
  WW_ENTRY(cuMemGetAddressRange) = [](CUdeviceptr* start, size_t* bytes, CUdeviceptr address) {
    if (start != nullptr) *start = known_range(address).address;
    if (bytes != nullptr) *bytes = known_range(address).bytes;
    return CUDA_SUCCESS;
  };

  constexpr auto get_pool = [](CUmemoryPool* pool, CUdevice device) {
    return give(pool, default_pool(the_system().device(device)));
  };
  WW_ENTRY(cuDeviceGetDefaultMemPool) = get_pool;
  WW_ENTRY(cuDeviceGetMemPool) = get_pool;
  WW_ENTRY(cuMemPoolTrimTo) = succeed;
  WW_ENTRY(cuMemAllocAsync) = [](CUdeviceptr* address, size_t bytes, CUstream stream) {
    if (bytes == 0) return give(address, 0);
    const auto pool = default_pool(the_system().device_of(stream));
    return base().memory_allocate_from_pool_async(address, bytes, pool, stream);
  };

#define WW_BOTH(name, asynchronous_name, function) \
  WW_ENTRY(asynchronous_name) = function;          \
  WW_ENTRY(name) = waiting<function>
  WW_BOTH(cuMemcpy, cuMemcpyAsync, copy);
  WW_BOTH(cuMemcpyHtoD, cuMemcpyHtoDAsync, upload);
  WW_BOTH(cuMemcpyDtoH, cuMemcpyDtoHAsync, download);
  WW_BOTH(cuMemcpyDtoD, cuMemcpyDtoDAsync, copy_on_device);
  WW_BOTH(cuMemcpyPeer, cuMemcpyPeerAsync, copy_peer);
  WW_BOTH(cuMemcpy2D, cuMemcpy2DAsync, copy_rows);
  WW_BOTH(cuMemcpy3D, cuMemcpy3DAsync, copy_box);
  WW_BOTH(cuMemsetD8, cuMemsetD8Async, fill<uint8_t>);
  WW_BOTH(cuMemsetD16, cuMemsetD16Async, fill<uint16_t>);
  WW_BOTH(cuMemsetD32, cuMemsetD32Async, fill<uint32_t>);
  WW_BOTH(cuMemsetD2D8, cuMemsetD2D8Async, fill_2d<uint8_t>);
  WW_BOTH(cuMemsetD2D16, cuMemsetD2D16Async, fill_2d<uint16_t>);
  WW_BOTH(cuMemsetD2D32, cuMemsetD2D32Async, fill_2d<uint32_t>);
  WW_ENTRY(cuMemcpy2DUnaligned) = waiting<copy_rows>;
}

}  // namespace warpwright::stand_in
