#include "lib/fusion/binding.hpp"

#include <bit>

#include "lib/status.hpp"

namespace warpwright::fusion {
namespace {

using runtime::concat;
using runtime::fail;
using Kind = Signature::View::Kind;

// Far beyond any memory, and small enough for sums of offsets not to overflow.
constexpr std::int64_t largest_count = std::int64_t{1} << 56;

std::int64_t checked_product(std::int64_t a, std::int64_t b, std::string_view name) {
  std::int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product) || product > largest_count ||
      product < -largest_count) {
    fail(WW_ERROR_INVALID_ARGUMENT, "the extents or strides of '", name, "' exceed 2^56");
  }
  return product;
}

std::int64_t extent(const Shape& shape, std::size_t axis) {
  return axis < shape.size() ? shape[axis] : 1;
}

void broadcast(Shape& shape, const Shape& other) {
  shape.resize(std::max(shape.size(), other.size()), 1);
  for (std::size_t axis = 0; axis < other.size(); ++axis) {
    if (other[axis] != 1) shape[axis] = other[axis];
  }
}

void insert_axes(BoundView& view, std::size_t position, std::size_t count) {
  if (view.shape.size() + count > WW_MAX_RANK) {
    fail(WW_ERROR_UNSUPPORTED, "indexing with '", view.name, "' gives more than ", WW_MAX_RANK,
         " axes");
  }
  view.shape.insert(view.shape.begin() + position, count, 1);
  view.strides.insert(view.strides.begin() + position, count, 0);
  for (std::size_t axis = position; axis < position + count; ++axis) view.inserted |= bit(axis);
}

// Infers shapes as NumPy would with keepdims, and then checks that one kernel can do the work.
class Binder {
 public:
  Binder(const Signature& signature, std::span<const ww_operand> operands)
      : signature_(signature), operands_(operands), views_(signature.views.size()) {
    for (std::size_t index = 0; index < views_.size(); ++index) {
      const Signature::View& view = signature.views[index];
      if (!view.has_memory() || view.is_output) continue;
      views_[index] = lay_view(view);
      admit(index);
    }
    inputs_shape_ = shape_;
    inputs_axes_ = given_axes_;
    for (const Signature::Reduction& reduction : signature.reductions) infer(reduction);
  }

  // Of an output that the caller has not given.
  Shape result_shape(const Signature::Uses& uses) const {
    Mask views = uses.views;
    for (const Signature::Reduction& reduction : signature_.reductions) {
      if (uses.reductions != 0) views |= reduction.uses.views;
    }
    for (const Signature::View& view : views_of(Kind::coordinate, views)) {
      if (!inputs_size(view)) {
        fail(WW_ERROR_INVALID_ARGUMENT, "no input gives an extent to axis ", view.axis, " of ",
             function_of(view), ", so the output must be given");
      }
    }
    return shape_of(uses);
  }

  Binding finish(Mask rather_once) && {
    for (const Signature::Output& output : signature_.outputs) lay_output(output);
    // An output may have added axes.
    for (std::size_t index = 0; index < reductions_.size(); ++index) {
      check_coordinates(signature_.reductions[index].uses, reductions_[index]);
    }
    Binding binding{.shape = shape_, .reduced_axes = common_axes()};
    for (const Signature::Output& output : signature_.outputs) {
      if (is_written_once(output, binding.reduced_axes, rather_once))
        binding.once |= bit(output.view);
    }
    for (std::size_t index = 0; index < views_.size(); ++index) {
      BoundView& view = views_[index];
      view.shape.resize(shape_.size(), 1);
      view.strides.resize(shape_.size(), 0);
      if (!signature_.views[index].has_memory()) count(signature_.views[index], binding, view);
    }
    binding.views = std::move(views_);
    return binding;
  }

 private:
  struct InferredReduction {
    Shape argument, result;
    Mask axes = 0;
  };

  BoundView tensor(int operand) const {
    return read_tensor(operands_[operand].tensor, signature_.operands[operand].name);
  }
  std::size_t rank_of(int operand) const { return tensor(operand).shape.size(); }

  std::vector<Signature::View> views_of(Kind kind, Mask among) const {
    std::vector<Signature::View> found;
    for (std::size_t index = 0; index < views_.size(); ++index) {
      const Signature::View& view = signature_.views[index];
      if ((among & bit(index)) != 0 && view.kind == kind) found.push_back(view);
    }
    return found;
  }

