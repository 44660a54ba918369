// Streams and events. Work ends within the call that submits it, so priorities have no effect.
#include "stand_in/driver/driver.hpp"

namespace warpwright::stand_in {
namespace {

CUresult create(CUstream* stream, unsigned flags, int priority) {
  base().stream_create(stream, flags);
  the_system().streams[*stream].priority = priority;
  return CUDA_SUCCESS;
}

// Its graph is not made until the capture ends.
CUresult describe_capture(CUstream stream, CUstreamCaptureStatus* status, cuuint64_t* id,
                          CUgraph* graph, const CUgraphNode** /*nodes*/, size_t* count) {
  const emulator::Capture* capture = the_system().capture_of(stream);
  if (capture != nullptr && (graph != nullptr || count != nullptr)) {
    stop_at_unsupported("reading a graph while it is being captured");
  }
  if (capture != nullptr && id != nullptr) *id = capture->id;
  return base().stream_is_capturing(stream, status);
}

}  // namespace

void provide_streams(Table& table) {
  WW_ENTRY(cuStreamCreateWithPriority) = create;
  WW_ENTRY(cuStreamGetPriority) = [](CUstream handle, int* priority) {
    const emulator::Stream* stream = the_system().find_stream(handle);
    return give(priority, stream != nullptr ? stream->priority : 0);
  };
  WW_ENTRY(cuStreamGetFlags) = [](CUstream handle, unsigned* flags) {
    const emulator::Stream* stream = the_system().find_stream(handle);
    return give(flags, stream == nullptr || stream->blocking ? 0 : CU_STREAM_NON_BLOCKING);
  };
  WW_ENTRY(cuStreamGetId) = [](CUstream stream, unsigned long long* id) {
    return give(id, reinterpret_cast<uintptr_t>(stream));
  };
  WW_ENTRY(cuStreamGetDevice) = [](CUstream stream, CUdevice* device) {
    return give(device, the_system().device_of(stream).ordinal);
  };
  WW_ENTRY(cuStreamGetCtx_v2) = [](CUstream stream, CUcontext* context, CUgreenCtx* green) {
    if (green != nullptr) *green = nullptr;
    return base().stream_get_context(stream, context);
  };
  table.slot<decltype(describe_capture)>("cuStreamGetCaptureInfo_v2") = describe_capture;
  WW_ENTRY(cuStreamGetCaptureInfo_v3) = [](auto stream, auto status, auto id, auto graph,
                                           auto nodes, auto /*edges*/, auto count) {
    return describe_capture(stream, status, id, graph, nodes, count);
  };
  WW_ENTRY(cuStreamSetAttribute) = succeed;
  WW_ENTRY(cuStreamAttachMemAsync) = succeed;

  WW_ENTRY(cuLaunchHostFunc) = [](CUstream stream, CUhostFn function, void* data) {
    return the_system().submit(stream, [=] { function(data); });
  };
  WW_ENTRY(cuStreamAddCallback) = [](CUstream stream, CUstreamCallback function, void* data,
                                     unsigned) {
    return the_system().submit(stream, [=] { function(stream, CUDA_SUCCESS, data); });
  };
  WW_ENTRY(cuEventRecordWithFlags) = [](CUevent event, CUstream stream, unsigned flags) {
    if (flags != CU_EVENT_RECORD_EXTERNAL) return base().event_record(event, stream);
    return the_system().submit(stream, [=] { the_system().events[event].stamp(); });
  };
}

}  // namespace warpwright::stand_in
