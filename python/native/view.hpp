// An array's place, type and layout, whichever library owns it.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <warpwright/warpwright.h>

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "lib/status.hpp"

namespace warpwright::python {

namespace nb = nanobind;
using runtime::concat;

using Extents = std::vector<std::int64_t>;
using Address = std::uintptr_t;  // Of memory, or a stream's or an event's handle.

inline constexpr int host = -1;  // In place of a device's ordinal.

struct View {
  Address address = 0;
  ww_type type = WW_TYPE_DEFAULT;
  Extents shape;
  Extents strides;  // In elements.
  int device = host;
  bool read_only = false;
  std::optional<Address> stream;  // Where its library queues work, if that is known.
  nb::object owner;
  bool is_copy = false;  // Its library could not lend the array itself.

  void* data() const { return reinterpret_cast<void*>(address); }
  std::int64_t size() const;
  // The offsets, in bytes from `address`, of the lowest byte and of the one past the highest.
  std::pair<std::int64_t, std::int64_t> span() const;
};

// `name` is the argument's, for errors. Each throws TypeError for a type that we lack.
View view_of(const nb::dlpack::dltensor& tensor, std::string_view name);
ww_type type_named(std::string_view dtype, std::string_view name);

const char* dtype_name(ww_type type);  // As NumPy has it.
std::int64_t element_bytes(ww_type type);
std::string to_text(const Extents& extents);  // As a Python tuple.
std::string to_text(int device);
nb::tuple to_tuple(const Extents& extents);

template <typename... Parts>
[[noreturn]] void wrong_type(const Parts&... parts) {
  throw nb::type_error(concat(parts...).c_str());
}

template <typename... Parts>
[[noreturn]] void wrong_value(const Parts&... parts) {
  throw nb::value_error(concat(parts...).c_str());
}

}  // namespace warpwright::python
