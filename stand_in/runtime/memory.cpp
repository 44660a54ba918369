// Allocations, copies and fills.
#include "stand_in/runtime/runtime.hpp"
#include "stand_in/verdict.hpp"

namespace warpwright::stand_in {
namespace {

// For a wrong copy that does not reach the driver, which notes the others.
[[noreturn]] void refuse_copy(cudaError_t error, const std::string& reason) {
  note_program_error("error: a copy failed: " + reason);
  throw error;
}

cudaError_t copy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind,
                 cudaStream_t stream) {
  switch (kind) {
    case cudaMemcpyHostToDevice:
      return call(cuMemcpyHtoDAsync, to, from, bytes, stream);
    case cudaMemcpyDeviceToHost:
      return call(cuMemcpyDtoHAsync, to, from, bytes, stream);
    case cudaMemcpyDeviceToDevice:
      return call(cuMemcpyDtoDAsync, to, from, bytes, stream);
    case cudaMemcpyHostToHost:
    case cudaMemcpyDefault:
      return call(cuMemcpyAsync, to, from, bytes, stream);
  }
  refuse_copy(cudaErrorInvalidMemcpyDirection, "there is no such direction");
}

void* part_of_symbol(const void* symbol, size_t offset, size_t bytes) {
  size_t size = 0;
  CUdeviceptr address = 0;
  try {
    address = address_of_symbol(symbol, &size);
  } catch (const cudaError_t error) {
    refuse_copy(error, std::string("its variable was not found: ") + cudaGetErrorName(error));
  }
  if (offset > size || bytes > size - offset) {
    refuse_copy(cudaErrorInvalidValue, "it passes the end of its variable");
  }
  return adapt<void*>(address + offset);
}

cudaError_t copy_to_symbol(const void* symbol, const void* from, size_t bytes, size_t offset,
                           cudaMemcpyKind kind, cudaStream_t stream) {
  return copy(part_of_symbol(symbol, offset, bytes), from, bytes, kind, stream);
}

cudaError_t copy_from_symbol(void* to, const void* symbol, size_t bytes, size_t offset,
                             cudaMemcpyKind kind, cudaStream_t stream) {
  return copy(to, part_of_symbol(symbol, offset, bytes), bytes, kind, stream);
}

cudaError_t copy_peer(void* to, int, const void* from, int, size_t bytes, cudaStream_t stream) {
  return call(cuMemcpyAsync, to, from, bytes, stream);
}

cudaError_t copy_box(const cudaMemcpy3DParms* parameters, cudaStream_t stream) {
  const CUDA_MEMCPY3D box = box_of(*parameters);
  return call(cuMemcpy3DAsync, &box, stream);
}

cudaError_t copy_rows(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width,
                      size_t height, cudaMemcpyKind /*kind*/, cudaStream_t stream) {
  const cudaMemcpy3DParms box{.srcPtr = {const_cast<void*>(from), from_pitch, width, height},
                              .dstPtr = {to, to_pitch, width, height},
                              .extent = {width, height, 1}};
  return copy_box(&box, stream);
}

cudaError_t fill(void* to, int value, size_t bytes, cudaStream_t stream) {
  return call(cuMemsetD8Async, to, static_cast<uint8_t>(value), bytes, stream);
}

cudaError_t fill_rows(void* to, size_t pitch, int value, size_t width, size_t height,
                      cudaStream_t stream) {
  return call(cuMemsetD2D8Async, to, pitch, static_cast<uint8_t>(value), width, height, stream);
}

cudaError_t fill_box(cudaPitchedPtr to, int value, cudaExtent extent, cudaStream_t stream) {
  for (size_t z = 0; z < extent.depth; ++z) {
    char* const slice = static_cast<char*>(to.ptr) + z * to.ysize * to.pitch;
    check(adapt<CUresult>(fill_rows(slice, to.pitch, value, extent.width, extent.height, stream)));
  }
  return cudaSuccess;
}

// The twin of an asynchronous function that uses the default stream, and waits.
template <auto asynchronous>
constexpr auto waiting = [](auto... arguments) {
  const cudaError_t result = asynchronous(arguments..., nullptr);
  return result == cudaSuccess ? call(cuStreamSynchronize, nullptr) : result;
};

cudaError_t allocate_rows(void** pointer, size_t* pitch, size_t width, size_t height) {
  return call(cuMemAllocPitch, pointer, pitch, width, height, 16);
}

cudaError_t describe(cudaPointerAttributes* attributes, const void* pointer) {
  const auto read = [&](auto& value, CUpointer_attribute which) {
    return call(cuPointerGetAttribute, &value, which, pointer) == cudaSuccess;
  };
  *attributes = {.type = cudaMemoryTypeUnregistered, .device = cudaInvalidDeviceId};
  if (!read(attributes->type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE)) return cudaSuccess;
  unsigned managed = 0;
  read(managed, CU_POINTER_ATTRIBUTE_IS_MANAGED);
  if (managed != 0) attributes->type = cudaMemoryTypeManaged;
  read(attributes->device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL);
  read(attributes->devicePointer, CU_POINTER_ATTRIBUTE_DEVICE_POINTER);
  read(attributes->hostPointer, CU_POINTER_ATTRIBUTE_HOST_POINTER);
  return cudaSuccess;
}

}  // namespace

