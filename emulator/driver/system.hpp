// Everything behind the driver table: devices, and the objects that its handles stand for.
#pragma once

#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>

#include "emulator/core/kernel.hpp"
#include "emulator/emulator.hpp"
#include "emulator/memory/global_memory.hpp"
#include "support/error.hpp"

namespace warpwright::emulator {

// Ends a call to the driver with this result.
struct Refusal {
  Refusal(CUresult result, std::string reason) : result(result), reason(std::move(reason)) {}
  // Whoever shows the reason puts "error:" before it.
  Refusal(CUresult result, const Error& error) : Refusal(result, error.what()) {
    constexpr std::string_view label = "error: ";
    if (const size_t place = reason.find(label); place != reason.npos)
      reason.erase(place, label.size());
  }

  CUresult result;
  std::string reason;
};

inline void require(bool condition, const char* rule, CUresult result = CUDA_ERROR_INVALID_VALUE) {
  if (!condition) throw Refusal{result, rule};
}

// Ends a call that has one output.
template <typename Output, typename Value>
CUresult give(Output* output, const Value& value) {
  require(output != nullptr, "an output pointer is null");
  *output = static_cast<Output>(value);
  return CUDA_SUCCESS;
}

// Handles are numbers that are never used twice, so a stale one is an error and not a crash.
uintptr_t next_handle();

template <typename Handle, typename Object>
class Handles {
 public:
  Handle add(Object object) {
    const auto handle = reinterpret_cast<Handle>(next_handle());
    objects_.emplace(handle, std::move(object));
    return handle;
  }
  Object& operator[](Handle handle) {
    const auto found = objects_.find(handle);
    require(found != objects_.end(), "no such handle, or it was destroyed",
            CUDA_ERROR_INVALID_HANDLE);
    return found->second;
  }
  CUresult remove(Handle handle) {
    (*this)[handle];
    objects_.erase(handle);
    return CUDA_SUCCESS;
  }
  std::map<Handle, Object>& all() { return objects_; }

 private:
  std::map<Handle, Object> objects_;
};

struct Device {
  int ordinal;
  int sm_count;
  CUcontext context;  // The primary one; there are no others.
  GlobalMemory memory;
  CUmemoryPool pool = nullptr;  // The default one, made on first use.
};

using Work = std::function<void()>;

struct Node {
  Work work;
  std::vector<CUgraphNode> after;
  CUgraphNode handle = reinterpret_cast<CUgraphNode>(next_handle());
};
using Graph = std::vector<Node>;

// The nodes in an order in which they can run.
Graph in_order(Graph graph);

// Streams join a capture by waiting for an event that was recorded in it.
struct Capture {
  CUstream origin;
  CUstreamCaptureMode mode;
  const void* thread;
  Graph graph;
  bool invalidated = false;
  uintptr_t id = next_handle();
};

struct Stream {
  Device* device;
  bool blocking;  // It synchronizes with the legacy stream.
  std::shared_ptr<Capture> capture;
  std::vector<CUgraphNode> last;  // What the next node that it captures comes after.
  int priority = 0;
};

struct Event {
  void stamp();

  std::optional<double> milliseconds;  // When it was recorded.
  std::weak_ptr<Capture> capture;      // If it was recorded in one, and after which nodes.
  std::vector<CUgraphNode> last;
};

struct Library {
  sass::Cubin cubin;
  std::map<int, Module> modules;  // By device, made on first use.
  std::map<std::string, CUkernel> kernels;
};

struct KernelHandle {
  struct Attributes {
    std::optional<int> dynamic_shared_limit;
    bool large_clusters = false;
  };

  CUlibrary library;
  std::string name;
  std::map<int, Attributes> attributes;  // By device.
};

struct System {
  explicit System(Configuration wanted);

  Device& device(CUdevice ordinal);
  Device& current_device();
  Device& device_of(CUstream stream);
  // The host may name any device's memory, as with unified addressing.
  Device& owner(CUdeviceptr address);

  Module& load(CUlibrary library, Device& device);
  Kernel& load(CUkernel kernel, Device& device);

  Stream* find_stream(CUstream stream);  // Null for the legacy stream.
  Capture* capture_of(CUstream stream);  // Null unless the stream is capturing.
  // Runs the work now, or adds it to the graph that the stream is capturing.
  CUresult submit(CUstream stream, Work work);
  // For calls that a capture forbids: they fail, and invalidate each capture that `affects` picks.
  void forbid_during_capture(const std::function<bool(const Stream&)>& affects, const char* rule);
  void forbid_unsafe_call();
  // As on a GPU, what kernels print appears when the host next waits, or launches another.
  void flush_printed();

  Configuration configuration;
  std::deque<Device> devices;
  Handles<CUlibrary, std::shared_ptr<Library>> libraries;
  Handles<CUkernel, KernelHandle> kernels;
  Handles<CUstream, Stream> streams;
  std::map<std::pair<const void*, Device*>, CUstream> per_thread_streams;
  Handles<CUevent, Event> events;
  Handles<CUgraph, Graph> graphs;
  Handles<CUgraphExec, Graph> executable_graphs;
  Handles<CUmemoryPool, Device*> pools;
  std::vector<InjectedFailure> failures;
  Statistics statistics;
  std::string printed;
};

struct ThreadState {
  CUcontext context = nullptr;
  CUstreamCaptureMode capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;
};

// Only for use within a call to the driver, which holds the lock.
System& the_system();
ThreadState& this_thread();

// Runs `body` under the lock, unless a failure is injected into the function of that name.
CUresult attempt(std::string_view function, const std::function<void()>& body);
// The table whose functions are for use within attempt().
const runtime::Driver& unguarded_driver();

// Each fills its part of a table whose functions throw Refusal, Fault or Error on failure.
void provide_devices(runtime::Driver& table);
void provide_kernels(runtime::Driver& table);
void provide_memory(runtime::Driver& table);
void provide_streams(runtime::Driver& table);
void provide_tensor_maps(runtime::Driver& table);

}  // namespace warpwright::emulator
