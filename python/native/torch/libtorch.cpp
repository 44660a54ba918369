#include "python/native/torch/libtorch.hpp"

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdlib>
#include <optional>
#include <utility>

#include "lib/status.hpp"

namespace warpwright::pytorch {

// A c10::intrusive_ptr_target.
struct Object {
  const void* virtual_table;
  std::uint64_t counts;
};

namespace {

using std::int32_t, std::int64_t;
using Handle = Object**;  // The C functions take the address of an at::Tensor.

template <typename Contents>
struct Holder : Object {
  Contents contents;
};

struct Integers {
  const int64_t* data;
  std::size_t size;
};

struct Device {
  std::int8_t type, index;
};

struct WarningHandler {
  virtual ~WarningHandler() = default;
  virtual void process(const void*) {}
};

constexpr int32_t cuda_type = 1;

class Library {
 public:
  explicit Library(const char* name) : handle_(dlopen(name, RTLD_LAZY | RTLD_NOLOAD)) {
    if (handle_ == nullptr) runtime::fail(WW_ERROR_UNSUPPORTED, name, " is not loaded");
  }

  template <typename Function>
  bool try_to_find(Function*& function, const std::string& name) const {
    function = reinterpret_cast<Function*>(dlsym(handle_, name.c_str()));
    return function != nullptr;
  }

  template <typename Function>
  void find(Function*& function, const std::string& name) const {
    if (!try_to_find(function, name)) runtime::fail(WW_ERROR_UNSUPPORTED, "it has no ", name);
  }

