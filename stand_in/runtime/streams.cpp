// Streams, events and graphs.
#include "stand_in/runtime/runtime.hpp"

namespace warpwright::stand_in {
namespace {

CUcontext current_context() {
  CUcontext context = nullptr;
  check(cuCtxGetCurrent(&context));
  return context;
}

CUDA_KERNEL_NODE_PARAMS node_of(const cudaKernelNodeParams& launch) {
  return {function_of(launch.func), launch.gridDim.x,  launch.gridDim.y,  launch.gridDim.z,
          launch.blockDim.x,        launch.blockDim.y, launch.blockDim.z, launch.sharedMemBytes,
          launch.kernelParams,      launch.extra};
}

// Stands for a pointer to the driver's form of a node's parameters, until the end of the statement.
template <typename Parameters>
const Parameters* address(const Parameters& parameters) {
  return &parameters;
}

}  // namespace

void provide_streams(Table& table) {
  WW_ENTRY(cudaStreamCreate) = as<cuStreamCreate, CU_STREAM_DEFAULT>;
  WW_ENTRY(cudaStreamCreateWithFlags) = as<cuStreamCreate>;
  WW_ENTRY(cudaStreamCreateWithPriority) = as<cuStreamCreateWithPriority>;
  WW_ENTRY(cudaStreamDestroy) = as<cuStreamDestroy>;
  WW_ENTRY(cudaStreamSynchronize) = as<cuStreamSynchronize>;
  WW_ENTRY(cudaStreamQuery) = as<cuStreamQuery>;
  WW_ENTRY(cudaStreamWaitEvent) = as<cuStreamWaitEvent>;
  WW_ENTRY(cudaStreamGetFlags) = as<cuStreamGetFlags>;
  WW_ENTRY(cudaStreamGetPriority) = as<cuStreamGetPriority>;
  WW_ENTRY(cudaStreamGetId) = as<cuStreamGetId>;
  WW_ENTRY(cudaStreamGetDevice) = as<cuStreamGetDevice>;
  WW_ENTRY(cudaStreamSetAttribute) = as<cuStreamSetAttribute>;
  WW_ENTRY(cudaStreamAttachMemAsync) = as<cuStreamAttachMemAsync>;
  WW_ENTRY(cudaStreamAddCallback) = as<cuStreamAddCallback>;
  WW_ENTRY(cudaLaunchHostFunc) = as<cuLaunchHostFunc>;

  WW_ENTRY(cudaEventCreate) = as<cuEventCreate, CU_EVENT_DEFAULT>;
  WW_ENTRY(cudaEventCreateWithFlags) = as<cuEventCreate>;
  WW_ENTRY(cudaEventDestroy) = as<cuEventDestroy>;
  WW_ENTRY(cudaEventRecord) = as<cuEventRecord>;
  WW_ENTRY(cudaEventRecordWithFlags) = as<cuEventRecordWithFlags>;
  WW_ENTRY(cudaEventSynchronize) = as<cuEventSynchronize>;
  WW_ENTRY(cudaEventQuery) = as<cuEventQuery>;
  WW_ENTRY(cudaEventElapsedTime) = as<cuEventElapsedTime>;
}

void provide_graphs(Table& table) {
  WW_ENTRY(cudaStreamBeginCapture) = as<cuStreamBeginCapture>;
  WW_ENTRY(cudaStreamEndCapture) = as<cuStreamEndCapture>;
  WW_ENTRY(cudaStreamIsCapturing) = as<cuStreamIsCapturing>;
  WW_ENTRY(cudaStreamGetCaptureInfo) = as<cuStreamGetCaptureInfo>;
  WW_ENTRY(cudaThreadExchangeStreamCaptureMode) = as<cuThreadExchangeStreamCaptureMode>;

  WW_ENTRY(cudaGraphCreate) = as<cuGraphCreate>;
  WW_ENTRY(cudaGraphClone) = as<cuGraphClone>;
  WW_ENTRY(cudaGraphDestroy) = as<cuGraphDestroy>;
  WW_ENTRY(cudaGraphGetNodes) = as<cuGraphGetNodes>;
  WW_ENTRY(cudaGraphInstantiate) = as<cuGraphInstantiateWithFlags>;
  WW_ENTRY(cudaGraphInstantiateWithFlags) = as<cuGraphInstantiateWithFlags>;
  WW_ENTRY(cudaGraphUpload) = as<cuGraphUpload>;
  WW_ENTRY(cudaGraphLaunch) = as<cuGraphLaunch>;
  WW_ENTRY(cudaGraphExecUpdate) = as<cuGraphExecUpdate>;
  WW_ENTRY(cudaGraphExecDestroy) = as<cuGraphExecDestroy>;

  WW_ENTRY(cudaGraphAddDependencies) = as<cuGraphAddDependencies>;
  WW_ENTRY(cudaGraphAddEmptyNode) = as<cuGraphAddEmptyNode>;
  WW_ENTRY(cudaGraphAddChildGraphNode) = as<cuGraphAddChildGraphNode>;
  WW_ENTRY(cudaGraphAddHostNode) = as<cuGraphAddHostNode>;
  WW_ENTRY(cudaGraphHostNodeSetParams) = as<cuGraphHostNodeSetParams>;
  WW_ENTRY(cudaGraphExecHostNodeSetParams) = as<cuGraphExecHostNodeSetParams>;

  WW_ENTRY(cudaGraphAddKernelNode) = [](auto node, auto graph, auto after, auto count,
                                        auto launch) {
    return call(cuGraphAddKernelNode, node, graph, after, count, address(node_of(*launch)));
  };
  WW_ENTRY(cudaGraphKernelNodeSetParams) = [](auto node, auto launch) {
    return call(cuGraphKernelNodeSetParams, node, address(node_of(*launch)));
  };
  WW_ENTRY(cudaGraphExecKernelNodeSetParams) = [](auto graph, auto node, auto launch) {
    return call(cuGraphExecKernelNodeSetParams, graph, node, address(node_of(*launch)));
  };

  WW_ENTRY(cudaGraphAddMemsetNode) = [](auto... all) {
    return call(cuGraphAddMemsetNode, all..., current_context());
  };
  WW_ENTRY(cudaGraphMemsetNodeSetParams) = as<cuGraphMemsetNodeSetParams>;
  WW_ENTRY(cudaGraphExecMemsetNodeSetParams) = [](auto... all) {
    return call(cuGraphExecMemsetNodeSetParams, all..., current_context());
  };

  WW_ENTRY(cudaGraphAddMemcpyNode) = [](auto node, auto graph, auto after, auto count, auto copy) {
    return call(cuGraphAddMemcpyNode, node, graph, after, count, address(box_of(*copy)),
                current_context());
  };
  WW_ENTRY(cudaGraphAddMemcpyNode1D) = [](auto node, auto graph, auto after, auto count, void* to,
                                          const void* from, size_t bytes, cudaMemcpyKind) {
    const cudaMemcpy3DParms copy{
        .srcPtr = {const_cast<void*>(from)}, .dstPtr = {to}, .extent = {bytes, 1, 1}};
    return cudaGraphAddMemcpyNode(node, graph, after, count, &copy);
  };
  WW_ENTRY(cudaGraphMemcpyNodeSetParams) = [](auto node, auto copy) {
    return call(cuGraphMemcpyNodeSetParams, node, address(box_of(*copy)));
  };
  WW_ENTRY(cudaGraphExecMemcpyNodeSetParams) = [](auto graph, auto node, auto copy) {
    return call(cuGraphExecMemcpyNodeSetParams, graph, node, address(box_of(*copy)),
                current_context());
  };
}

}  // namespace warpwright::stand_in