CUDA_MEMCPY3D box_of(const cudaMemcpy3DParms& copy) {
  if (copy.srcArray != nullptr || copy.dstArray != nullptr) stop_at_unsupported("CUDA arrays");
  return {.srcXInBytes = copy.srcPos.x,
          .srcY = copy.srcPos.y,
          .srcZ = copy.srcPos.z,
          .srcMemoryType = CU_MEMORYTYPE_UNIFIED,
          .srcDevice = adapt<CUdeviceptr>(copy.srcPtr.ptr),
          .srcPitch = copy.srcPtr.pitch,
          .srcHeight = copy.srcPtr.ysize,
          .dstXInBytes = copy.dstPos.x,
          .dstY = copy.dstPos.y,
          .dstZ = copy.dstPos.z,
          .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
          .dstDevice = adapt<CUdeviceptr>(copy.dstPtr.ptr),
          .dstPitch = copy.dstPtr.pitch,
          .dstHeight = copy.dstPtr.ysize,
          .WidthInBytes = copy.extent.width,
          .Height = copy.extent.height,
          .Depth = copy.extent.depth};
}

void provide_memory(Table& table) {
  WW_ENTRY(cudaMalloc) = [](void** pointer, size_t bytes) {
    if (pointer == nullptr) return cudaErrorInvalidValue;
    *pointer = nullptr;
    return bytes == 0 ? cudaSuccess : call(cuMemAlloc, pointer, bytes);
  };
  WW_ENTRY(cudaMallocPitch) = allocate_rows;
  WW_ENTRY(cudaMalloc3D) = [](cudaPitchedPtr* box, cudaExtent extent) {
    *box = {.xsize = extent.width, .ysize = extent.height};
    return allocate_rows(&box->ptr, &box->pitch, extent.width, extent.height * extent.depth);
  };
  WW_ENTRY(cudaMallocManaged) = as<cuMemAllocManaged>;
  WW_ENTRY(cudaFree) = as<cuMemFree>;
  WW_ENTRY(cudaMallocHost) = as<cuMemAllocHost>;
  WW_ENTRY(cudaHostAlloc) = as<cuMemHostAlloc>;
  WW_ENTRY(cudaFreeHost) = as<cuMemFreeHost>;
  WW_ENTRY(cudaHostRegister) = as<cuMemHostRegister>;
  WW_ENTRY(cudaHostUnregister) = as<cuMemHostUnregister>;
  WW_ENTRY(cudaHostGetDevicePointer) = as<cuMemHostGetDevicePointer>;
  WW_ENTRY(cudaMemGetInfo) = as<cuMemGetInfo>;
  WW_ENTRY(cudaPointerGetAttributes) = describe;
  WW_ENTRY(cudaMemPrefetchAsync) = succeed;
  WW_ENTRY(cudaMemAdvise) = succeed;

  WW_ENTRY(cudaMallocAsync) = as<cuMemAllocAsync>;
  WW_ENTRY(cudaMallocFromPoolAsync) = as<cuMemAllocFromPoolAsync>;
  WW_ENTRY(cudaFreeAsync) = as<cuMemFreeAsync>;
  WW_ENTRY(cudaDeviceGetDefaultMemPool) = as<cuDeviceGetDefaultMemPool>;
  WW_ENTRY(cudaDeviceGetMemPool) = as<cuDeviceGetMemPool>;
  WW_ENTRY(cudaMemPoolCreate) = as<cuMemPoolCreate>;
  WW_ENTRY(cudaMemPoolDestroy) = as<cuMemPoolDestroy>;
  WW_ENTRY(cudaMemPoolSetAttribute) = as<cuMemPoolSetAttribute>;
  WW_ENTRY(cudaMemPoolTrimTo) = as<cuMemPoolTrimTo>;

  WW_ENTRY(cudaGetSymbolAddress) = [](void** pointer, const void* symbol) {
    *pointer = adapt<void*>(address_of_symbol(symbol));
    return cudaSuccess;
  };
  WW_ENTRY(cudaGetSymbolSize) = [](size_t* bytes, const void* symbol) {
    address_of_symbol(symbol, bytes);
    return cudaSuccess;
  };

#define WW_BOTH(name, function)     \
  WW_ENTRY(name##Async) = function; \
  WW_ENTRY(name) = waiting<function>
  WW_BOTH(cudaMemcpy, copy);
  WW_BOTH(cudaMemcpyToSymbol, copy_to_symbol);
  WW_BOTH(cudaMemcpyFromSymbol, copy_from_symbol);
  WW_BOTH(cudaMemcpyPeer, copy_peer);
  WW_BOTH(cudaMemcpy2D, copy_rows);
  WW_BOTH(cudaMemcpy3D, copy_box);
  WW_BOTH(cudaMemset, fill);
  WW_BOTH(cudaMemset2D, fill_rows);
  WW_BOTH(cudaMemset3D, fill_box);
}

}  // namespace warpwright::stand_in
