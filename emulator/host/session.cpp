#include "emulator/host/session.hpp"

#include <fmt/core.h>

#include "emulator/core/launch_rules.hpp"
#include "support/error.hpp"

namespace warpwright::emulator {

Session::Session(const runtime::Driver& driver, int device) : driver_(driver) {
  CUcontext context = nullptr;
  check(driver.init(0), "start the driver");
  check(driver.device_get(&device_, device), "find the device");
  check(driver.primary_context_retain(&context, device_), "make a context");
  check(driver.context_set_current(context), "make a context current");
}

Session::~Session() {
  for (const CUdeviceptr address : allocations_) driver_.memory_free(address);
  for (CUlibrary library : libraries_) driver_.library_unload(library);
  driver_.primary_context_release(device_);
}

void Session::check(CUresult result, const char* action) const {
  if (result == CUDA_SUCCESS) return;
  const char* text = "an unknown error";
  driver_.get_error_string(result, &text);
  // Results from 700 up come from running the kernel, and the others from asking for too much.
  const Failure failure =
      result >= CUDA_ERROR_ILLEGAL_ADDRESS ? Failure::check : Failure::bad_input;
  throw Error(failure, fmt::format("could not {}: {}", action, text));
}

CUkernel Session::load(sass::ByteView cubin, const std::string& kernel) {
  CUlibrary library = nullptr;
  check(driver_.library_load_data(&library, cubin.data(), nullptr, nullptr, 0, nullptr, nullptr, 0),
        "load the cubin");
  libraries_.push_back(library);
  CUkernel handle = nullptr;
  check(driver_.library_get_kernel(&handle, library, kernel.c_str()), "find the kernel");
  return handle;
}

void Session::launch(CUkernel kernel, const Launch& shape, std::vector<Argument> arguments) {
  check(driver_.kernel_set_attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                                     static_cast<int>(shape.dynamic_shared_bytes), kernel, device_),
        "reserve shared memory");
  if (volume(shape.cluster) > limit::portable_cluster) {
    check(driver_.kernel_set_attribute(CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED, 1,
                                       kernel, device_),
          "allow a large cluster");
  }
  std::vector<CUlaunchAttribute> attributes;
  if (volume(shape.cluster) != 1) {
    attributes.push_back({.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION});
    attributes.back().value.clusterDim = {shape.cluster[0], shape.cluster[1], shape.cluster[2]};
  }
  if (shape.dependent) {
    attributes.push_back({.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION});
    attributes.back().value.programmaticStreamSerializationAllowed = 1;
  }
  if (shape.cooperative) {
    attributes.push_back({.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE});
    attributes.back().value.cooperative = 1;
  }
  const CUlaunchConfig config{shape.grid[0],
                              shape.grid[1],
                              shape.grid[2],
                              shape.block[0],
                              shape.block[1],
                              shape.block[2],
                              shape.dynamic_shared_bytes,
                              nullptr,
                              attributes.data(),
                              static_cast<unsigned>(attributes.size())};
  std::vector<void*> pointers(arguments.size());
  for (size_t i = 0; i < arguments.size(); ++i) pointers[i] = arguments[i].bytes.data();
  check(driver_.launch_kernel(&config, reinterpret_cast<CUfunction>(kernel), pointers.data(),
                              nullptr),
        "run the kernel");
  check(driver_.context_synchronize(), "run the kernel");
}

CUdeviceptr Session::allocate(size_t bytes) {
  CUdeviceptr address = 0;
  check(driver_.memory_allocate(&address, std::max<size_t>(bytes, 1)), "allocate device memory");
  allocations_.push_back(address);
  return address;
}

CUtensorMap Session::tensor_map(CUdeviceptr tensor, const Tiling& tiling) {
  const std::vector<cuuint64_t> extents(tiling.extents.rbegin(), tiling.extents.rend());
  const std::vector<cuuint32_t> box(tiling.box.rbegin(), tiling.box.rend()), steps(box.size(), 1);
  std::vector<cuuint64_t> strides = extents;
  if (!strides.empty()) strides[0] += tiling.padding;
  cuuint64_t bytes = tiling.element_bytes;
  for (cuuint64_t& stride : strides) stride = bytes *= stride;
  const auto swizzle = static_cast<CUtensorMapSwizzle>(std::bit_width(tiling.swizzle_bytes / 32));
  CUtensorMap map;
  check(driver_.tensor_map_encode_tiled(
            &map, tiling.type, extents.size(), reinterpret_cast<void*>(tensor), extents.data(),
            strides.data(), box.data(), steps.data(), CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
            CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE),
        "encode a tensor map");
  return map;
}

}  // namespace warpwright::emulator
