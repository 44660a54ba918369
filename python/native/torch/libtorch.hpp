// All that we assume of PyTorch's binaries. The build has none of its headers, so functions are
// found by name once it is imported. Its stable C functions serve where they can, but they neither
// pass a Scalar nor reach the kernel that ours replaces.
#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace warpwright::pytorch {

// Anything whose references PyTorch counts. An at::Tensor is a pointer to one.
struct Object;

Object* retain(Object* object);
void release(Object* object);

// _report.py repeats these.
enum class Kind : std::uint8_t { none, tensor, integer, real, boolean, list, text, other };

// The start of a c10::Scalar, which is how C++ passes a number such as add's alpha.
struct Number {
  enum class Form : int { integer = 1 } form;
  alignas(16) std::int64_t integer;
};

// A c10::IValue.
struct Value {
  union {
    std::int64_t integer;
    double real;
    bool boolean;
    Object* object;
  };
  std::uint32_t tag;

  static Value of(std::int64_t integer);
  static Value of(bool boolean);
  static Value of(Object* tensor);         // Retains it. Null stands for an undefined tensor.
  static Value borrowing(Object* tensor);  // Not to be dropped.
  static Value of(const Number& number);   // It is none unless it is an integer.

  Kind kind() const;  // An undefined tensor is none.
  std::span<const Value> items() const;
  std::string_view text() const;
};

// An operator's arguments are its last values, and the kernel puts the results in their place.
using Stack = std::vector<Value>;

void drop(Stack& stack, std::size_t count);

// C++ returns a class with a destructor in memory. These have PyTorch's sizes, and such a one.
template <typename Contents>
struct InMemory {
  Contents contents;
  ~InMemory() {}
};

// An at::ITensorListRef, which is how C++ passes a list of tensors.
struct TensorList {
  Object* const* data;
  std::size_t size;
  enum class Form : int { array } form;  // The others give the first two members other meanings.
};

// Lets an array of tensors be read as a Value. It takes no references, and is not for PyTorch.
class BorrowedList {
 public:
  explicit BorrowedList(const TensorList& tensors);
  Value value();

 private:
  [[maybe_unused]] std::uint64_t object_[2] = {};  // Where a list has its table and its counts.
  Stack items_;
};

// A c10::OperatorHandle.
struct Operator {
  const void* entry;
  const void* place;
};

// The start of a c10::KernelFunction.
struct Kernel {
  using Function = void (*)(Object* functor, const Operator&, std::uint64_t keys, Stack*);
  Object* functor = nullptr;
  Function function = nullptr;
  // It takes the functor, the keys and the arguments in C++'s types. Without it they are boxed.
  void* unboxed = nullptr;
};

// Throws StatusError if PyTorch lacks a function. `release` is 211 for 2.11.
void open_libtorch(int release, bool with_cuda);
int libtorch_release();

// Releases number the kinds of value differently. This kernel learns them from a call whose
// arguments are a tensor, 1, 1.0, True, [1] and "1".
void learn_kinds(Object* functor, const Operator&, std::uint64_t keys, Stack* stack);
bool knows_kinds();

// `name` is as in "aten::mm.out", and `key` as in "CUDA". The operator must exist.
Operator find_operator(const std::string& name);
// What the operator runs at that key, kept alive for good. It has no function if there is none.
Kernel kernel_at(const Operator& op, const std::string& key);
// The operator runs `ours` at that key for as long as the result lives.
using Registration = std::unique_ptr<void, std::int32_t (*)(void*)>;
Registration register_kernel(const std::string& name, const std::string& key, const Kernel& ours);

struct Layout {
  std::span<const std::int64_t> shape, strides;
};

// Quicker than facts_of(). It is empty for a tensor without strides.
Layout layout_of(Object* tensor);
// These two are quicker still. The second gives a c10::ScalarType.
std::int64_t elements_in(Object* tensor);
std::int32_t dtype_in(Object* tensor);
// Whether the tensor's values are not those in its memory: it is negated, or stands for zeros.
// PyTorch resolves that before it calls a kernel, except those of copies and views.
bool is_lazy(Object* tensor);

struct TensorFacts {
  void* data = nullptr;
  std::span<const std::int64_t> shape, strides;
  std::int32_t dtype = -1;  // A c10::ScalarType.
  std::int32_t device = -1;
  bool has_names = false;
};

inline constexpr std::int32_t cpu = -1, foreign_device = -2;  // In place of a GPU's ordinal.

TensorFacts facts_of(Object* tensor);
void* data_of(Object* tensor);

// The caller owns these results. The first is null if memory has run out.
Object* empty_strided(std::span<const std::int64_t> shape, std::span<const std::int64_t> strides,
                      std::int32_t dtype, std::int32_t device);
Object* sum_over(Object* tensor, std::span<const std::int64_t> axes);
bool copy_into(Object* to, Object* from);

void* current_stream(std::int32_t device);

// PyTorch's settings, and NVIDIA_TF32_OVERRIDE, which overrules them in cuBLAS and cuDNN.
bool allows_tf32(bool in_convolutions);
bool uses_cudnn();

// Whether torch.jit.trace is recording the operators that this thread calls.
bool is_traced();

}  // namespace warpwright::pytorch
