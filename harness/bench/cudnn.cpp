// cuDNN as the peer of convolutions.
#include "harness/bench/cudnn_api.hpp"
#include "harness/window.hpp"

namespace warpwright::harness {
namespace {

using namespace cudnn;

constexpr size_t most_engines = 10;  // For each layout: as many as PyTorch measures.
constexpr int64_t workspace_limit = int64_t{8} << 30;

// The spatial axes, of which cuDNN takes two or three.
std::vector<int64_t> spatial(const Window& window, const Window::Axes& axes) {
  const bool is_flat = window.input[1] == 1 && window.taps[1] == 1 && window.pad[1] == 0;
  return {axes.begin() + (is_flat ? 2 : 1), axes.end()};
}

Descriptor describe_tensor(const Window& window, int64_t id, int type, int64_t alignment,
                           int64_t outer, const Window::Axes& axes) {
  const Strides strides(window.layout, outer, axes);
  std::vector<int64_t> extents = spatial(window, axes), steps = spatial(window, strides.inner);
  extents.insert(extents.begin(), {outer, axes[0]});
  steps.insert(steps.begin(), {strides.outer, strides.inner[0]});
  return Descriptor(Kind::tensor)
      .set(tensor_type, data_type(type))
      .set(tensor_extents, extents)
      .set(tensor_strides, steps)
      .set(tensor_id, id)
      .set(tensor_alignment, alignment)
      .finalized();
}

// A tensor's id is its position among the filter, the input and the output.
Descriptor describe_operation(const Problem& problem) {
  const Window window(problem.windowed.value());
  const std::vector<int64_t> pads = spatial(window, window.pad);
  Descriptor convolution(Kind::convolution);
  convolution.set(compute_type, data_type(WW_TYPE_F32))
      .set(convolution_mode, cross_correlation)
      .set(spatial_rank, int64_t{std::ssize(pads)})
      .set(pads_before, pads)
      .set(pads_after, pads)
      .set(dilations, spatial(window, window.dilation))
      .set(filter_strides, spatial(window, window.stride));

  const int first = first_attribute_of_pass[window.pass];
  Descriptor operation(kind_of_pass[window.pass]);
  const int64_t alignment = std::min({problem.align_a, problem.align_b, problem.align_d});
  const Window::Axes tensors[] = {window.taps, window.input, window.output};
  for (const int id : {0, 1, 2}) {
    const int type = id == WW_PASS_FILTER_GRADIENT - window.pass ? problem.type_d : problem.type_a;
    operation.set({first + 3 + id, Type::descriptor},
                  describe_tensor(window, id, type, alignment,
                                  id == 0 ? window.output[0] : window.n, tensors[id]));
  }
  return operation.set({first + 2, Type::descriptor}, convolution.finalized())
      .set({first, Type::f32}, problem.alpha)
      .set({first + 1, Type::f32}, 0.0F);
}

std::vector<Descriptor> configurations_for(const Descriptor& graph) {
  std::vector<Descriptor> all;
  for (const int mode : {mode_a, mode_fallback}) {
    Descriptor heuristic(Kind::heuristic);
    if (!heuristic.set(heuristic_graph, graph).set(heuristic_mode, mode).try_finalize()) continue;
    const size_t count = heuristic.read(heuristic_results, std::span<void*>());
    if (count == 0) continue;
    std::ranges::move(heuristic.read_parts(heuristic_results, Kind::configuration, count),
                      std::back_inserter(all));
  }
  return all;
}

// Plain f32, and f32_split with it, is compared with engines that keep off the tensor cores.
bool is_precise_enough(const Descriptor& configuration, const Problem& problem) {
  if (problem.type_a != WW_TYPE_F32) return true;
  std::vector<int> notes(16);
  const Descriptor engine = configuration.read_parts(configuration_engine, Kind::engine, 1).at(0);
  notes.resize(engine.read(engine_notes, std::span(notes)));
  return std::ranges::none_of(notes, [&](int note) {
    return note == note_narrowed_inputs ||
           (note == note_tensor_core && problem.type_compute != WW_TYPE_TF32);
  });
}

void execute(void* handle, const Descriptor& plan, const Problem& problem,
             const ww_gemm_args& given, CUstream stream) {
  const auto conv = problem.windowed.value().as<runtime::ConvProblem>().value();
  const ww_conv_args args = conv_arguments(conv, given);
  std::vector<const void*> tensors = {args.filter, args.input, args.output_gradient};
  tensors[WW_PASS_FILTER_GRADIENT - conv.pass] = args.result;
  Descriptor pointers(Kind::pointers);
  pointers.set(pointer_values, tensors)
      .set(pointer_ids, std::vector<int64_t>{0, 1, 2})
      .set(pointer_to_workspace, args.workspace);
  check(api().set_stream(handle, stream));
  check(api().execute(handle, plan.get(), pointers.finalized().get()));
}

class Cudnn : public Peer {
 public:
  Cudnn() {
    void* made = nullptr;
    check(api().create_handle(&made));
    handle_ = {made, api().destroy_handle};
  }

  std::string name() const override {
    const size_t version = api().version();
    return fmt::format("cuDNN {}.{}.{}", version / 10000, version / 100 % 100, version % 100);
  }

  std::vector<Contender> contenders(const Problem& problem) override {
    const bool has_epilogue = problem.beta != 0 || problem.device_scalars ||
                              problem.bias_axis != WW_BIAS_NONE ||
                              problem.activation != WW_ACTIVATION_NONE;
    if (has_epilogue) return {};
    const int64_t ours = Window(problem.windowed.value()).layout;
    // Whoever keeps channels first would have to convert the tensors to use another layout.
    std::vector layouts = {WW_LAYOUT_CHANNELS_LAST, WW_LAYOUT_CHANNELS_FIRST};
    if (ours == WW_LAYOUT_CHANNELS_FIRST) layouts = {WW_LAYOUT_CHANNELS_FIRST};
    std::vector<Contender> all;
    for (const ww_layout layout : layouts) {
      const Problem restated = in_layout(problem, layout);
      for (Contender& contender : engines_for(restated)) {
        contender.candidate.variant.insert(0,
                                           fmt::format("cudnn_{}_", runtime::layout_names[layout]));
        if (layout != ours) contender.restated = restated;
        all.push_back(contender);
      }
    }
    return all;
  }

 private:
  std::vector<Contender> engines_for(const Problem& problem) const {
    const Descriptor operation = describe_operation(problem);
    Descriptor graph(Kind::graph);
    if (!operation.try_finalize() ||
        !graph.set(graph_operations, operation).set(graph_handle, handle_.get()).try_finalize())
      return {};
    std::vector<Contender> engines;
    for (const Descriptor& configuration : configurations_for(graph)) {
      if (engines.size() == most_engines) break;
      if (!is_precise_enough(configuration, problem)) continue;
      Descriptor plan(Kind::plan);
      if (!plan.set(plan_handle, handle_.get())
               .set(plan_configuration, configuration)
               .try_finalize())
        continue;
      int64_t workspace = 0;
      plan.read(plan_workspace, std::span(&workspace, 1));
      if (workspace > workspace_limit) continue;
      engines.push_back(
          {{.variant = std::to_string(engines.size())},
           static_cast<size_t>(workspace),
           [handle = handle_, plan, problem](const ww_gemm_args& args, CUstream stream) {
             execute(handle.get(), plan, problem, args, stream);
           }});
    }
    return engines;
  }

  std::shared_ptr<void> handle_;
};

}  // namespace

std::unique_ptr<Peer> open_cudnn() { return std::make_unique<Cudnn>(); }

}  // namespace warpwright::harness
