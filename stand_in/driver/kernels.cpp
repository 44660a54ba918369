// Modules, their variables and kernels, and launches. A module's handle is its library's, and a
// function's is its kernel's.
#include <algorithm>

#include "emulator/core/launch_rules.hpp"
#include "stand_in/driver/driver.hpp"
#include "support/files.hpp"

namespace warpwright::stand_in {
namespace {

using emulator::Kernel;

CUlibrary library_of(CUmodule module) { return reinterpret_cast<CUlibrary>(module); }
CUkernel kernel_of(CUfunction function) { return reinterpret_cast<CUkernel>(function); }
CUfunction function_of(CUkernel kernel) { return reinterpret_cast<CUfunction>(kernel); }

const Kernel& loaded(CUfunction function) {
  return the_system().load(kernel_of(function), the_system().current_device());
}

constexpr auto load_data = [](auto* handle, const void* image, auto... /*options*/) {
  return base().library_load_data(reinterpret_cast<CUlibrary*>(handle), machine_code(image).data(),
                                  nullptr, nullptr, 0, nullptr, nullptr, 0);
};

std::vector<uint8_t> read_image(const char* path) {
  try {
    std::vector<uint8_t> image = read_bytes(path);
    image.push_back(0);  // It may be PTX.
    return image;
  } catch (const Error& error) {
    throw Refusal{CUDA_ERROR_FILE_NOT_FOUND, error};
  }
}

constexpr auto load_file = [](auto* handle, const char* path, auto... /*options*/) {
  return load_data(handle, read_image(path).data());
};

CUresult get_variable(CUdeviceptr* address, size_t* bytes, CUlibrary library, const char* name) {
  const auto range = the_system().load(library, the_system().current_device()).variable(name);
  if (!range)
    throw Refusal{CUDA_ERROR_NOT_FOUND, std::string("there is no variable named ") + name};
  if (address != nullptr) *address = range->address;
  if (bytes != nullptr) *bytes = range->bytes;
  return CUDA_SUCCESS;
}

// Programs link one piece of PTX in order to compile it.
auto& links() {
  static auto* const cubins = new emulator::Handles<CUlinkState, std::vector<uint8_t>>;
  return *cubins;
}

CUresult link(CUlinkState state, const void* image) {
  if (!links()[state].empty()) stop_at_unsupported("linking several inputs");
  return give(&links()[state], machine_code(image));
}

// The value of __CUDA_ARCH__, over 10. CUB's host code must choose what its device code chose.
int virtual_architecture(const sass::Elf& elf) {
  constexpr size_t place_in_note = 26;
  const sass::Section* note = elf.find_section(".note.nv.cuinfo");
  return note != nullptr && note->data.size() > place_in_note ? note->data[place_in_note]
                                                              : elf.flags >> 16 & 0xff;
}

int most_threads(const Kernel& kernel) {
  const auto& image = kernel.image();
  int threads = emulator::volume(image.max_threads) + emulator::volume(image.required_threads);
  if (threads == 0) threads = chip().threads_per_block;
  return std::min(threads, chip().warps_by_registers(image.registers) * emulator::warp_size);
}

int attribute(CUfunction_attribute which, CUfunction function, Device& device) {
  const Kernel& kernel = the_system().load(kernel_of(function), device);
  const auto& chosen = the_system().kernels[kernel_of(function)].attributes[device.ordinal];
  const auto& image = kernel.image();
  const int shared = kernel.static_shared_bytes();
  switch (which) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return most_threads(kernel);
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
      return shared;
    case CU_FUNC_ATTRIBUTE_CONST_SIZE_BYTES:
      return kernel.bank(3) != nullptr ? kernel.bank(3)->size() : 0;
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
      return image.frame_bytes;
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
      return image.registers;
    case CU_FUNC_ATTRIBUTE_PTX_VERSION:
      return virtual_architecture(kernel.module().cubin().elf);
    case CU_FUNC_ATTRIBUTE_BINARY_VERSION:
      return std::stoi(kernel.module().cubin().target.substr(3));
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      return chosen.dynamic_shared_limit.value_or(chip().static_shared_bytes - shared);
    case CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT:
      return CU_SHAREDMEM_CARVEOUT_DEFAULT;
    case CU_FUNC_ATTRIBUTE_CLUSTER_SIZE_MUST_BE_SET:
      return image.explicit_cluster;
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH:
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT:
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH:
      return image.required_cluster[which - CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH];
    case CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED:
      return chosen.large_clusters;
    default:
      return 0;
  }
}

CUresult describe_parameter(CUfunction function, size_t index, size_t* offset, size_t* size) {
  const auto& slots = loaded(function).image().parameters;
  require(index < slots.size(), "the kernel has no such parameter");
  if (size != nullptr) *size = slots[index].size;
  return give(offset, slots[index].offset);
}

constexpr auto resident_blocks = [](int* count, CUfunction function, int threads,
                                    size_t shared_bytes, auto... /*flags*/) {
  const Kernel& kernel = loaded(function);
  const int most_shared = attribute(CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, function,
                                    the_system().current_device());
  const bool fits =
      threads <= chip().threads_per_block && std::cmp_less_equal(shared_bytes, most_shared);
  return give(count, fits ? blocks_per_sm(kernel, threads, shared_bytes) : 0);
};

// The largest block among those that keep the most threads resident.
constexpr auto best_block = [](int* grid, int* block, CUfunction function,
                               CUoccupancyB2DSize shared_bytes_for, size_t shared_bytes, int limit,
                               auto... /*flags*/) {
  const int most = std::min(most_threads(loaded(function)), limit > 0 ? limit : INT_MAX);
  int best_threads = 0, best_count = 0;
  for (int threads = most; threads > 0;
       threads = (threads - 1) / emulator::warp_size * emulator::warp_size) {
    int count = 0;
    resident_blocks(&count, function, threads,
                    shared_bytes_for != nullptr ? shared_bytes_for(threads) : shared_bytes);
    if (count * threads > best_count * best_threads) best_threads = threads, best_count = count;
  }
  give(grid, best_count * the_system().current_device().sm_count);
  return give(block, best_threads);
};

}  // namespace