  // These three take a coordinate.
  static const char* function_of(const Signature::View& view) {
    return view.partner >= 0 ? "onehot" : "index";
  }
  std::size_t axis_of(const Signature::View& view) const {
    return resolve_axis(view.axis, view.partner >= 0 ? rank_of(view.partner) + 1 : shape_.size());
  }
  bool inputs_size(const Signature::View& view) const {
    return !shape_.empty() && (inputs_axes_ & bit(axis_of(view))) != 0;
  }

  // That of the tensors and reductions alone.
  Shape own_shape(const Signature::Uses& uses) const {
    Shape shape;
    for (std::size_t index = 0; index < views_.size(); ++index) {
      if ((uses.views & bit(index)) != 0) broadcast(shape, views_[index].shape);
    }
    for (std::size_t index = 0; index < reductions_.size(); ++index) {
      if ((uses.reductions & bit(index)) != 0) broadcast(shape, reductions_[index].result);
    }
    return shape;
  }

  Shape shape_of(const Signature::Uses& uses) const {
    Shape shape = own_shape(uses);
    if (!views_of(Kind::coordinate, uses.views).empty()) broadcast(shape, inputs_shape_);
    return shape;
  }

  // Random numbers and indices take the shape of what they are reduced with, and only failing that
  // of all the inputs. An index adds its own axis.
  Shape argument_shape(const Signature::Uses& uses) const {
    Shape shape = own_shape(uses);
    const auto coordinates = views_of(Kind::coordinate, uses.views);
    bool reads_a_tensor = uses.reductions != 0;
    for (std::size_t index = 0; index < views_.size(); ++index) {
      reads_a_tensor |= (uses.views & bit(index)) != 0 && signature_.views[index].has_memory();
    }
    if (!reads_a_tensor && !(coordinates.empty() && views_of(Kind::serial, uses.views).empty())) {
      return inputs_shape_;
    }
    for (const Signature::View& view : coordinates) {
      const std::size_t axis = axis_of(view);
      shape.resize(std::max(shape.size(), axis + 1), 1);
      shape[axis] = extent(inputs_shape_, axis);
    }
    return shape;
  }

  void check_coordinates(const Signature::Uses& uses, const InferredReduction& inferred) const {
    for (const Signature::View& view : views_of(Kind::coordinate, uses.views)) {
      if (view.partner < 0 && view.axis >= 0 && inferred.argument.size() != shape_.size()) {
        fail(WW_ERROR_INVALID_ARGUMENT, "index(axis=", view.axis, ") is reduced with a value of ",
             "shape ", to_text(inferred.argument), ", but the whole expression has ",
             to_text(shape_), "; count its axis from the end");
      }
      if ((inferred.axes & bit(axis_of(view))) != 0 && !inputs_size(view)) {
        fail(WW_ERROR_INVALID_ARGUMENT, "axis ", view.axis, " of ", function_of(view),
             " is reduced, but no input gives it an extent");
      }
    }
  }

  BoundView lay_view(const Signature::View& view) const {
    BoundView bound = tensor(view.operand);
    if (view.kind == Kind::table) {
      const std::size_t axis = resolve_axis(view.axis, bound.shape.size());
      bound.table_extent = bound.shape[axis];
      bound.table_stride = bound.strides[axis];
      bound.shape.erase(bound.shape.begin() + axis);
      bound.strides.erase(bound.strides.begin() + axis);
      insert_axes(bound, axis, view.partner >= 0 ? rank_of(view.partner) : 1);
    } else if (view.kind == Kind::indices) {
      insert_axes(bound, 0, resolve_axis(view.axis, rank_of(view.partner)));
    } else if (view.kind == Kind::expanded) {
      insert_axes(bound, resolve_axis(view.axis, bound.shape.size() + 1), 1);
    }
    return bound;
  }

