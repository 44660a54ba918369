// The device code that nvcc's start-up code registers, and the host's names for what is in it.
#include <algorithm>
#include <memory>
#include <mutex>

#include "stand_in/runtime/runtime.hpp"

namespace warpwright::stand_in {
namespace {

// The device code of one source file. It is loaded when it is first used.
struct Image {
  CUlibrary library() {
    if (loaded != nullptr) return loaded;
    const CUresult result =
        cuLibraryLoadData(&loaded, fatbin, nullptr, nullptr, 0, nullptr, nullptr, 0);
    if (result == CUDA_ERROR_NO_BINARY_FOR_GPU || result == CUDA_ERROR_INVALID_PTX) {
      stop(Error(Failure::missing, "the program's kernels cannot be loaded"));
    }
    check(result);
    return loaded;
  }

  const void* fatbin;
  CUlibrary loaded = nullptr;
};

struct Symbol {
  Image* image;
  const char* name;
  void** managed = nullptr;  // The pointer through which the host reaches a __managed__ variable.
};

std::recursive_mutex mutex;

// By their address on the host. Never destroyed, since images are unregistered as a program exits.
std::map<const void*, Symbol>& symbols() {
  static auto* const all = new std::map<const void*, Symbol>;
  return *all;
}

void add(void** image, const void* key, const char* name, void** managed = nullptr) {
  const std::lock_guard lock(mutex);
  symbols()[key] = {reinterpret_cast<Image*>(image), name, managed};
}

}  // namespace

CUfunction function_of(const void* kernel) {
  const std::lock_guard lock(mutex);
  auto* handle = static_cast<CUkernel>(const_cast<void*>(kernel));
  if (const auto found = symbols().find(kernel); found != symbols().end()) {
    check(cuLibraryGetKernel(&handle, found->second.image->library(), found->second.name));
  }
  CUfunction function = nullptr;
  check(cuKernelGetFunction(&function, handle));
  return function;
}

CUdeviceptr address_of_symbol(const void* symbol, size_t* bytes) {
  const std::lock_guard lock(mutex);
  auto found = symbols().find(symbol);
  if (found == symbols().end()) {
    found = std::ranges::find_if(symbols(), [&](const auto& each) {
      return each.second.managed != nullptr && *each.second.managed == symbol;
    });
  }
  if (found == symbols().end()) throw cudaErrorInvalidSymbol;
  CUdeviceptr address = 0;
  check(cuLibraryGetGlobal(&address, bytes, found->second.image->library(), found->second.name));
  return address;
}

void locate_managed_variables() {
  const std::lock_guard lock(mutex);
  for (const auto& [key, symbol] : symbols()) {
    if (symbol.managed != nullptr) *symbol.managed = adapt<void*>(address_of_symbol(key));
  }
}

extern "C" {

void** __cudaRegisterFatBinary(void* fatbin) { return reinterpret_cast<void**>(new Image{fatbin}); }

void __cudaRegisterFatBinaryEnd(void** /*image*/) {}

void __cudaUnregisterFatBinary(void** handle) {
  const std::lock_guard lock(mutex);
  const std::unique_ptr<Image> image(reinterpret_cast<Image*>(handle));
  std::erase_if(symbols(), [&](const auto& each) { return each.second.image == image.get(); });
}

// Each of these three is passed more, which the cubin also says.
void __cudaRegisterFunction(void** image, const char* function, char* /*unused*/,
                            const char* name) {
  add(image, function, name);
}

void __cudaRegisterVar(void** image, char* variable, char* /*unused*/, const char* name) {
  add(image, variable, name);
}

void __cudaRegisterManagedVar(void** image, void** pointer, char* /*unused*/, const char* name) {
  add(image, pointer, name, pointer);
}

// The host calls this before it first touches a __managed__ variable.
char __cudaInitModule(void** /*image*/) {
  try {
    int device = 0;
    cudaGetDevice(&device);  // Makes a context current.
    locate_managed_variables();
  } catch (const cudaError_t error) {
    stop(Error(Failure::bad_input,
               std::string("a __managed__ variable has no memory: ") + cudaGetErrorString(error)));
  }
  return 1;
}
}

}  // namespace warpwright::stand_in
