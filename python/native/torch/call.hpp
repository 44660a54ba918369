// What the function that serves one of PyTorch's operators works with.
//
//   void mm(Call& call) {
//     const Tensor a = call.tensor(0), b = call.tensor(1);
//     require_valid(a.rank() == 2 && b.rank() == 2);
//     const Tensor d = call.empty({a.shape[0], b.shape[1]}, a.type);
//     call.run("gemm", {{"m", a.shape[0]}, ...}, {{"a", a.widened(3)}, ...});
//     call.give(d);
//   }
//   const Served served[] = {{"aten::mm", mm}};
//
// Throwing Left, as require() does, hands the untouched arguments to PyTorch's own kernel. Both
// that and the plans are remembered by the call's signature, so what the function does must follow
// from the arguments' types, shapes, strides, alignments and numbers, and from settings().
#pragma once

#include "python/native/torch/step.hpp"

namespace warpwright::pytorch {

// What we take on. _serving.py repeats these.
enum class Mode : std::uint8_t {
  nothing,
  own_operators,  // Those of torch.ops.warpwright, as in the next mode.
  faster,         // Not what is known to be slower, by kind or from a race.
  supported,      // Also the kinds that are slower.
  forced,         // Also what lost a race.
};

struct Settings {
  Mode mode = Mode::nothing;
  bool uses_cudnn = true;
  // These two are set only if the first tensor is f32.
  bool tf32_in_products = false, tf32_in_convolutions = false;
  std::int32_t max_error_growth = 1;
};

class Call {
 public:
  // `steps` are those of an earlier call with this signature, or else they are added.
  Call(std::span<const Value> arguments, Stack& results, std::int32_t device,
       const Settings& settings, std::vector<Step>& steps);
  Call(const Call&) = delete;
  Call& operator=(const Call&) = delete;
  ~Call();

  // The arguments, by their place in the schema, or from its end if that is negative. A list of
  // one passes for its item. A tensor has elements, one of our types, and the call's device.
  Tensor tensor(std::ptrdiff_t place) const;
  Tensor optional_tensor(std::ptrdiff_t place) const;
  std::vector<Tensor> tensors(std::ptrdiff_t place) const;  // These may lack elements.
  bool is_none(std::ptrdiff_t place) const { return at(place).kind() == Kind::none; }
  bool flag(std::ptrdiff_t place) const;
  std::int64_t integer(std::ptrdiff_t place) const;
  double real(std::ptrdiff_t place) const;  // Also of a Scalar. It is finite in f32.
  std::string_view text(std::ptrdiff_t place) const;
  Axes integers(std::ptrdiff_t place) const;                     // Also of a list of bools.
  Axes integers(std::ptrdiff_t place, std::size_t count) const;  // One stands for all.

  const Settings& settings() const { return settings_; }
  bool is_emulated() const { return device_ == cpu; }

  // New tensors from PyTorch's allocator. The call owns them.
  Tensor empty(const Axes& shape, ww_type type, const Axes& strides);
  Tensor empty(const Axes& shape, ww_type type);
  Tensor empty_like(const Tensor& tensor);
  // The tensor itself if it has those strides or is None, and else a copy.
  Tensor arranged(const Tensor& tensor, const Axes& strides);
  Tensor contiguous(const Tensor& tensor);
  // These two are PyTorch's operators.
  void copy(const Tensor& to, const Tensor& from) const;
  Tensor sum(const Tensor& tensor, const Axes& axes);

  // Marks what is run from here on as a kind of problem on which PyTorch's kernel is faster:
  // always, if the name of the chosen family begins with `family`, or unless it is `family`. A race
  // overrules this.
  void slower(const char* kind) { slower_kind_ = kind; }
  void slower_with(std::string_view family) { slower_family_ = family; }
  void slower_unless(std::string_view family) { only_fast_family_ = family; }

  // Launches one of the runtime's operations: see Step. A later one may still leave the call, so
  // only the last may change an argument.
  void run(const char* operation, Fields fields, Tensors tensors, Scalars scalars = {});

  // Ends the call with tensors and integers. None becomes an undefined tensor.
  template <typename... Results>
  void give(const Results&... results) {
    results_ = {value_of(results)...};
  }

 private:
  const Value& at(std::ptrdiff_t place) const;
  const Value& item(std::ptrdiff_t place, Kind kind) const;
  Tensor read(Object* object) const;
  Object* own(Object* object);
  void judge(const Step& step) const;
  static Value value_of(const Tensor& tensor);
  static Value value_of(std::int64_t integer) { return Value::of(integer); }

  std::span<const Value> arguments_;
  Stack& results_;
  std::int32_t device_;
  const Settings& settings_;
  std::vector<Step>& steps_;
  std::size_t next_step_ = 0;
  const char* slower_kind_ = nullptr;
  std::string_view slower_family_;
  std::array<Object*, 24> owned_;
  std::size_t owned_count_ = 0;
  std::string_view only_fast_family_;
};

// Defining one, at namespace scope, serves that operator, if this PyTorch has a kernel for it.
struct Served {
  // For an operator most of whose calls are not for us, and must not pay for being looked at.
  using Sieve = bool (*)(std::span<const Value> arguments);

  Served(const char* name, void (*serve)(Call&), Sieve sieve = nullptr) noexcept;

  const char* name;  // With its namespace and overload: "aten::mm.out".
  void (*serve)(Call&);
  Sieve sieve;  // What fails it goes straight to PyTorch's kernel, and is not reported.
  const Served* previous;
  static inline const Served* last = nullptr;
};

}  // namespace warpwright::pytorch