  // Broadcasts the shape so far with that of a view.
  void admit(std::size_t index) {
    const BoundView& view = views_[index];
    shape_.resize(std::max(shape_.size(), view.shape.size()), 1);
    origins_.resize(shape_.size());
    std::int64_t count = 1;
    for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
      if (axis < view.shape.size()) given_axes_ |= bit(axis) & ~view.inserted;
      if (shape_[axis] == 1) {
        shape_[axis] = extent(view.shape, axis);
        origins_[axis] = index;
      } else if (extent(view.shape, axis) != 1 && view.shape[axis] != shape_[axis]) {
        const BoundView& other = views_[origins_[axis]];
        fail(WW_ERROR_INVALID_ARGUMENT, "the shapes ", to_text(other.shape), " of '", other.name,
             "' and ", to_text(view.shape), " of '", view.name, "' do not broadcast");
      }
      count = checked_product(count, std::max<std::int64_t>(shape_[axis], 1), view.name);
    }
  }

  void infer(const Signature::Reduction& reduction) {
    InferredReduction inferred{.argument = argument_shape(reduction.uses)};
    const std::size_t rank = inferred.argument.size();
    for (const int axis : reduction.axes) {
      const Mask mask = bit(resolve_axis(axis, rank));
      if ((inferred.axes & mask) != 0) fail(WW_ERROR_INVALID_ARGUMENT, "axis ", axis, " repeats");
      inferred.axes |= mask;
    }
    inferred.result = inferred.argument;
    for (std::size_t axis = 0; axis < rank; ++axis) {
      if (reduction.axes.empty()) inferred.axes |= bit(axis);
      if ((inferred.axes & bit(axis)) == 0) continue;
      if (inferred.argument[axis] == 0 && reduction.needs_elements) {
        fail(WW_ERROR_INVALID_ARGUMENT, "a value of shape ", to_text(inferred.argument),
             " has no minimum or maximum along an empty axis");
      }
      inferred.result[axis] = 1;
    }
    check_coordinates(reduction.uses, inferred);
    reductions_.push_back(std::move(inferred));
  }

  // An output may leave the reduced axes out.
  void lay_output(const Signature::Output& output) {
    BoundView& view = views_[output.view] = lay_view(signature_.views[output.view]);
    const Shape value = shape_of(output.uses);
    const Mask axes = output.uses.reductions == 0
                          ? 0
                          : reductions_[std::countr_zero(output.uses.reductions)].axes;
    bool is_squeezed = view.shape.size() + std::popcount(axes) == value.size();
    for (std::size_t axis = 0; axis < value.size(); ++axis) {
      if ((axes & bit(axis)) != 0 && value[axis] != 1) is_squeezed = false;
    }
    for (std::size_t axis = 0; is_squeezed && axis < value.size(); ++axis) {
      if ((axes & bit(axis)) != 0) insert_axes(view, axis, 1);
    }
    admit(output.view);
  }

  Mask common_axes() const {
    Mask axes = 0;
    for (const InferredReduction& reduction : reductions_) axes |= reduction.axes;
    for (const InferredReduction& reduction : reductions_) {
      for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
        if ((axes & bit(axis)) == 0 || shape_[axis] == 1) continue;
        if ((reduction.axes & bit(axis)) == 0) {
          fail(WW_ERROR_UNSUPPORTED, "the reductions of one expression must run over the same ",
               "axes; evaluate the others apart");
        }
        if (reduction.argument[axis] != shape_[axis]) {
          fail(WW_ERROR_UNSUPPORTED, "a value of shape ", to_text(reduction.argument),
               " is reduced along an axis that is longer in the whole expression's shape ",
               to_text(shape_), "; evaluate the reduction apart");
        }
      }
    }
    return axes;
  }

  bool is_written_once(const Signature::Output& output, Mask reduced, Mask rather_once) const {
    const BoundView& view = views_[output.view];
    const Signature::View& declared = signature_.views[output.view];
    Shape own = view.shape;
    if (declared.kind == Kind::table) {  // Scattering fills the axes of its indices.
      const std::size_t first = resolve_axis(declared.axis, rank_of(declared.operand));
      std::copy_n(shape_.begin() + first, rank_of(declared.partner), own.begin() + first);
    }
    const Shape value = shape_of(output.uses);
    bool is_whole = true;
    bool is_once = true;
    bool suits_its_value = true;
    for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
      const bool is_reduced = (reduced & bit(axis)) != 0;
      is_whole &= extent(own, axis) == shape_[axis];
      is_once &= is_reduced ? extent(own, axis) == 1 && extent(value, axis) == 1
                            : extent(own, axis) == shape_[axis];
      suits_its_value &= extent(own, axis) == extent(value, axis);
    }
    if (!is_whole && !is_once) {
      if (suits_its_value) {
        fail(WW_ERROR_UNSUPPORTED, "the value of '", view.name, "' has the shape ", to_text(value),
             ", which is neither the whole expression's, ", to_text(shape_),
             ", nor that of a reduction's result; evaluate it apart");
      }
      fail(WW_ERROR_INVALID_ARGUMENT, "the output '", view.name, "' has the shape ",
           to_text(tensor(declared.operand).shape), ", but the expression has the shape ",
           to_text(shape_));
    }
    return !is_whole || (is_once && (rather_once & bit(output.view)) != 0);
  }

  // Gives a view without memory the strides that make its offset what it stands for.
  void count(const Signature::View& declared, const Binding& binding, BoundView& view) const {
    Mask axes = declared.kind == Kind::position ? binding.reduced_axes : ~Mask{0};
    if (declared.kind == Kind::coordinate) axes = bit(axis_of(declared));
    std::int64_t stride = 1;
    for (std::size_t axis = 0; axis < shape_.size(); ++axis) {
      if ((axes & bit(axis)) == 0) continue;
      view.strides[axis] = stride;
      stride *= shape_[axis];
    }
  }

  const Signature& signature_;
  std::span<const ww_operand> operands_;
  std::vector<BoundView> views_;
  Shape shape_, inputs_shape_;
  Mask given_axes_ = 0, inputs_axes_ = 0;  // Those that some tensor has, and some input.
  std::vector<std::size_t> origins_;       // The view that gave each extent, for errors.
  std::vector<InferredReduction> reductions_;
};

}  // namespace

