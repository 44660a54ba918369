// Graphs that a program builds or changes node by node.
#include <algorithm>

#include "stand_in/driver/driver.hpp"

namespace warpwright::stand_in {
namespace {

using emulator::Graph;
using emulator::Node;
using emulator::Work;

// What a stream would do for each kind of node.
CUresult submit(const CUDA_KERNEL_NODE_PARAMS* kernel, CUstream stream) {
  return launch(*kernel, stream);
}
CUresult submit(const CUDA_MEMCPY3D* box, CUstream stream) { return copy_box(box, stream); }
CUresult submit(const CUDA_MEMSET_NODE_PARAMS* rows, CUstream stream) {
  return fill_rows(*rows, stream);
}
CUresult submit(const CUDA_HOST_NODE_PARAMS* call, CUstream stream) {
  return the_system().submit(stream, [call = *call] { call.fn(call.userData); });
}
CUresult submit(CUgraph child, CUstream stream) {
  return the_system().submit(stream, [graph = in_order(the_system().graphs[child])] {
    for (const Node& node : graph) node.work();
  });
}

// A node's work is what a stream of its own captures.
template <typename Parameters>
Work work_of(Parameters parameters) {
  require(parameters != nullptr, "the node has no parameters");
  const auto capture = std::make_shared<emulator::Capture>();
  const std::unique_ptr<CUstream_st, void (*)(CUstream)> stream(
      the_system().streams.add({&the_system().current_device(), false, capture}),
      [](CUstream handle) { the_system().streams.remove(handle); });
  submit(parameters, stream.get());
  return capture->graph.front().work;
}

Node& find(Graph& graph, CUgraphNode handle) {
  const auto node = std::ranges::find(graph, handle, &Node::handle);
  require(node != graph.end(), "the graph has no such node");
  return *node;
}

CUresult add(CUgraphNode* handle, CUgraph graph, const CUgraphNode* after, size_t count,
             Work work) {
  Graph& nodes = the_system().graphs[graph];
  for (const auto earlier : std::span(after, count)) find(nodes, earlier);
  return give(handle,
              nodes.emplace_back(std::move(work), std::vector(after, after + count)).handle);
}

constexpr auto add_node = [](CUgraphNode* handle, CUgraph graph, const CUgraphNode* after,
                             size_t count, auto parameters, auto... /*context*/) {
  return add(handle, graph, after, count, work_of(parameters));
};

constexpr auto change_node = [](CUgraphNode handle, auto parameters) {
  for (auto& [graph, nodes] : the_system().graphs.all()) {
    const auto node = std::ranges::find(nodes, handle, &Node::handle);
    if (node != nodes.end()) return give(&node->work, work_of(parameters));
  }
  throw Refusal{CUDA_ERROR_INVALID_VALUE, "no graph has that node"};
};

constexpr auto change_executable_node = [](CUgraphExec graph, CUgraphNode handle, auto parameters,
                                           auto... /*context*/) {
  return give(&find(the_system().executable_graphs[graph], handle).work, work_of(parameters));
};

CUresult add_edges(CUgraph graph, const CUgraphNode* from, const CUgraphNode* to, size_t count) {
  Graph& nodes = the_system().graphs[graph];
  for (size_t i = 0; i < count; ++i)
    find(nodes, to[i]).after.push_back(find(nodes, from[i]).handle);
  return CUDA_SUCCESS;
}

CUresult clone(CUgraph* handle, CUgraph original) {
  Graph copy;
  std::map<CUgraphNode, CUgraphNode> twins;
  for (const Node& node : the_system().graphs[original]) {
    twins[node.handle] = copy.emplace_back(node.work, node.after).handle;
  }
  for (Node& node : copy) {
    for (CUgraphNode& earlier : node.after) earlier = twins[earlier];
  }
  return give(handle, the_system().graphs.add(copy));
}

CUresult list_nodes(CUgraph graph, CUgraphNode* handles, size_t* count) {
  const Graph& nodes = the_system().graphs[graph];
  if (handles == nullptr) return give(count, nodes.size());
  for (size_t i = 0; i < *count; ++i) handles[i] = i < nodes.size() ? nodes[i].handle : nullptr;
  return give(count, std::min(*count, nodes.size()));
}

CUresult update(CUgraphExec executable, CUgraph graph, CUgraphExecUpdateResultInfo* outcome) {
  Graph& nodes = the_system().executable_graphs[executable];
  const Graph newer = in_order(the_system().graphs[graph]);
  const auto edges = [](const Node& node) { return node.after.size(); };
  const bool alike = std::ranges::equal(nodes, newer, {}, edges, edges);
  give(outcome, CUgraphExecUpdateResultInfo{alike ? CU_GRAPH_EXEC_UPDATE_SUCCESS
                                                  : CU_GRAPH_EXEC_UPDATE_ERROR_TOPOLOGY_CHANGED});
  require(alike, "the graph's shape has changed", CUDA_ERROR_GRAPH_EXEC_UPDATE_FAILURE);
  for (size_t i = 0; i < nodes.size(); ++i) nodes[i].work = newer[i].work;
  return CUDA_SUCCESS;
}

}  // namespace

void provide_graphs(Table& table) {
  WW_ENTRY(cuGraphCreate) = [](CUgraph* graph, unsigned) {
    return give(graph, the_system().graphs.add({}));
  };
  WW_ENTRY(cuGraphClone) = clone;
  WW_ENTRY(cuGraphGetNodes) = list_nodes;
  table.slot<decltype(add_edges)>("cuGraphAddDependencies") = add_edges;
  WW_ENTRY(cuGraphAddDependencies_v2) = [](auto graph, auto from, auto to, auto /*kinds*/,
                                           auto count) {
    return add_edges(graph, from, to, count);
  };
  WW_ENTRY(cuGraphAddKernelNode) = add_node;
  WW_ENTRY(cuGraphAddMemcpyNode) = add_node;
  WW_ENTRY(cuGraphAddMemsetNode) = add_node;
  WW_ENTRY(cuGraphAddHostNode) = add_node;
  WW_ENTRY(cuGraphAddChildGraphNode) = add_node;
  WW_ENTRY(cuGraphAddEmptyNode) = [](auto... place) { return add(place..., [] {}); };
  WW_ENTRY(cuGraphKernelNodeSetParams) = change_node;
  WW_ENTRY(cuGraphMemcpyNodeSetParams) = change_node;
  WW_ENTRY(cuGraphMemsetNodeSetParams) = change_node;
  WW_ENTRY(cuGraphHostNodeSetParams) = change_node;
  WW_ENTRY(cuGraphExecKernelNodeSetParams) = change_executable_node;
  WW_ENTRY(cuGraphExecMemcpyNodeSetParams) = change_executable_node;
  WW_ENTRY(cuGraphExecMemsetNodeSetParams) = change_executable_node;
  WW_ENTRY(cuGraphExecHostNodeSetParams) = change_executable_node;
  WW_ENTRY(cuGraphExecUpdate) = update;
  WW_ENTRY(cuGraphUpload) = succeed;
}

}  // namespace warpwright::stand_in
