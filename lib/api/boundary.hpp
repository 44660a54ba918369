// Where C meets C++: exceptions become statuses, and size-tagged structs become whole ones.
#pragma once

#include <algorithm>
#include <cstring>

#include "lib/status.hpp"

namespace warpwright::runtime {

// Keeps the message of the exception in flight for ww_last_error(), and gives its status.
ww_status report_exception() noexcept;

// A call in progress. The child of a fork during one inherits locks that nobody will release, so
// there every call throws StatusError.
struct ActiveCall {
  ActiveCall();
  ActiveCall(const ActiveCall&) = delete;
  ActiveCall& operator=(const ActiveCall&) = delete;
  ~ActiveCall();
};

template <typename Body>
ww_status guarded(Body body) noexcept {
  try {
    const ActiveCall active;
    body();
    return WW_SUCCESS;
  } catch (...) {
    return report_exception();
  }
}

template <typename Value>
Value& required(Value* pointer, const char* name) {
  if (pointer == nullptr) fail(WW_ERROR_INVALID_ARGUMENT, name, " is null");
  return *pointer;
}

// The size of each struct in the first release, below which a size tag is a mistake.
template <typename Struct>
inline constexpr std::size_t first_size = 0;
template <>
inline constexpr std::size_t first_size<ww_options> = 56;
template <>
inline constexpr std::size_t first_size<ww_device_info> = 160;
template <>
inline constexpr std::size_t first_size<ww_gemm_desc> = 208;
template <>
inline constexpr std::size_t first_size<ww_gemm_args> = 144;
template <>
inline constexpr std::size_t first_size<ww_conv_desc> = 224;
template <>
inline constexpr std::size_t first_size<ww_conv_args> = 104;
template <>
inline constexpr std::size_t first_size<ww_plan_options> = 40;

template <typename Struct>
void check_size(const Struct& given, const char* name) {
  static_assert(first_size<Struct> > 0 && first_size<Struct> <= sizeof(Struct));
  constexpr std::size_t implausible = 4096;
  if (given.size < first_size<Struct> || given.size > implausible) {
    fail(WW_ERROR_INVALID_ARGUMENT, name, "->size is ", given.size,
         ", but it must be the size of the struct, ", sizeof(Struct));
  }
}

// An older caller's missing fields are zero. A newer caller's extra fields must be.
template <typename Struct>
Struct read_struct(const Struct* pointer, const char* name) {
  const Struct& given = required(pointer, name);
  if (given.size == sizeof(Struct)) return given;
  check_size(given, name);
  const auto* bytes = reinterpret_cast<const unsigned char*>(pointer);
  const std::size_t known = std::min(given.size, sizeof(Struct));
  if (std::any_of(bytes + known, bytes + given.size,
                  [](unsigned char byte) { return byte != 0; })) {
    fail(WW_ERROR_UNSUPPORTED, name, " sets a field that Warpwright ", ww_version(),
         " does not have; link the release that the program was compiled with");
  }
  Struct whole{};
  std::memcpy(&whole, pointer, known);
  return whole;
}

template <typename Struct>
void write_struct(Struct* pointer, const char* name, Struct value) {
  check_size(required(pointer, name), name);
  value.size = pointer->size;
  std::memset(pointer, 0, value.size);
  std::memcpy(pointer, &value, std::min(value.size, sizeof value));
}

}  // namespace warpwright::runtime
