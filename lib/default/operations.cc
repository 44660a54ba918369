// The C API: prebuilt operations on tensors. Each arranges its views for a kernel of
// operations.toml. Apart from the core, so that only programs that want these link their kernels.
#include <bit>

#include "lib/api/boundary.hpp"
#include "lib/fusion/binding.hpp"
#include "warpwright_operations.h"

using namespace warpwright::runtime;
using namespace warpwright::fusion;

namespace {

using Axes = std::vector<std::int64_t>;  // Extents, strides or axes, outermost first.

std::string shape_text(const Axes& shape) { return to_text(Shape(shape.rbegin(), shape.rend())); }

// A checked copy of a caller's tensor, whose axes and type can be changed.
class View {
 public:
  View(const ww_tensor* given, const char* name) : tensor_(required(given, name)), name_(name) {
    const BoundView bound = read_tensor(tensor_, name);
    bytes_ = bound.bytes;
    shape_.assign(bound.shape.rbegin(), bound.shape.rend());
    for (int axis = rank() - 1; axis >= 0; --axis) strides_.push_back(bound.strides[axis] / bytes_);
  }

  int rank() const { return tensor_.rank; }
  int bytes() const { return bytes_; }
  std::int32_t type() const { return tensor_.type; }
  std::string_view type_name() const { return find_type(type())->name; }
  const Axes& shape() const { return shape_; }

  int resolve(std::int64_t axis) const {
    return rank() - 1 - static_cast<int>(resolve_axis(axis, rank()));
  }

  void require_shape(const Axes& wanted) const {
    if (shape_ == wanted) return;
    fail(WW_ERROR_INVALID_ARGUMENT, "'", name_, "' has the shape ", shape_text(shape_),
         ", but it must have the shape ", shape_text(wanted));
  }

  void permute(const Axes& order) {
    for (Axes* values : {&shape_, &strides_}) {
      const Axes old = *values;
      std::ranges::transform(order, values->begin(), [&](std::int64_t axis) { return old[axis]; });
    }
  }

  void bring_to_front(int first, int count) {
    for (Axes* values : {&shape_, &strides_}) {
      std::rotate(values->begin(), values->begin() + first, values->begin() + first + count);
    }
  }

  const ww_tensor* get() {
    tensor_.shape = shape_.data();
    tensor_.strides = strides_.data();
    return &tensor_;
  }

  const ww_tensor* as_bits() {
    constexpr ww_type by_size[] = {WW_TYPE_U8, WW_TYPE_U16, WW_TYPE_U32, WW_TYPE_U64};
    tensor_.type = by_size[std::countr_zero(static_cast<unsigned>(bytes_))];
    return get();
  }

 private:
  ww_tensor tensor_;
  const char* name_;
  int bytes_;
  Axes shape_, strides_;
};

// The generated functions have reported their own failures.
template <typename Body>
ww_status forward(Body body) {
  ww_status status = WW_SUCCESS;
  const ww_status own = guarded([&] { status = body(); });
  return own != WW_SUCCESS ? own : status;
}

View read_indices(const ww_tensor* given) {
  View indices(given, "indices");
  if (indices.type() != WW_TYPE_I32 && indices.type() != WW_TYPE_I64) {
    fail(WW_ERROR_INVALID_ARGUMENT, "the indices are ", indices.type_name(),
         ", but they must be i32 or i64");
  }
  return indices;
}

ww_status copy(ww_handle* handle, View from, View to, ww_stream stream) {
  const bool converts = from.type() != to.type();
  return warpwright_operations_copy(handle, converts ? from.get() : from.as_bits(),
                                    converts ? to.get() : to.as_bits(), nullptr, stream);
}

// `rows` has the axes of `indices` where `table` has `axis`.
void align_with_table(View& table, const View& indices, std::int32_t given_axis, View& rows) {
  if (table.type() != rows.type()) {
    fail(WW_ERROR_INVALID_ARGUMENT, "'from' and 'to' must have one type, but have ",
         table.type_name(), " and ", rows.type_name());
  }
  const int axis = table.resolve(given_axis);
  Axes shape = table.shape();
  shape.insert(shape.erase(shape.begin() + axis), indices.shape().begin(), indices.shape().end());
  rows.require_shape(shape);
  table.bring_to_front(axis, 1);
  rows.bring_to_front(axis, indices.rank());
}

std::int64_t bits_of_one(std::int32_t type) {
  switch (type) {
    case WW_TYPE_F16:
      return 0x3c00;
    case WW_TYPE_BF16:
      return 0x3f80;
    case WW_TYPE_F32:
      return std::bit_cast<std::int32_t>(1.0F);
    case WW_TYPE_F64:
      return std::bit_cast<std::int64_t>(1.0);
    default:
      return 1;
  }
}

}  // namespace

ww_status ww_fill(ww_handle* handle, const ww_tensor* to, const void* element, ww_stream stream) {
  return forward([&] {
    View target(to, "to");
    std::int64_t bits = 0;
    std::memcpy(&bits, &required(static_cast<const char*>(element), "element"), target.bytes());
    return warpwright_operations_fill(handle, bits, target.as_bits(), nullptr, stream);
  });
}

ww_status ww_copy(ww_handle* handle, const ww_tensor* from, const ww_tensor* to, ww_stream stream) {
  return forward([&] { return copy(handle, {from, "from"}, {to, "to"}, stream); });
}

ww_status ww_transpose(ww_handle* handle, const ww_tensor* from, const int32_t* axes,
                       const ww_tensor* to, ww_stream stream) {
  return forward([&] {
    View source(from, "from");
    const View target(to, "to");
    Axes order;
    for (int axis = 0; axis < source.rank(); ++axis) {
      order.push_back(source.resolve(axes != nullptr ? axes[axis] : -1 - axis));
      if (std::ranges::count(order, order.back()) > 1) {
        fail(WW_ERROR_INVALID_ARGUMENT, "axes names axis ", order.back(), " twice");
      }
    }
    source.permute(order);
    target.require_shape(source.shape());
    return copy(handle, source, target, stream);
  });
}

ww_status ww_gather(ww_handle* handle, const ww_tensor* from, const ww_tensor* indices,
                    int32_t axis, const ww_tensor* to, ww_stream stream) {
  return forward([&] {
    View table(from, "from"), places = read_indices(indices), rows(to, "to");
    align_with_table(table, places, axis, rows);
    return warpwright_operations_gather(handle, table.as_bits(), places.get(), rows.as_bits(),
                                        nullptr, stream);
  });
}

ww_status ww_scatter(ww_handle* handle, const ww_tensor* from, const ww_tensor* indices,
                     int32_t axis, const ww_tensor* to, ww_stream stream) {
  return forward([&] {
    View rows(from, "from"), places = read_indices(indices), table(to, "to");
    align_with_table(table, places, axis, rows);
    return warpwright_operations_scatter(handle, rows.as_bits(), places.get(), table.as_bits(),
                                         nullptr, stream);
  });
}

ww_status ww_one_hot(ww_handle* handle, const ww_tensor* indices, int32_t axis, const ww_tensor* to,
                     ww_stream stream) {
  return forward([&] {
    View places = read_indices(indices), target(to, "to");
    const int class_axis = target.resolve(axis);
    Axes shape = places.shape();
    shape.insert(shape.begin() + std::min(class_axis, places.rank()), target.shape()[class_axis]);
    target.require_shape(shape);
    target.bring_to_front(class_axis, 1);
    const std::int64_t one = bits_of_one(target.type());
    return warpwright_operations_one_hot(handle, places.get(), one, target.as_bits(), nullptr,
                                         stream);
  });
}