 private:
  void* handle_;
};

// The stable C functions, which return 0 for success.
struct {
  int32_t (*get_data_ptr)(Handle, void**);
  int32_t (*get_dim)(Handle, int64_t*);
  int32_t (*get_numel)(Handle, int64_t*);
  int32_t (*get_sizes)(Handle, int64_t**);
  int32_t (*get_strides)(Handle, int64_t**);
  int32_t (*get_dtype)(Handle, int32_t*);
  int32_t (*get_device_type)(Handle, int32_t*);
  int32_t (*get_device_index)(Handle, int32_t*);
  int32_t (*new_tensor_handle)(Handle, Handle*);
  int32_t (*new_uninitialized_tensor)(Handle*);
  int32_t (*delete_tensor_object)(Handle);
  int32_t (*copy_)(Handle, Handle, int32_t);
  int32_t (*library_init_impl)(const char*, const char*, const char*, std::uint32_t, void**);
  int32_t (*delete_library_object)(void*);
  int32_t (*get_current_cuda_stream)(int32_t, void**);
} c;

// The C++ functions. A method takes its object first.
struct {
  void* (*dispatcher)();
  InMemory<Operator> (*find_schema)(void*, const char*, const char*);
  std::uint16_t (*parse_key)(const std::string&);
  bool (*has_kernel)(const void*, std::uint16_t);
  const Kernel& (*kernel_for)(const void*, std::uint16_t);
  void (*make_function)(void*, void* kernel, std::optional<void*> signature, void** schema);
  void (*destroy_function)(void*);
  void (*implement)(void* library, const char*, void* function, int);
  WarningHandler* (*get_warning_handler)();
  void (*set_warning_handler)(WarningHandler*);
  InMemory<Object*> (*sum)(Handle, std::optional<Integers>, bool, std::optional<std::int8_t>);
  // What PyTorch's own kernels call. The stable function would go through the dispatcher again.
  InMemory<Object*> (*empty_on_cpu)(Integers shape, Integers strides, std::int8_t, bool is_pinned);
  InMemory<Object*> (*empty_on_gpu)(Integers, Integers, std::int8_t, std::optional<Device>);
  bool (*has_names)(Object*);
  bool (*is_negated)(Handle), (*is_zeros)(Handle);
  void* const& (*tracing_state)();
  void* (*context)();
  bool (*uses_cudnn)(void*);
  bool (*forbids_tf32)();
  int (*precision)(void*, int, int);                                             // From 2.10.
  std::string (*precision_name)(void*, const std::string&, const std::string&);  // 2.9.
  bool (*tf32_in_cublas)(void*), (*tf32_in_cudnn)(void*);                        // Before.
} cpp;

int release_number = 0;
Object* undefined = nullptr;
std::array<std::uint32_t, static_cast<int>(Kind::other)> tags;  // By kind.
bool has_tags = false;

std::uint32_t tag_of(Kind kind) { return tags[static_cast<int>(kind)]; }

// A new handle is an at::Tensor on the heap. This keeps its reference, and frees the rest.
Object* adopt(Handle handle) { return *std::unique_ptr<Object*>(handle); }

void find_c_functions(const Library& torch) {
#define WW_FIND(name) torch.find(c.name, "aoti_torch_" #name)
  WW_FIND(get_data_ptr), WW_FIND(get_dim), WW_FIND(get_sizes), WW_FIND(get_strides);
  WW_FIND(get_numel), WW_FIND(get_dtype), WW_FIND(get_device_type), WW_FIND(get_device_index);
  WW_FIND(new_tensor_handle), WW_FIND(new_uninitialized_tensor), WW_FIND(delete_tensor_object);
  WW_FIND(copy_), WW_FIND(library_init_impl), WW_FIND(delete_library_object);
#undef WW_FIND
}

void find_cpp_functions(const Library& torch) {
  const std::string string = "RKNSt7__cxx1112basic_stringIcSt11char_traitsIcESaIcEEE";
  const std::string entry = "_ZNK3c104impl13OperatorEntry", context = "_ZNK2at7Context";
  torch.find(cpp.dispatcher, "_ZN3c1010Dispatcher13realSingletonEv");
  torch.find(cpp.find_schema, "_ZN3c1010Dispatcher17findSchemaOrThrowEPKcS2_");
  torch.find(cpp.parse_key, "_ZN3c1016parseDispatchKeyE" + string);
  torch.find(cpp.has_kernel, entry + "23hasKernelForDispatchKeyENS_11DispatchKeyE");
  torch.find(cpp.kernel_for, entry + "20kernelForDispatchKeyENS_11DispatchKeyE");
  torch.find(cpp.make_function,
             "_ZN5torch11CppFunctionC1EN3c1014KernelFunctionESt8optionalINS1_4impl12CppSignatureEE"
             "St10unique_ptrINS1_14FunctionSchemaESt14default_deleteIS8_EE");
  torch.find(cpp.destroy_function, "_ZN5torch11CppFunctionD1Ev");
  torch.find(cpp.implement,
             "_ZNR5torch7Library5_implEPKcONS_11CppFunctionENS_17_RegisterOrVerifyE");
  torch.find(cpp.get_warning_handler, "_ZN3c1012WarningUtils19get_warning_handlerEv");
  torch.find(cpp.set_warning_handler,
             "_ZN3c1012WarningUtils19set_warning_handlerEPNS_14WarningHandlerE");
  torch.find(
      cpp.sum,
      "_ZN2at4_ops15sum_dim_IntList4callERKNS_6TensorEN3c1016OptionalArrayRefIlEEbSt8optional"
      "INS5_10ScalarTypeEE");
  torch.find(cpp.empty_on_cpu,
             "_ZN2at6detail17empty_strided_cpuEN3c108ArrayRefIlEES3_NS1_10ScalarTypeEb");
  // A release without these two keeps its own copies.
  torch.try_to_find(cpp.is_negated, "_ZN2at6native6is_negERKNS_6TensorE");
  torch.try_to_find(cpp.is_zeros, "_ZN2at6native14_is_zerotensorERKNS_6TensorE");
  // Later releases have no named tensors.
  torch.try_to_find(cpp.has_names, "_ZN2at4impl9has_namesEPKN3c1010TensorImplE");
  // TorchScript is deprecated, and its tracer may go.
  torch.try_to_find(cpp.tracing_state, "_ZN5torch3jit6tracer15getTracingStateEv");

  torch.find(cpp.context, "_ZN2at13globalContextEv");
  torch.find(cpp.uses_cudnn, context + "16userEnabledCuDNNEv");
  torch.find(cpp.forbids_tf32, "_ZN2at11NoTF32Guard19should_disable_tf32Ev");
  if (release_number >= 210) {
    torch.find(cpp.precision, context + "16float32PrecisionENS_14Float32BackendENS_9Float32OpE");
  } else if (release_number == 209) {
    torch.find(cpp.precision_name, context + "16float32PrecisionE" + string + "S8_");
  } else {
    torch.find(cpp.tf32_in_cublas, context + "15allowTF32CuBLASEv");
    torch.find(cpp.tf32_in_cudnn, context + "14allowTF32CuDNNEv");
  }
}

bool is_set_to_tf32(bool in_convolutions) {
  constexpr int cuda = 1, conv = 1, matmul = 3, tf32 = 2;
  if (cpp.precision != nullptr) {
    return cpp.precision(cpp.context(), cuda, in_convolutions ? conv : matmul) == tf32;
  }
  if (cpp.precision_name != nullptr) {
    return cpp.precision_name(cpp.context(), "cuda", in_convolutions ? "conv" : "matmul") == "tf32";
  }
  return (in_convolutions ? cpp.tf32_in_cudnn : cpp.tf32_in_cublas)(cpp.context());
}

}  // namespace

void open_libtorch(int release, bool with_cuda) {
  release_number = release;
  const Library torch("libtorch_cpu.so");
  find_c_functions(torch);
  find_cpp_functions(torch);
  if (with_cuda) {
    const Library cuda("libtorch_cuda.so");
    cuda.find(c.get_current_cuda_stream, "aoti_torch_get_current_cuda_stream");
    cuda.find(cpp.empty_on_gpu,
              "_ZN2at6detail18empty_strided_cudaEN3c108ArrayRefIlEES3_NS1_10ScalarTypeESt8optional"
              "INS1_6DeviceEE");
  }
  Handle handle = nullptr;
  c.new_uninitialized_tensor(&handle);
  undefined = adopt(handle);
}

int libtorch_release() { return release_number; }

// Counting is the same for every kind of object, and their destructors are virtual.
Object* retain(Object* object) {
  Handle handle = nullptr;
  c.new_tensor_handle(&object, &handle);
  return adopt(handle);
}

void release(Object* object) { c.delete_tensor_object(new Object*(object)); }

Value Value::of(int64_t integer) { return {{.integer = integer}, tag_of(Kind::integer)}; }

// PyTorch clears the rest of the payload too.
Value Value::of(bool boolean) { return {{.integer = boolean}, tag_of(Kind::boolean)}; }

Value Value::of(Object* tensor) {
  return {{.object = tensor != nullptr ? retain(tensor) : undefined}, tag_of(Kind::tensor)};
}

Value Value::borrowing(Object* tensor) { return {{.object = tensor}, tag_of(Kind::tensor)}; }

Value Value::of(const Number& number) {
  if (number.form == Number::Form::integer) return of(number.integer);
  return {{.integer = 0}, tag_of(Kind::none)};
}

BorrowedList::BorrowedList(const TensorList& tensors) : items_(tensors.size) {
  std::ranges::transform(std::span(tensors.data, tensors.size), items_.begin(), Value::borrowing);
}

Value BorrowedList::value() {
  static_assert(sizeof(BorrowedList) == sizeof(Holder<Stack>));
  return {{.object = reinterpret_cast<Object*>(this)}, tag_of(Kind::list)};
}

Kind Value::kind() const {
  const auto kind = static_cast<Kind>(std::ranges::find(tags, tag) - tags.begin());
  return kind == Kind::tensor && object == undefined ? Kind::none : kind;
}

std::span<const Value> Value::items() const {
  return static_cast<Holder<Stack>*>(object)->contents;
}

std::string_view Value::text() const { return static_cast<Holder<std::string>*>(object)->contents; }

void drop(Stack& stack, std::size_t count) {
  for (; count > 0; --count, stack.pop_back()) {
    const Kind kind = stack.back().kind();
    if (kind == Kind::tensor || kind == Kind::list || kind == Kind::text) {
      release(stack.back().object);
    }
  }
}

void learn_kinds(Object*, const Operator&, std::uint64_t, Stack* stack) {
  const std::span values = std::span(*stack).last(tags.size() - 1);
  std::ranges::transform(values, tags.begin() + 1, &Value::tag);
  has_tags = values[1].integer == 1 && values[2].real == 1 && values[4].items().size() == 1 &&
             values[4].items()[0].integer == 1 && values[5].text() == "1";
  drop(*stack, values.size());
}

bool knows_kinds() { return has_tags; }

Operator find_operator(const std::string& name) {
  const std::size_t dot = name.find('.');
  const std::string overload = dot == std::string::npos ? "" : name.substr(dot + 1);
  return cpp.find_schema(cpp.dispatcher(), name.substr(0, dot).c_str(), overload.c_str()).contents;
}

Kernel kernel_at(const Operator& op, const std::string& key) {
  for (const char* each :
       {key.c_str(), "CompositeExplicitAutogradNonFunctional", "CompositeExplicitAutograd"}) {
    if (!cpp.has_kernel(op.entry, cpp.parse_key(each))) continue;
    const Kernel kernel = cpp.kernel_for(op.entry, cpp.parse_key(each));
    if (kernel.functor != nullptr) retain(kernel.functor);
    return kernel;
  }
  return {};
}

Registration register_kernel(const std::string& name, const std::string& key, const Kernel& ours) {
  void* library = nullptr;
  c.library_init_impl(name.substr(0, name.find(':')).c_str(), key.c_str(), "warpwright", 0,
                      &library);
  // Each has room to spare. The rest of a c10::KernelFunction may be zeros.
  std::array<Kernel, 16> kernel = {ours};
  std::array<void*, 128> wrapped{};
  void* schema = nullptr;
  cpp.make_function(wrapped.data(), kernel.data(), std::nullopt, &schema);

  // PyTorch warns that a kernel is replaced, which is what the user has asked for.
  WarningHandler silent;
  WarningHandler* usual = cpp.get_warning_handler();
  cpp.set_warning_handler(&silent);
  cpp.implement(library, name.c_str(), wrapped.data(), 0);
  cpp.set_warning_handler(usual);
  cpp.destroy_function(wrapped.data());
  return {library, c.delete_library_object};
}

Layout layout_of(Object* tensor) {
  int64_t rank = 0, *shape = nullptr, *strides = nullptr;
  const bool is_strided = c.get_dim(&tensor, &rank) == 0 && c.get_sizes(&tensor, &shape) == 0 &&
                          c.get_strides(&tensor, &strides) == 0;
  return is_strided ? Layout{{shape, shape + rank}, {strides, strides + rank}} : Layout{};
}

int64_t elements_in(Object* tensor) {
  int64_t elements = 0;
  c.get_numel(&tensor, &elements);
  return elements;
}

int32_t dtype_in(Object* tensor) {
  int32_t dtype = -1;
  c.get_dtype(&tensor, &dtype);
  return dtype;
}

bool is_lazy(Object* tensor) {
  if (cpp.is_negated == nullptr || cpp.is_zeros == nullptr) return true;
  return cpp.is_negated(&tensor) || cpp.is_zeros(&tensor);
}

TensorFacts facts_of(Object* tensor) {
  TensorFacts facts;
  int32_t device_type = -1;
  const bool has_memory =
      c.get_device_type(&tensor, &device_type) == 0 && c.get_data_ptr(&tensor, &facts.data) == 0;
  if (!has_memory || device_type > cuda_type) return {.device = foreign_device};
  const Layout layout = layout_of(tensor);
  facts.shape = layout.shape;
  facts.strides = layout.strides;
  c.get_dtype(&tensor, &facts.dtype);
  if (device_type == cuda_type) c.get_device_index(&tensor, &facts.device);
  facts.has_names = cpp.has_names != nullptr && cpp.has_names(tensor);
  return facts;
}

Object* empty_strided(std::span<const int64_t> shape, std::span<const int64_t> strides,
                      int32_t dtype, int32_t device) {
  const Integers sizes{shape.data(), shape.size()}, steps{strides.data(), strides.size()};
  const auto type = static_cast<std::int8_t>(dtype);
  const Device gpu{cuda_type, static_cast<std::int8_t>(device)};
  try {
    return device == cpu ? cpp.empty_on_cpu(sizes, steps, type, false).contents
                         : cpp.empty_on_gpu(sizes, steps, type, gpu).contents;
  } catch (const std::exception&) {
    return nullptr;
  }
}

void* data_of(Object* tensor) {
  void* data = nullptr;
  c.get_data_ptr(&tensor, &data);
  return data;
}

Object* sum_over(Object* tensor, std::span<const int64_t> axes) {
  return cpp.sum(&tensor, Integers{axes.data(), axes.size()}, false, std::nullopt).contents;
}

bool copy_into(Object* to, Object* from) { return c.copy_(&to, &from, 0) == 0; }

void* current_stream(int32_t device) {
  void* stream = nullptr;
  if (device != cpu && c.get_current_cuda_stream(device, &stream) != 0) {
    runtime::fail(WW_ERROR_DRIVER, "PyTorch has no stream on device ", device);
  }
  return stream;
}

bool allows_tf32(bool in_convolutions) {
  if (!is_set_to_tf32(in_convolutions) || cpp.forbids_tf32()) return false;
  const char* overruling = std::getenv("NVIDIA_TF32_OVERRIDE");
  return overruling == nullptr || std::string_view(overruling) != "0";
}

bool is_traced() { return cpp.tracing_state != nullptr && cpp.tracing_state() != nullptr; }

bool uses_cudnn() { return cpp.uses_cudnn(cpp.context()); }

}  // namespace warpwright::pytorch
