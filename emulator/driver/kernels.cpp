// Loading and launching kernels.
#include <fmt/core.h>

#include "asm/cubin/fatbin.hpp"
#include "emulator/core/kernel.hpp"
#include "emulator/core/launch_rules.hpp"
#include "emulator/driver/system.hpp"

namespace warpwright::emulator {

namespace {

// A kernel's handle also serves as its function's.
KernelHandle& handle_of(CUfunction function) {
  return the_system().kernels[reinterpret_cast<CUkernel>(function)];
}

Kernel& load(CUfunction function, Device& device) {
  return the_system().load(reinterpret_cast<CUkernel>(function), device);
}

sass::Bytes best_cubin(sass::ByteView image, const std::string& name) {
  const sass::Chip& chip = *the_system().configuration.chip;
  const std::vector<sass::EmbeddedCubin> cubins = sass::list_cubins(image, name);
  for (const std::string& target : targets_of(chip)) {
    const auto found = std::ranges::find(cubins, target, &sass::EmbeddedCubin::target);
    if (found != cubins.end()) return sass::unpack(*found, name);
  }
  return sass::select_cubin(image, chip.name, name);  // Throws, and says what the image holds.
}

CUresult load_library(CUlibrary* handle, const void* image, CUjit_option*, void**, unsigned,
                      CUlibraryOption*, void**, unsigned) {
  const std::string name = "the image";
  const sass::ByteView bytes(static_cast<const uint8_t*>(image),
                             image != nullptr ? sass::image_size(image) : 0);
  require(!bytes.empty(), "the emulator runs cubins and fatbins, and cannot compile PTX",
          CUDA_ERROR_INVALID_IMAGE);
  auto library = std::make_shared<Library>();
  CUresult stage = CUDA_ERROR_NO_BINARY_FOR_GPU;
  try {
    const sass::Bytes cubin = best_cubin(bytes, name);
    stage = CUDA_ERROR_INVALID_IMAGE;
    library->cubin = sass::read_cubin(cubin, name);
  } catch (const Error& error) {
    throw Refusal{stage, error};
  }
  return give(handle, the_system().libraries.add(library));
}

CUresult unload_library(CUlibrary handle) {
  for (const auto& [name, kernel] : the_system().libraries[handle]->kernels) {
    the_system().kernels.remove(kernel);
  }
  return the_system().libraries.remove(handle);
}

CUresult get_kernel(CUkernel* kernel, CUlibrary handle, const char* name) {
  Library& library = *the_system().libraries[handle];
  if (library.cubin.find_kernel(name) == nullptr) {
    throw Refusal{CUDA_ERROR_NOT_FOUND, fmt::format("there is no kernel named '{}'", name)};
  }
  CUkernel& known = library.kernels[name];
  if (known == nullptr) known = the_system().kernels.add({handle, name});
  return give(kernel, known);
}

CUresult set_attribute(CUfunction_attribute attribute, int value, CUkernel kernel,
                       CUdevice device) {
  const Kernel& loaded = load(reinterpret_cast<CUfunction>(kernel), the_system().device(device));
  KernelHandle::Attributes& attributes = the_system().kernels[kernel].attributes[device];
  if (attribute == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) {
    require(
        value >= 0 && value + loaded.static_shared_bytes() <= loaded.chip().shared_bytes_per_block,
        "a block cannot have that much shared memory");
    attributes.dynamic_shared_limit = value;
  } else if (attribute == CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED) {
    attributes.large_clusters = value != 0;
  } else {
    require(attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
            "the emulator lacks this kernel attribute", CUDA_ERROR_NOT_SUPPORTED);
  }
  return CUDA_SUCCESS;
}

Launch describe(const CUlaunchConfig& config, CUfunction function, Device& device) {
  const Kernel& kernel = load(function, device);
  Launch launch{.grid = {config.gridDimX, config.gridDimY, config.gridDimZ},
                .block = {config.blockDimX, config.blockDimY, config.blockDimZ},
                .dynamic_shared_bytes = config.sharedMemBytes,
                .parameters = std::vector<uint8_t>(kernel.image().parameter_bytes)};
  if (volume(kernel.image().required_cluster) != 0)
    launch.cluster = kernel.image().required_cluster;
  for (const CUlaunchAttribute& attribute : std::span(config.attrs, config.numAttrs)) {
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) {
      const auto& [x, y, z] = attribute.value.clusterDim;
      launch.cluster = {x, y, z};
    } else if (attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) {
      launch.cooperative = attribute.value.cooperative != 0;
    } else if (attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
      launch.dependent = attribute.value.programmaticStreamSerializationAllowed != 0 &&
                         kernel.chip().has(sass::Feature::dependent_launch);
    }
  }
  const KernelHandle::Attributes& attributes = handle_of(function).attributes[device.ordinal];
  const int64_t shared_limit = attributes.dynamic_shared_limit.value_or(
      int64_t{kernel.chip().static_shared_bytes} - kernel.static_shared_bytes());
  if (config.sharedMemBytes > std::max<int64_t>(shared_limit, 0)) {
    throw Refusal{CUDA_ERROR_INVALID_VALUE,
                  fmt::format("{} bytes of dynamic shared memory are over the kernel's limit of {}",
                              config.sharedMemBytes, shared_limit)};
  }
  require(volume(launch.cluster) <= limit::portable_cluster || attributes.large_clusters,
          "a cluster of more than 8 blocks needs the kernel's opt-in",
          CUDA_ERROR_INVALID_CLUSTER_SIZE);
  check_launch(kernel, launch);
  const uint64_t per_sm = blocks_per_sm(kernel, volume(launch.block), launch.dynamic_shared_bytes);
  require(!launch.cooperative || volume(launch.grid) <= per_sm * device.sm_count,
          "the blocks of a cooperative launch must all fit on the device at once",
          CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE);
  return launch;
}

// Takes the arguments one by one, or from `extra` as the kernel lays them out.
void fill_parameters(Launch& launch, const Kernel& kernel, void** arguments, void** extra) {
  if (extra != nullptr) {
    std::map<void*, void*> values;
    for (; *extra != CU_LAUNCH_PARAM_END; extra += 2) values[extra[0]] = extra[1];
    const auto* buffer = static_cast<const uint8_t*>(values[CU_LAUNCH_PARAM_BUFFER_POINTER]);
    const auto* bytes = static_cast<const size_t*>(values[CU_LAUNCH_PARAM_BUFFER_SIZE]);
    if (arguments != nullptr || buffer == nullptr || bytes == nullptr ||
        *bytes < launch.parameters.size()) {
      throw Refusal{CUDA_ERROR_INVALID_VALUE,
                    "the packed arguments are missing, short or given twice"};
    }
    std::copy_n(buffer, launch.parameters.size(), launch.parameters.begin());
    return;
  }
  const auto& slots = kernel.image().parameters;
  for (size_t i = 0; i < slots.size(); ++i) {
    require(arguments != nullptr && arguments[i] != nullptr, "an argument is missing");
    require(uint64_t{slots[i].offset} + slots[i].size <= launch.parameters.size(),
            "a parameter lies outside the kernel's parameters", CUDA_ERROR_INVALID_IMAGE);
    std::memcpy(&launch.parameters[slots[i].offset], arguments[i], slots[i].size);
  }
}

CUresult launch_kernel(const CUlaunchConfig* config, CUfunction function, void** arguments,
                       void** extra) {
  Device& device = the_system().device_of(config->hStream);
  Launch launch = describe(*config, function, device);
  fill_parameters(launch, load(function, device), arguments, extra);
  return the_system().submit(config->hStream, [=, &device] {
    System& system = the_system();
    const Configuration& wanted = system.configuration;
    system.flush_printed();
    ++system.statistics.launches;
    system.statistics.instructions +=
        run(load(function, device), launch, device.memory,
            {device.sm_count, wanted.seed, wanted.patience, wanted.observer, wanted.threads,
             wanted.blocks_in_order, &system.printed, wanted.reporter.get()});
  });
}

// A cluster stays within a GPC. These have 16 SMs, and the last takes what is left.
CUresult active_clusters(int* count, CUfunction function, const CUlaunchConfig* config) {
  constexpr int gpc = 16;
  Device& device = the_system().current_device();
  const Launch launch = describe(*config, function, device);
  const int per_sm =
      blocks_per_sm(load(function, device), volume(launch.block), launch.dynamic_shared_bytes);
  const auto in = [&](int sms) { return sms * per_sm / volume(launch.cluster); };
  return give(count, device.sm_count / gpc * in(gpc) + in(device.sm_count % gpc));
}

}  // namespace

Module& System::load(CUlibrary handle, Device& device) {
  Library& library = *libraries[handle];
  return library.modules
      .try_emplace(device.ordinal, library.cubin, *configuration.chip, device.memory)
      .first->second;
}

Kernel& System::load(CUkernel kernel, Device& device) {
  return load(kernels[kernel].library, device).kernel(kernels[kernel].name);
}

void provide_kernels(runtime::Driver& table) {
  table.library_load_data = load_library;
  table.library_unload = unload_library;
  table.library_get_kernel = get_kernel;
  table.kernel_get_function = [](CUfunction* function, CUkernel kernel) {
    load(reinterpret_cast<CUfunction>(kernel), the_system().current_device());
    return give(function, reinterpret_cast<CUfunction>(kernel));
  };
  table.kernel_set_attribute = set_attribute;
  table.launch_kernel = launch_kernel;
  table.occupancy_max_active_clusters = active_clusters;
}

}  // namespace warpwright::emulator
