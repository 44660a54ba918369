#include "python/native/view.hpp"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "lib/types.hpp"
#include "python/native/module.hpp"

namespace warpwright::python {
namespace {

using namespace nb::literals;
using Code = nb::dlpack::dtype_code;

// What NumPy and DLPack call a type of lib/types.hpp.
struct ElementType {
  ww_type type;
  const char* name;
  Code code;

  nb::dlpack::dtype dlpack() const {
    return {static_cast<std::uint8_t>(code), static_cast<std::uint8_t>(runtime::element_bits(type)),
            1};
  }
};

constexpr ElementType element_types[] = {
    {WW_TYPE_F16, "float16", Code::Float},
    {WW_TYPE_BF16, "bfloat16", Code::Bfloat},
    {WW_TYPE_F32, "float32", Code::Float},
    {WW_TYPE_F64, "float64", Code::Float},
    {WW_TYPE_E4M3, "float8_e4m3fn", Code::Float8_E4M3FN},
    {WW_TYPE_E5M2, "float8_e5m2", Code::Float8_E5M2},
    {WW_TYPE_BOOL, "bool", Code::Bool},
    {WW_TYPE_I8, "int8", Code::Int},
    {WW_TYPE_I16, "int16", Code::Int},
    {WW_TYPE_I32, "int32", Code::Int},
    {WW_TYPE_I64, "int64", Code::Int},
    {WW_TYPE_U8, "uint8", Code::UInt},
    {WW_TYPE_U16, "uint16", Code::UInt},
    {WW_TYPE_U32, "uint32", Code::UInt},
    {WW_TYPE_U64, "uint64", Code::UInt},
};

const ElementType& describe(ww_type type) {
  return *std::ranges::find(element_types, type, &ElementType::type);
}

[[noreturn]] void reject_type(std::string_view dtype, std::string_view name) {
  std::string known;
  for (const ElementType& each : element_types)
    known += concat(known.empty() ? "" : ", ", each.name);
  wrong_type(name, " has the type ", dtype, ", but Warpwright has only ", known);
}

ww_type type_of(nb::dlpack::dtype dtype, std::string_view name) {
  const auto* found = std::ranges::find(element_types, dtype, &ElementType::dlpack);
  if (found != std::end(element_types)) return found->type;
  reject_type(dtype.code == static_cast<std::uint8_t>(Code::Complex)
                  ? concat("complex", dtype.bits)
                  : concat("that DLPack numbers ", dtype.code, " (", dtype.bits, " bits)"),
              name);
}

int device_of(nb::dlpack::device device, std::string_view name) {
  switch (device.device_type) {
    case nb::device::cpu::value:
    case nb::device::cuda_host::value:
      return host;
    case nb::device::cuda::value:
    case nb::device::cuda_managed::value:
      return device.device_id;
    default:
      wrong_value(name, " is on a device of DLPack's type ", device.device_type,
                  ", but it must be on a CUDA device");
  }
}

Extents dense_strides(const Extents& shape) {
  Extents strides(shape.size(), 1);
  for (std::size_t axis = shape.size(); axis > 1; --axis) {
    strides[axis - 2] = strides[axis - 1] * std::max<std::int64_t>(shape[axis - 1], 1);
  }
  return strides;
}

void construct(View* place, Address address, std::string_view dtype, const Extents& shape,
               const std::optional<Extents>& strides, int device, nb::object owner, bool read_only,
               std::optional<Address> stream, std::string_view name) {
  if (std::ranges::any_of(shape, [](std::int64_t extent) { return extent < 0; })) {
    wrong_value(name, " has the shape ", to_text(shape), ", but no extent can be negative");
  }
  if (strides && strides->size() != shape.size()) {
    wrong_value(name, " has the shape ", to_text(shape), ", but the strides ", to_text(*strides));
  }
  const ww_type type = type_named(dtype, name);
  const Extents steps = strides ? *strides : dense_strides(shape);
  new (place) View{address, type, shape, steps, device, read_only, stream, std::move(owner)};
}

// nanobind reads no flag of DLPack 1.0 but the one for read-only arrays.
bool holds_a_copy(nb::handle capsule) {
  struct Header {
    std::uint32_t major_version, minor_version;
    void* context;
    void* deleter;
    std::uint64_t flags;
  };
  constexpr std::uint64_t is_copied = 2;
  constexpr const char* label = "dltensor_versioned";
  if (PyCapsule_IsValid(capsule.ptr(), label) == 0) return false;
  return (static_cast<Header*>(PyCapsule_GetPointer(capsule.ptr(), label))->flags & is_copied) != 0;
}

View from_capsule(nb::handle capsule, std::optional<Address> stream, std::string_view name) {
  const bool is_copy = holds_a_copy(capsule);
  // A capsule is used up by the first import that succeeds, and this one fails if it is read-only.
  nb::ndarray<> writable;
  const bool is_writable = nb::try_cast(capsule, writable, false);
  using Readable = nb::ndarray<nb::ro>;
  const Readable array = is_writable ? Readable(writable) : nb::cast<Readable>(capsule, false);
  View view = view_of({const_cast<void*>(array.data()),
                       {array.device_type(), array.device_id()},
                       static_cast<std::int32_t>(array.ndim()),
                       array.dtype(),
                       const_cast<std::int64_t*>(array.shape_ptr()),
                       const_cast<std::int64_t*>(array.stride_ptr())},
                      name);
  view.read_only = !is_writable;
  view.stream = stream;
  view.is_copy = is_copy;
  view.owner = nb::capsule(new Readable(array),
                           [](void* held) noexcept { delete static_cast<Readable*>(held); });
  return view;
}

nb::object to_dlpack(const View& view) {
  const std::vector<std::size_t> shape(view.shape.begin(), view.shape.end());
  return nb::cast(nb::ndarray<nb::array_api>(view.data(), shape.size(), shape.data(), view.owner,
                                             view.strides.data(), describe(view.type).dlpack(),
                                             nb::device::cuda::value, view.device),
                  nb::rv_policy::reference);
}

}  // namespace

std::int64_t View::size() const {
  std::int64_t count = 1;
  for (const std::int64_t extent : shape) count *= extent;
  return count;
}

std::pair<std::int64_t, std::int64_t> View::span() const {
  if (size() == 0) return {0, 0};
  std::int64_t first = 0;
  std::int64_t last = 0;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    (strides[axis] < 0 ? first : last) += (shape[axis] - 1) * strides[axis];
  }
  return {first * element_bytes(type), (last + 1) * element_bytes(type)};
}

