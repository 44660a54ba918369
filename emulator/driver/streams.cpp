// Streams, events and graphs.
#include <algorithm>
#include <chrono>
#include <set>

#include "emulator/driver/system.hpp"

namespace warpwright::emulator {
namespace {

CUresult begin_capture(CUstream handle, CUstreamCaptureMode mode) {
  Stream* stream = the_system().find_stream(handle);
  if (stream == nullptr) {
    throw Refusal{CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, "the legacy stream cannot capture"};
  }
  require(!stream->capture, "the stream is already capturing", CUDA_ERROR_ILLEGAL_STATE);
  stream->capture = std::make_shared<Capture>(Capture{handle, mode, &this_thread()});
  return CUDA_SUCCESS;
}

CUresult end_capture(CUstream handle, CUgraph* graph) {
  give(graph, nullptr);
  require(the_system().capture_of(handle) != nullptr, "the stream is not capturing",
          CUDA_ERROR_ILLEGAL_STATE);
  const Stream origin = *the_system().find_stream(handle);
  const Capture& capture = *origin.capture;
  require(capture.origin == handle, "a capture ends in the stream where it began",
          CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
  for (auto& [other, stream] : the_system().streams.all()) {
    if (stream.capture != origin.capture) continue;
    stream.capture.reset();
    stream.last.clear();
  }
  require(!capture.invalidated, "a forbidden call has invalidated the capture",
          CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
  std::set<CUgraphNode> awaited(origin.last.begin(), origin.last.end());
  for (const Node& node : capture.graph) awaited.insert(node.after.begin(), node.after.end());
  require(awaited.size() == capture.graph.size(),
          "the stream where the capture began has not waited for all that joined it",
          CUDA_ERROR_STREAM_CAPTURE_UNJOINED);
  return give(graph, the_system().graphs.add(capture.graph));
}

CUresult wait_for_event(CUstream handle, CUevent awaited, unsigned /*flags*/) {
  Stream* stream = the_system().find_stream(handle);
  const Event& event = the_system().events[awaited];
  const std::shared_ptr<Capture> capture = event.capture.lock();
  if (!capture) return CUDA_SUCCESS;
  if (stream == nullptr || (stream->capture && stream->capture != capture)) {
    throw Refusal{CUDA_ERROR_STREAM_CAPTURE_MERGE, "the stream cannot join the event's capture"};
  }
  stream->capture = capture;
  stream->last.insert(stream->last.end(), event.last.begin(), event.last.end());
  return CUDA_SUCCESS;
}

CUresult synchronize(CUstream handle) {
  the_system().device_of(handle);
  const Capture* capture = the_system().capture_of(handle);
  the_system().forbid_during_capture(
      [&](const Stream& stream) { return stream.capture && stream.capture.get() == capture; },
      "a capturing stream cannot be synchronized");
  the_system().flush_printed();
  return CUDA_SUCCESS;
}

CUresult record(CUevent handle, CUstream stream) {
  Event& event = the_system().events[handle];
  if (the_system().capture_of(stream) == nullptr) {
    return the_system().submit(stream, [&] { event.stamp(); });
  }
  const Stream& capturing = *the_system().find_stream(stream);
  event = {.capture = capturing.capture, .last = capturing.last};
  return CUDA_SUCCESS;
}

CUresult elapsed_time(float* milliseconds, CUevent first, CUevent second) {
  const std::optional<double> start = the_system().events[first].milliseconds,
                              end = the_system().events[second].milliseconds;
  if (!start || !end) throw Refusal{CUDA_ERROR_INVALID_HANDLE, "an event was never recorded"};
  return give(milliseconds, *end - *start);
}

}  // namespace

// Events measure the host's time, which says nothing about a GPU's.
void Event::stamp() {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  *this = {std::chrono::duration<double, std::milli>(now).count()};
}

Graph in_order(Graph graph) {
  std::set<CUgraphNode> done;
  const auto is_ready = [&](const Node& node) {
    return std::ranges::all_of(node.after, [&](CUgraphNode each) { return done.contains(each); });
  };
  for (auto next = graph.begin(); next != graph.end(); ++next) {
    const auto ready = std::find_if(next, graph.end(), is_ready);
    require(ready != graph.end(), "the graph has a cycle");
    std::rotate(next, ready, ready + 1);
    done.insert(next->handle);
  }
  return graph;
}

Stream* System::find_stream(CUstream stream) {
  if (stream == nullptr || stream == CU_STREAM_LEGACY) return nullptr;
  if (stream != CU_STREAM_PER_THREAD) return &streams[stream];
  CUstream& own = per_thread_streams[{&this_thread(), &current_device()}];
  if (own == nullptr) own = streams.add({&current_device(), true});
  return &streams[own];
}

Device& System::device_of(CUstream handle) {
  const Stream* stream = find_stream(handle);
  return stream != nullptr ? *stream->device : current_device();
}

Capture* System::capture_of(CUstream handle) {
  const Stream* stream = find_stream(handle);
  return stream != nullptr ? stream->capture.get() : nullptr;
}

CUresult System::submit(CUstream stream, Work work) {
  const Device& device = device_of(stream);
  if (stream == nullptr || stream == CU_STREAM_LEGACY) {
    forbid_during_capture(
        [&](const Stream& other) { return other.blocking && other.device == &device; },
        "the legacy stream cannot be used while a blocking stream is capturing");
  }
  if (Capture* capture = capture_of(stream)) {
    require(!capture->invalidated, "a forbidden call has invalidated the capture",
            CUDA_ERROR_STREAM_CAPTURE_INVALIDATED);
    std::vector<CUgraphNode>& last = find_stream(stream)->last;
    last = {capture->graph.emplace_back(std::move(work), last).handle};
  } else {
    work();
  }
  return CUDA_SUCCESS;
}

void System::forbid_during_capture(const std::function<bool(const Stream&)>& affects,
                                   const char* rule) {
  bool allowed = true;
  for (auto& [handle, stream] : streams.all()) {
    Capture* capture = capture_of(handle);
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
  table.stream_wait_event = wait_for_event;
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
    return give(event, the_system().events.add({}));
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
    return give(executable,
                the_system().executable_graphs.add(in_order(the_system().graphs[graph])));
  };
  table.graph_launch = [](CUgraphExec executable, CUstream stream) {
    return the_system().submit(stream, [graph = the_system().executable_graphs[executable]] {
      for (const Node& node : graph) node.work();
    });
  };
  table.graph_destroy = [](CUgraph graph) { return the_system().graphs.remove(graph); };
  table.graph_exec_destroy = [](CUgraphExec executable) {
    return the_system().executable_graphs.remove(executable);
  };
}

}  // namespace warpwright::emulator
