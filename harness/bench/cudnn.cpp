// cuDNN 9's graph interface. The toolkit does not include cuDNN, so this file declares the little
// that it needs.
#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "harness/bench/peer.hpp"
#include "harness/window.hpp"
#include "support/error.hpp"

namespace warpwright::harness {
namespace {

constexpr size_t most_engines = 10;  // For each layout: as many as PyTorch measures.
constexpr int64_t workspace_limit = int64_t{8} << 30;

// cudnnBackendDescriptorType_t.
enum class Kind : int {
  convolution = 1,
  engine = 2,
  configuration = 3,
  heuristic = 4,
  plan = 5,
  forward = 10,
  filter_gradient = 11,
  input_gradient = 12,
  graph = 15,
  pointers = 16,
  tensor = 17
};

// cudnnBackendAttributeType_t.
enum class Type : int {
  handle = 0,
  data_type = 1,
  integer = 3,
  f32 = 4,
  pointer = 6,
  convolution_mode = 7,
  heuristic_mode = 8,
  numerical_note = 11,
  descriptor = 15
};

// A cudnnBackendAttributeName_t, and the type of its values.
struct Attribute {
  int name;
  Type type;
};

constexpr Attribute compute_type{100, Type::data_type},
    convolution_mode{101, Type::convolution_mode}, dilations{102, Type::integer},
    filter_strides{103, Type::integer}, pads_after{104, Type::integer},
    pads_before{105, Type::integer}, spatial_rank{106, Type::integer};
constexpr Attribute heuristic_mode{200, Type::heuristic_mode},
    heuristic_graph{201, Type::descriptor}, heuristic_results{202, Type::descriptor};
constexpr Attribute configuration_engine{300, Type::descriptor},
    engine_notes{1303, Type::numerical_note};
constexpr Attribute plan_handle{400, Type::handle}, plan_configuration{401, Type::descriptor},
    plan_workspace{402, Type::integer};
constexpr Attribute graph_handle{800, Type::handle}, graph_operations{801, Type::descriptor};
constexpr Attribute tensor_alignment{900, Type::integer}, tensor_type{901, Type::data_type},
    tensor_extents{902, Type::integer}, tensor_strides{903, Type::integer},
    tensor_id{906, Type::integer};
constexpr Attribute pointer_ids{1000, Type::integer}, pointer_values{1001, Type::pointer},
    pointer_to_workspace{1003, Type::pointer};

// Each pass has six attributes in a row: alpha, beta, the convolution, the filter, the input and
// the output.
constexpr int first_attribute_of_pass[] = {700, 706, 712};
constexpr Kind kind_of_pass[] = {Kind::forward, Kind::input_gradient, Kind::filter_gradient};
constexpr int cross_correlation = 1, mode_a = 3, mode_fallback = 2;
constexpr int note_tensor_core = 0, note_narrowed_inputs = 1;

int data_type(int type) { return type == WW_TYPE_F32 ? 0 : type == WW_TYPE_F16 ? 2 : 9; }

// Those that return an int give a cudnnStatus_t, which is 0 for success.
struct Api {
  void* library = open_vendor_library("cudnn", {".9"});

  template <typename Function>
  Function* find(const char* name) const {
    void* address = dlsym(library, name);
    if (address == nullptr)
      throw Error(Failure::missing, fmt::format("this cuDNN has no {}", name));
    return reinterpret_cast<Function*>(address);
  }

#define WW_FIND(member, name, ...) std::add_pointer_t<__VA_ARGS__> member = find<__VA_ARGS__>(#name)
  WW_FIND(version, cudnnGetVersion, size_t());
  WW_FIND(status_text, cudnnGetErrorString, const char*(int));
  WW_FIND(create_handle, cudnnCreate, int(void**));
  WW_FIND(destroy_handle, cudnnDestroy, int(void*));
  WW_FIND(set_stream, cudnnSetStream, int(void*, CUstream));
  WW_FIND(create, cudnnBackendCreateDescriptor, int(Kind, void**));
  WW_FIND(destroy, cudnnBackendDestroyDescriptor, int(void*));
  WW_FIND(set, cudnnBackendSetAttribute, int(void*, int, Type, int64_t, const void*));
  WW_FIND(get, cudnnBackendGetAttribute, int(void*, int, Type, int64_t, int64_t*, void*));
  WW_FIND(finalize, cudnnBackendFinalize, int(void*));
  WW_FIND(execute, cudnnBackendExecute, int(void*, void*, void*));
#undef WW_FIND
};

const Api& api() {
  static const Api functions;
  return functions;
}

void check(int status) {
  if (status == 0) return;
  throw Error(Failure::check, fmt::format("cuDNN failed: {}", api().status_text(status)));
}

// It keeps alive the descriptors that it refers to.
class Descriptor {
 public:
  explicit Descriptor(Kind kind) {
    void* made = nullptr;
    check(api().create(kind, &made));
    self_ = {made, api().destroy};
  }

  void* get() const { return self_.get(); }

  template <typename Value>
  Descriptor& set(Attribute attribute, const std::vector<Value>& values) {
    check(api().set(get(), attribute.name, attribute.type, std::ssize(values), values.data()));
    return *this;
  }
  template <typename Value>
  Descriptor& set(Attribute attribute, Value value) {
    return set(attribute, std::vector{value});
  }
  Descriptor& set(Attribute attribute, const Descriptor& part) {
    parts_.push_back(part);
    return set(attribute, part.get());
  }

  // False if cuDNN cannot do what it describes.
  bool try_finalize() const { return api().finalize(get()) == 0; }
  const Descriptor& finalized() const {
    check(api().finalize(get()));
    return *this;
  }

  // Fills `values`, and says how many there are.
  template <typename Value>
  size_t read(Attribute attribute, std::span<Value> values) const {
    int64_t count = 0;
    check(api().get(get(), attribute.name, attribute.type, std::ssize(values), &count,
                    values.data()));
    return count;
  }

  std::vector<Descriptor> read_parts(Attribute attribute, Kind kind, size_t most) const {
    std::vector<Descriptor> parts;
    std::vector<void*> raw(most);
    for (void*& pointer : raw) pointer = parts.emplace_back(kind).get();
    parts.erase(parts.begin() + std::min(read(attribute, std::span(raw)), most), parts.end());
    for (Descriptor& part : parts) part.parts_.push_back(*this);
    return parts;
  }

 private:
  std::vector<Descriptor> parts_;
  std::shared_ptr<void> self_;
};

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
  const auto& conv = std::get<runtime::ConvProblem>(problem.windowed.value());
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
    std::array layouts = {WW_LAYOUT_CHANNELS_LAST, WW_LAYOUT_CHANNELS_FIRST};
    if (ours == layouts[1]) std::swap(layouts[0], layouts[1]);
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
