// The little of cuDNN 9's graph interface that the peer needs. The toolkit does not include cuDNN's
// headers, so it is declared here.
#pragma once

#include <dlfcn.h>
#include <fmt/core.h>

#include <algorithm>
#include <span>

#include "harness/bench/peer.hpp"
#include "support/error.hpp"

namespace warpwright::harness::cudnn {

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

inline constexpr Attribute compute_type{100, Type::data_type},
    convolution_mode{101, Type::convolution_mode}, dilations{102, Type::integer},
    filter_strides{103, Type::integer}, pads_after{104, Type::integer},
    pads_before{105, Type::integer}, spatial_rank{106, Type::integer};
inline constexpr Attribute heuristic_mode{200, Type::heuristic_mode},
    heuristic_graph{201, Type::descriptor}, heuristic_results{202, Type::descriptor};
inline constexpr Attribute configuration_engine{300, Type::descriptor},
    engine_notes{1303, Type::numerical_note};
inline constexpr Attribute plan_handle{400, Type::handle},
    plan_configuration{401, Type::descriptor}, plan_workspace{402, Type::integer};
inline constexpr Attribute graph_handle{800, Type::handle}, graph_operations{801, Type::descriptor};
inline constexpr Attribute tensor_alignment{900, Type::integer}, tensor_type{901, Type::data_type},
    tensor_extents{902, Type::integer}, tensor_strides{903, Type::integer},
    tensor_id{906, Type::integer};
inline constexpr Attribute pointer_ids{1000, Type::integer}, pointer_values{1001, Type::pointer},
    pointer_to_workspace{1003, Type::pointer};

// Each pass has six attributes in a row: alpha, beta, the convolution, the filter, the input and
// the output.
inline constexpr int first_attribute_of_pass[] = {700, 706, 712};
inline constexpr Kind kind_of_pass[] = {Kind::forward, Kind::input_gradient, Kind::filter_gradient};
inline constexpr int cross_correlation = 1, mode_a = 3, mode_fallback = 2;
inline constexpr int note_tensor_core = 0, note_narrowed_inputs = 1;

inline int data_type(int type) { return type == WW_TYPE_F32 ? 0 : type == WW_TYPE_F16 ? 2 : 9; }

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

inline const Api& api() {
  static const Api functions;
  return functions;
}

inline void check(int status) {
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

}  // namespace warpwright::harness::cudnn