CUresult launch(const CUDA_KERNEL_NODE_PARAMS& kernel, CUstream stream, bool cooperative) {
  CUlaunchAttribute together{.id = CU_LAUNCH_ATTRIBUTE_COOPERATIVE,
                             .value = {.cooperative = cooperative}};
  const CUlaunchConfig config{
      kernel.gridDimX,  kernel.gridDimY,       kernel.gridDimZ, kernel.blockDimX, kernel.blockDimY,
      kernel.blockDimZ, kernel.sharedMemBytes, stream,          &together,        1};
  const auto function = kernel.func != nullptr ? kernel.func : function_of(kernel.kern);
  return base().launch_kernel(&config, function, kernel.kernelParams, kernel.extra);
}

void provide_kernels(Table& table) {
  WW_ENTRY(cuLibraryLoadData) = load_data;
  WW_ENTRY(cuModuleLoadData) = load_data;
  WW_ENTRY(cuModuleLoadDataEx) = load_data;
  WW_ENTRY(cuModuleLoadFatBinary) = load_data;
  WW_ENTRY(cuLibraryLoadFromFile) = load_file;
  WW_ENTRY(cuModuleLoad) = load_file;
  WW_ENTRY(cuModuleUnload) = [](CUmodule module) {
    return base().library_unload(library_of(module));
  };
  WW_ENTRY(cuModuleGetLoadingMode) = [](CUmoduleLoadingMode* mode) {
    return give(mode, CU_MODULE_LAZY_LOADING);
  };
  WW_ENTRY(cuLibraryGetModule) = [](CUmodule* module, CUlibrary library) {
    return give(module, reinterpret_cast<CUmodule>(library));
  };
  WW_ENTRY(cuModuleGetFunction) = [](CUfunction* function, CUmodule module, const char* name) {
    return base().library_get_kernel(reinterpret_cast<CUkernel*>(function), library_of(module),
                                     name);
  };
  WW_ENTRY(cuLibraryGetGlobal) = get_variable;
  WW_ENTRY(cuLibraryGetManaged) = get_variable;
  WW_ENTRY(cuModuleGetGlobal) = [](CUdeviceptr* address, size_t* bytes, CUmodule module,
                                   const char* name) {
    return get_variable(address, bytes, library_of(module), name);
  };

  WW_ENTRY(cuLinkCreate) = [](unsigned count, CUjit_option* options, void** values,
                              CUlinkState* state) {
    for (unsigned i = 0; i < count; ++i) {
      const bool is_log =
          options[i] == CU_JIT_INFO_LOG_BUFFER || options[i] == CU_JIT_ERROR_LOG_BUFFER;
      if (is_log && values[i] != nullptr) *static_cast<char*>(values[i]) = '\0';
    }
    return give(state, links().add({}));
  };
  WW_ENTRY(cuLinkAddData) = [](CUlinkState state, CUjitInputType, void* data, size_t size,
                               auto...) {
    return link(state, std::string(static_cast<const char*>(data), size).c_str());
  };
  WW_ENTRY(cuLinkAddFile) = [](CUlinkState state, CUjitInputType, const char* path, auto...) {
    return link(state, read_image(path).data());
  };
  WW_ENTRY(cuLinkComplete) = [](CUlinkState state, void** cubin, size_t* size) {
    if (size != nullptr) *size = links()[state].size();
    return give(cubin, links()[state].data());
  };
  WW_ENTRY(cuLinkDestroy) = [](CUlinkState state) { return links().remove(state); };

  WW_ENTRY(cuFuncGetAttribute) = [](int* value, CUfunction_attribute which, CUfunction function) {
    return give(value, attribute(which, function, the_system().current_device()));
  };
  WW_ENTRY(cuKernelGetAttribute) = [](int* value, CUfunction_attribute which, CUkernel kernel,
                                      CUdevice device) {
    return give(value, attribute(which, function_of(kernel), the_system().device(device)));
  };
  WW_ENTRY(cuFuncSetAttribute) = [](CUfunction function, CUfunction_attribute which, int value) {
    return base().kernel_set_attribute(which, value, kernel_of(function),
                                       the_system().current_device().ordinal);
  };
  constexpr auto get_name = [](const char** name, auto handle) {
    return give(name, the_system().kernels[reinterpret_cast<CUkernel>(handle)].name.c_str());
  };
  WW_ENTRY(cuFuncGetName) = get_name;
  WW_ENTRY(cuKernelGetName) = get_name;
  WW_ENTRY(cuFuncGetModule) = [](CUmodule* module, CUfunction function) {
    return give(module,
                reinterpret_cast<CUmodule>(the_system().kernels[kernel_of(function)].library));
  };
  WW_ENTRY(cuFuncGetParamInfo) = describe_parameter;
  WW_ENTRY(cuFuncSetCacheConfig) = succeed;
  WW_ENTRY(cuFuncSetSharedMemConfig) = succeed;
  WW_ENTRY(cuKernelSetCacheConfig) = succeed;
  WW_ENTRY(cuOccupancyMaxActiveBlocksPerMultiprocessor) = resident_blocks;
  WW_ENTRY(cuOccupancyMaxActiveBlocksPerMultiprocessorWithFlags) = resident_blocks;
  WW_ENTRY(cuOccupancyMaxPotentialBlockSize) = best_block;
  WW_ENTRY(cuOccupancyMaxPotentialBlockSizeWithFlags) = best_block;

  using Size = unsigned;
  WW_ENTRY(cuLaunchKernel) = [](CUfunction function, Size grid_x, Size grid_y, Size grid_z, Size x,
                                Size y, Size z, Size shared, CUstream stream, void** arguments,
                                void** extra) {
    return launch({function, grid_x, grid_y, grid_z, x, y, z, shared, arguments, extra}, stream);
  };
  WW_ENTRY(cuLaunchCooperativeKernel) = [](CUfunction function, Size grid_x, Size grid_y,
                                           Size grid_z, Size x, Size y, Size z, Size shared,
                                           CUstream stream, void** arguments) {
    return launch({function, grid_x, grid_y, grid_z, x, y, z, shared, arguments}, stream, true);
  };
}

}  // namespace warpwright::stand_in
