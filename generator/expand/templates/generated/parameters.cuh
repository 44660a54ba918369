// The generator starts each CUDA C++ kernel with this, and ends it with assertions that use it.
#include <type_traits>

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

}  // namespace warpwright_launch
