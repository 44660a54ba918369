// Streams, events and graphs.
#include <chrono>

#include "emulator/driver/system.hpp"

namespace warpwright::emulator {
namespace {

bool is_default(CUstream stream) {
  return stream == nullptr || stream == CU_STREAM_LEGACY || stream == CU_STREAM_PER_THREAD;
}

CUresult begin_capture(CUstream handle, CUstreamCaptureMode mode) {
  require(!is_default(handle), "a default stream cannot capture",
          CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
  Stream& stream = the_system().streams[handle];
  require(!stream.capture, "the stream is already capturing", CUDA_ERROR_ILLEGAL_STATE);
  stream.capture = {.mode = mode, .thread = &this_thread()};
  return CUDA_SUCCESS;
}

CUresult end_capture(CUstream handle, CUgraph* graph) {
  give(graph, nullptr);
  const Stream::Capture* active = the_system().capture_of(handle);
  if (active == nullptr) throw Refusal{CUDA_ERROR_ILLEGAL_STATE, "the stream is not capturing"};
  const Stream::Capture capture = *active;
  the_system().streams[handle].capture.reset();
  require(!capture.invalidated, "a forbidden call has invalidated the capture",
          CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  return give(graph, the_system().graphs.add(capture.graph));
}

CUresult synchronize(CUstream handle) {
  the_system().device_of(handle);
  const Stream::Capture* capture = the_system().capture_of(handle);
  the_system().forbid_during_capture(
      [&](const Stream& stream) { return stream.capture && &*stream.capture == capture; },
      "a capturing stream cannot be synchronized");
  the_system().flush_printed();
  return CUDA_SUCCESS;
}

// Events measure the host's time, which says nothing about a GPU's.
CUresult record(CUevent event, CUstream stream) {
  the_system().events[event];
  return the_system().submit(stream, [event] {
    const auto now = std::chrono::steady_clock::now().time_since_epoch();
    the_system().events[event] = std::chrono::duration<double, std::milli>(now).count();
  });
}

CUresult elapsed_time(float* milliseconds, CUevent first, CUevent second) {
  const std::optional<double> start = the_system().events[first], end = the_system().events[second];
  if (!start || !end) throw Refusal{CUDA_ERROR_INVALID_HANDLE, "an event was never recorded"};
  return give(milliseconds, *end - *start);
}

}  // namespace

Device& System::device_of(CUstream stream) {
  return is_default(stream) ? current_device() : *streams[stream].device;
}

Stream::Capture* System::capture_of(CUstream stream) {
  if (is_default(stream)) return nullptr;
  std::optional<Stream::Capture>& capture = streams[stream].capture;
  return capture ? &*capture : nullptr;
}

CUresult System::submit(CUstream stream, Work work) {
  const Device& device = device_of(stream);
  if (stream == nullptr || stream == CU_STREAM_LEGACY) {
    forbid_during_capture(
        [&](const Stream& other) { return other.blocking && other.device == &device; },
        "the legacy stream cannot be used while a blocking stream is capturing");
  }
  if (Stream::Capture* capture = capture_of(stream)) {
    require(!capture->invalidated, "a forbidden call has invalidated the capture",
            CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    capture->graph.push_back(std::move(work));
  } else {
    work();
  }
  return CUDA_SUCCESS;
}

void System::forbid_during_capture(const std::function<bool(const Stream&)>& affects,
                                   const char* rule) {
  bool allowed = true;
  for (auto& [handle, stream] : streams.all()) {
    Stream::Capture* capture = capture_of(handle);
    if (capture == nullptr || !affects(stream)) continue;
    capture->invalidated = true;
    allowed = false;
  }
  require(allowed, rule, CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED);
}

void provide_streams(runtime::Driver& table) {
  table.stream_create = [](CUstream* stream, unsigned flags) {
    const bool blocking = (flags & CU_STREAM_NON_BLOCKING) == 0;
    return give(stream, the_system().streams.add({&the_system().current_device(), blocking}));
  };
  table.stream_destroy = [](CUstream stream) { return the_system().streams.remove(stream); };
  table.stream_get_context = [](CUstream stream, CUcontext* context) {
    return give(context, the_system().device_of(stream).context);
  };
  table.stream_synchronize = table.stream_query = synchronize;
  table.stream_wait_event = [](CUstream stream, CUevent event, unsigned) {
    the_system().device_of(stream);
    the_system().events[event];
    return CUDA_SUCCESS;
  };
  table.stream_begin_capture = begin_capture;
  table.stream_end_capture = end_capture;
  table.stream_is_capturing = [](CUstream stream, CUstreamCaptureStatus* status) {
    const bool is_capturing = the_system().capture_of(stream) != nullptr;
    return give(status,
                is_capturing ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE);
  };
  table.thread_exchange_capture_mode = [](CUstreamCaptureMode* mode) {
    std::swap(*mode, this_thread().capture_mode);
    return CUDA_SUCCESS;
  };

  table.event_create = [](CUevent* event, unsigned) {
    the_system().current_device();
    return give(event, the_system().events.add(std::nullopt));
  };
  table.event_destroy = [](CUevent event) { return the_system().events.remove(event); };
  table.event_record = record;
  table.event_synchronize = table.event_query = [](CUevent event) {
    the_system().flush_printed();
    the_system().events[event];
    return CUDA_SUCCESS;
  };
  table.event_elapsed_time = elapsed_time;

  table.graph_instantiate = [](CUgraphExec* executable, CUgraph graph, unsigned long long) {
    return give(executable, the_system().executable_graphs.add(the_system().graphs[graph]));
  };
  table.graph_launch = [](CUgraphExec executable, CUstream stream) {
    return the_system().submit(stream, [graph = the_system().executable_graphs[executable]] {
      for (const Work& work : graph) work();
    });
  };
  table.graph_destroy = [](CUgraph graph) { return the_system().graphs.remove(graph); };
  table.graph_exec_destroy = [](CUgraphExec executable) {
    return the_system().executable_graphs.remove(executable);
  };
}

}  // namespace warpwright::emulator