View view_of(const nb::dlpack::dltensor& tensor, std::string_view name) {
  View view{.address = reinterpret_cast<Address>(tensor.data) + tensor.byte_offset,
            .type = type_of(tensor.dtype, name),
            .shape = {tensor.shape, tensor.shape + tensor.ndim},
            .device = device_of(tensor.device, name)};
  view.strides = tensor.strides != nullptr ? Extents(tensor.strides, tensor.strides + tensor.ndim)
                                           : dense_strides(view.shape);
  return view;
}

ww_type type_named(std::string_view dtype, std::string_view name) {
  const auto* found = std::ranges::find(element_types, dtype, &ElementType::name);
  if (found == std::end(element_types)) reject_type(dtype, name);
  return found->type;
}

const char* dtype_name(ww_type type) { return describe(type).name; }

std::int64_t element_bytes(ww_type type) { return runtime::element_bytes(type); }

std::string to_text(const Extents& extents) { return nb::repr(to_tuple(extents)).c_str(); }

std::string to_text(int device) {
  return device == host ? "in host memory" : concat("on device ", device);
}

nb::tuple to_tuple(const Extents& extents) { return nb::tuple(nb::cast(extents)); }

void bind_views(nb::module_& module) {
  nb::dict types;
  for (const ElementType& each : element_types) {
    types[each.name] = runtime::type_names[each.type];
  }
  module.attr("SHORT_NAMES") = types;
  nb::class_<View>(module, "View")
      .def("__init__", construct, "address"_a, "dtype"_a, "shape"_a, "strides"_a.none(), "device"_a,
           "owner"_a.none(), "read_only"_a = false, "stream"_a.none() = 0, "name"_a = "the array")
      .def_static("_from_capsule", from_capsule, "capsule"_a, "stream"_a.none(), "name"_a)
      .def("_to_dlpack", to_dlpack)
      .def_ro("address", &View::address)
      .def_ro("device", &View::device)
      .def_ro("_owner", &View::owner)
      .def_prop_ro("_span", &View::span)
      .def_prop_ro("dtype", [](const View& view) { return dtype_name(view.type); })
      .def_prop_ro("itemsize", [](const View& view) { return element_bytes(view.type); })
      .def_prop_ro("shape", [](const View& view) { return to_tuple(view.shape); })
      .def_prop_ro("strides", [](const View& view) { return to_tuple(view.strides); })
      .def_prop_ro("size", &View::size);
}

}  // namespace warpwright::python
