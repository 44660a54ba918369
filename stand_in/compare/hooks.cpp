// The driver calls that are watched: allocations, to know what a kernel can write, and launches.
// This library needs the driver, so the loader finds every other function there.
#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <mutex>
#include <set>

#include "stand_in/compare/compare.hpp"
#include "support/files.hpp"

namespace warpwright::stand_in {
namespace {

struct Session {
  ComparisonRequest request = nlohmann::json::parse(std::getenv(comparison_variable));
  sass::Cubin cubin = sass::read_cubin(read_bytes(request.cubin), request.cubin);
  std::mutex mutex;
  std::map<CUdeviceptr, size_t> allocations;
  std::map<std::pair<unsigned long long, CUfunction>, Replacement> replacements;  // By context.
  std::map<std::string, int> launches;
  std::set<std::string> captured;
};

Session& session() {
  static auto* const only = new Session;  // Never destroyed: programs call CUDA as they exit.
  return *only;
}

CUresult forward(std::string_view name, const Arguments& arguments) {
  const auto function = reinterpret_cast<Function>(inner_symbol(std::string(name)));
  return static_cast<CUresult>(static_cast<uint32_t>(std::apply(function, arguments)));
}

// A context's end, or a graph, can release memory unseen.
std::vector<Buffer> live_allocations() {
  std::vector<Buffer> buffers;
  for (const auto& [address, bytes] : session().allocations) {
    unsigned type = 0;
    if (cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE, address) == CUDA_SUCCESS) {
      buffers.push_back({address, bytes});
    }
  }
  return buffers;
}

std::vector<CUdeviceptr> wide_arguments(const sass::CubinKernel& kernel, void** arguments) {
  std::vector<CUdeviceptr> values(kernel.parameters.size());
  for (size_t i = 0; i < values.size() && arguments != nullptr; ++i) {
    if (kernel.parameters[i].size == sizeof values[i]) std::memcpy(&values[i], arguments[i], 8);
  }
  return values;
}

CUresult launch(std::string_view call, Arguments words, size_t function_at, CUstream stream,
                Word arguments) {
  // A launch takes a kernel as well as a function.
  auto* original = reinterpret_cast<CUfunction>(words[function_at]);
  if (CUfunction function = nullptr;
      cuKernelGetFunction(&function, reinterpret_cast<CUkernel>(original)) == CUDA_SUCCESS) {
    original = function;
  }
  Session& state = session();
  const char* name = nullptr;
  if (cuFuncGetName(&name, original) != CUDA_SUCCESS ||
      std::ranges::count(state.request.kernels, name) == 0) {
    return forward(call, words);
  }
  if (stream == nullptr && call.ends_with("_ptsz")) stream = CU_STREAM_PER_THREAD;

  const std::lock_guard lock(state.mutex);
  unsigned long long context = 0;
  check(cuCtxGetId(nullptr, &context), "identify the context");
  const Replacement& edited =
      state.replacements.try_emplace({context, original}, state.cubin, name, original)
          .first->second;
  edited.follow(original, stream);
  const auto start = [&](CUfunction function) {
    words[function_at] = reinterpret_cast<Word>(function);
    return forward(call, words);
  };
  CUstreamCaptureStatus capture{};
  check(cuStreamIsCapturing(stream, &capture), "ask about the stream");
  if (capture != CU_STREAM_CAPTURE_STATUS_NONE) {
    if (state.captured.insert(name).second) {
      note(state.request,
           fmt::format("{}: replaced in a graph, where it cannot be compared", name));
    }
    return start(edited.function);
  }
  const int number = ++state.launches[name];
  if (number > state.request.launches) return start(edited.function);

  std::vector<Buffer> buffers = live_allocations();
  buffers.insert(buffers.end(), edited.variables.begin(), edited.variables.end());
  return compare(
      state.request,
      {fmt::format("{}, launch {}", name, number), stream, start,
       wide_arguments(*state.cubin.find_kernel(name), reinterpret_cast<void**>(arguments))},
      original, edited.function, buffers);
}

// NVIDIA's runtime finds the driver's functions by name, and must find these hooks.
CUresult look_up(std::string_view call, const Arguments& words) {
  const CUresult result = forward(call, words);
  const std::string name = reinterpret_cast<const char*>(words[0]);
  void*& address = *reinterpret_cast<void**>(words[1]);
  if (result != CUDA_SUCCESS || address == nullptr) return result;
  const bool is_old = name == "cuGetProcAddress" && static_cast<int>(words[2]) < 12000;
  const char* const stream =
      (words[3] & CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) != 0 ? "_ptsz" : "";
  Dl_info own;
  dladdr(reinterpret_cast<void*>(&session), &own);
  void* const library = dlopen(own.dli_fname, RTLD_LAZY | RTLD_NOLOAD);
  for (const std::string& symbol : {is_old ? name : name + "_v2", name + stream, name}) {
    void* const hook = dlsym(library, symbol.c_str());
    if (hook == inner_symbol(symbol)) continue;
    address = hook;
    break;
  }
  return result;
}

void track(std::string_view name, const Arguments& words) {
  const std::lock_guard lock(session().mutex);
  auto& allocations = session().allocations;
  const auto output = [&](int index) { return *reinterpret_cast<const Word*>(words[index]); };
  if (name.starts_with("cuMemFree") || name == "cuMemHostUnregister" || name == "cuMemUnmap") {
    allocations.erase(words[0]);
  } else if (name == "cuMemHostRegister_v2" || name == "cuMemMap") {
    allocations[words[0]] = words[1];
  } else {
    allocations[output(0)] = name == "cuMemAllocPitch_v2" ? output(1) * words[3] : words[1];
  }
}

}  // namespace

void* inner_symbol(const std::string& name) {
  static void* const driver = dlopen(WW_INNER_DRIVER, RTLD_LAZY);
  return dlsym(driver, name.c_str());
}

void check(CUresult result, const std::string& action) {
  if (result == CUDA_SUCCESS) return;
  const char* cause = "unknown error";
  cuGetErrorString(result, &cause);
  stop(Error(Failure::check, fmt::format("could not {}: {}", action, cause)));
}

Word dispatch(std::string_view name, const Arguments& words) try {
  if (name.starts_with("cuGetProcAddress")) return look_up(name, words);
  if (name.starts_with("cuLaunchKernelEx")) {
    return launch(name, words, 1, reinterpret_cast<const CUlaunchConfig*>(words[0])->hStream,
                  words[2]);
  }
  if (name.starts_with("cuLaunch")) {
    return launch(name, words, 0, reinterpret_cast<CUstream>(words[8]), words[9]);
  }
  const CUresult result = forward(name, words);
  if (result == CUDA_SUCCESS) track(name, words);
  return result;
} catch (const Error& error) {
  stop(error);
}

}  // namespace warpwright::stand_in
