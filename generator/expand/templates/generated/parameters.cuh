// The generator starts each CUDA C++ kernel with this, and ends it with assertions that use it.
#include <type_traits>
#include <utility>

namespace warpwright_launch {

enum Argument {
  ptr_argument = 1,
  u32_argument = 2,
  i32_argument = 4,
  u64_argument = 8,
  i64_argument = 16,
  f32_argument = 32,
  tensor_map_argument = 64,
};

// Planning checks that a 32-bit value fits its argument's type, so the signs must agree.
template <class Parameter>
constexpr int arguments_for() {
  if (std::is_pointer_v<Parameter>) return ptr_argument;
  if (std::is_same_v<Parameter, float>) return f32_argument;
  if (std::is_same_v<Parameter, int>) return i32_argument;
  if (std::is_same_v<Parameter, unsigned>) return u32_argument;
  if (std::is_enum_v<Parameter> && sizeof(Parameter) == 4) return i32_argument | u32_argument;
  if (std::is_integral_v<Parameter> && sizeof(Parameter) == 8) return i64_argument | u64_argument;
  return sizeof(Parameter) == 128 && alignof(Parameter) >= 64 ? tensor_map_argument : 0;
}

template <class Kernel>
struct Parameters;

template <class... Parameter>
struct Parameters<void (*)(Parameter...)> {
  static constexpr int count = sizeof...(Parameter);

  // A missing parameter is reported once, by the count.
  static constexpr bool accepts(int index, Argument argument) {
    constexpr int accepted[] = {arguments_for<Parameter>()..., 0};
    return index >= count || (accepted[index] & argument) != 0;
  }
};

// The rest is for KERNEL_PARAMETERS and KERNEL_ARGUMENTS.

struct alignas(64) TensorMap {
  char bytes[128];
};

struct Pointer {
  template <class T>
  __device__ operator T*() const {
    return static_cast<T*>(const_cast<void*>(address));
  }

  const void* address;
};

template <int>
struct Anything {
  template <class T>
  __device__ operator T() const;
};

template <class Struct, int... index>
constexpr bool has_members(std::integer_sequence<int, index...>) {
  return requires { Struct{Anything<index>{}...}; };
}

// A designated initialiser checks names, order and narrowing, but would leave a missing member 0.
template <int count, class Make>
struct Members {
  template <class Struct>
  __device__ __forceinline__ operator Struct() const {
    static_assert(!has_members<Struct>(std::make_integer_sequence<int, count + 1>()),
                  "the step passes no argument for a member of this struct");
    return make(static_cast<Struct*>(nullptr));
  }

  Make make;
};

template <int count, class Make>
__device__ Members<count, Make> members(Make make) {
  return {make};
}

}  // namespace warpwright_launch