std::string to_text(const Shape& shape) {
  std::string text;
  for (const std::int64_t extent : shape) text = concat(extent, text.empty() ? "" : ", ", text);
  return concat("(", text, ")");
}

BoundView read_tensor(const ww_tensor& tensor, std::string_view name) {
  if (tensor.rank < 0 || tensor.rank > WW_MAX_RANK) {
    fail(WW_ERROR_INVALID_ARGUMENT, "the rank of '", name, "' is ", tensor.rank,
         ", but it must be from 0 to ", WW_MAX_RANK);
  }
  if (tensor.rank > 0 && tensor.shape == nullptr) {
    fail(WW_ERROR_INVALID_ARGUMENT, "the shape of '", name, "' is null");
  }
  BoundView view{name, reinterpret_cast<std::uint64_t>(tensor.data), tensor.type,
                 type_of(tensor, name).bytes};
  view.shape.reserve(tensor.rank);
  view.strides.reserve(tensor.rank);
  std::int64_t dense = 1;
  for (int axis = tensor.rank - 1; axis >= 0; --axis) {
    const std::int64_t extent = tensor.shape[axis];
    if (extent < 0) {
      fail(WW_ERROR_INVALID_ARGUMENT, "axis ", axis, " of '", name, "' has the extent ", extent);
    }
    const std::int64_t stride = tensor.strides != nullptr ? tensor.strides[axis] : dense;
    view.shape.push_back(extent);
    view.strides.push_back(extent > 1 ? checked_product(stride, view.bytes, name) : 0);
    checked_product(view.strides.back(), extent, name);
    dense = checked_product(dense, std::max<std::int64_t>(extent, 1), name);
  }
  return view;
}

std::size_t resolve_axis(std::int64_t axis, std::size_t rank) {
  const auto count = static_cast<std::int64_t>(rank);
  if (axis < -count || axis >= count) {
    fail(WW_ERROR_INVALID_ARGUMENT, "axis ", axis, " is out of range for a rank of ", rank);
  }
  return axis < 0 ? -1 - axis : count - 1 - axis;
}

bool Binding::writes_nothing() const {
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    if (shape[axis] == 0 && (once == 0 || (reduced_axes & bit(axis)) == 0)) return true;
  }
  return false;
}

Binding bind(const Signature& signature, std::span<const ww_operand> operands, Mask rather_once) {
  return Binder(signature, operands).finish(rather_once);
}

Shape infer_shape(const Signature& signature, std::span<const ww_operand> operands,
                  const Signature::Output& output) {
  return Binder(signature, operands).result_shape(output.uses);
}

}  // namespace warpwright::fusion
