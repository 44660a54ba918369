// cuDNN as the peer of convolutions.
#include "harness/bench/cudnn_api.hpp"

namespace warpwright::harness {
namespace {

using namespace cudnn;

constexpr size_t most_engines = 10;  // For each layout: as many as PyTorch measures.
constexpr int64_t workspace_limit = int64_t{8} << 30;

// A tensor's id is its position here. A pass's result stands in the place that it does not read.
constexpr std::array tensor_names = {"filter", "input", "output_gradient"};

// Some outer values and then those of d, h and w, of which cuDNN takes two or three.
std::vector<int64_t> without_flat_axis(const Problem& problem, std::vector<int64_t> values) {
  if (problem["d"] == 1 && problem["t"] == 1 && problem["m"] == 1 && problem["pad_d"] == 0)
    values.erase(values.end() - 3);
  return values;
}

Descriptor describe_operation(const Problem& problem) {
  const auto spatial = [&](const std::string& name) {
    return without_flat_axis(problem,
                             {problem[name + "_d"], problem[name + "_h"], problem[name + "_w"]});
  };
  const std::vector<int64_t> pads = spatial("pad");
  std::vector<int64_t> later_pads = spatial("extra_pad");
  std::ranges::transform(later_pads, pads, later_pads.begin(), std::plus());
  Descriptor convolution(Kind::convolution);
  convolution.set(compute_type, data_type(WW_TYPE_F32))
      .set(convolution_mode, cross_correlation)
      .set(spatial_rank, int64_t{std::ssize(pads)})
      .set(pads_before, pads)
      .set(pads_after, later_pads)
      .set(dilations, spatial("dilation"))
      .set(filter_strides, spatial("stride"));

  const int64_t pass = problem["pass"];
  const int first = first_attribute_of_pass[pass];
  Descriptor operation(kind_of_pass[pass]);
  const int64_t alignment = std::min({problem["align_input"], problem["align_filter"],
                                      problem["align_output_gradient"], problem["align_result"]});
  const std::vector<ww_tensor_shape> shapes = runtime::tensor_shapes(problem);
  for (const int id : {0, 1, 2}) {
    const ww_tensor_shape& shape = shapes[problem.schema->find_tensor(tensor_names[id]).value()];
    const int64_t type = problem[id == WW_PASS_FILTER_GRADIENT - pass ? "type_result" : "type"];
    Descriptor tensor(Kind::tensor);
    tensor.set(tensor_type, data_type(type))
        .set(tensor_extents, without_flat_axis(problem, {shape.extents, shape.extents + 5}))
        .set(tensor_strides, without_flat_axis(problem, {shape.strides, shape.strides + 5}))
        .set(tensor_id, int64_t{id})
        .set(tensor_alignment, alignment);
    operation.set({first + 3 + id, Type::descriptor}, tensor.finalized());
  }
  return operation.set({first + 2, Type::descriptor}, convolution.finalized())
      .set({first, Type::f32}, static_cast<float>(problem.scalar("alpha")))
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
  if (problem.type() != WW_TYPE_F32) return true;
  std::vector<int> notes(16);
  const Descriptor engine = configuration.read_parts(configuration_engine, Kind::engine, 1).at(0);
  notes.resize(engine.read(engine_notes, std::span(notes)));
  return std::ranges::none_of(notes, [&](int note) {
    return note == note_narrowed_inputs ||
           (note == note_tensor_core && problem["type_compute"] != WW_TYPE_TF32);
  });
}

void execute(void* handle, const Descriptor& plan, int64_t pass, const Arguments& args,
             CUstream stream) {
  std::vector<const void*> tensors(tensor_names.size());
  std::ranges::transform(tensor_names, tensors.begin(),
                         [&](const char* name) { return args[name]; });
  tensors[WW_PASS_FILTER_GRADIENT - pass] = args["result"];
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
    const bool has_epilogue = problem.scalar("beta") != 0 || problem.device_scalars ||
                              problem["has_bias"] != 0 ||
                              problem["activation"] != WW_ACTIVATION_NONE;
    const bool crops = std::ranges::any_of(std::string_view("dhw"), [&](char axis) {
      return problem[fmt::format("pad_{}", axis)] + problem[fmt::format("extra_pad_{}", axis)] < 0;
    });
    if (has_epilogue || crops) return {};
    const int64_t ours = problem["layout"];
    // Whoever keeps channels first would have to convert the tensors to use another layout.
    std::vector layouts = {WW_LAYOUT_CHANNELS_LAST, WW_LAYOUT_CHANNELS_FIRST};
    if (ours == WW_LAYOUT_CHANNELS_FIRST) layouts = {WW_LAYOUT_CHANNELS_FIRST};
    std::vector<Contender> all;
    for (const ww_layout layout : layouts) {
      Problem restated = problem;
      restated.set("layout", layout);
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
      engines.push_back({{.variant = std::to_string(engines.size())},
                         static_cast<size_t>(workspace),
                         [handle = handle_, plan, pass = problem["pass"]](const Arguments& args,
                                                                          CUstream stream) {
                           execute(handle.get(), plan, pass, args, stream);
                         }});
    }
    return engines;
  }

  std::shared_ptr<void> handle_;
};

}  // namespace

std::unique_ptr<Peer> open_cudnn() { return std::make_unique<Cudnn>(); }

}  // namespace warpwright::harness
