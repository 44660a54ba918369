#include "lib/tensor/memory_rules.hpp"

#include "lib/status.hpp"

namespace warpwright::tensor {
namespace {

using runtime::fail;

// The bytes that a view touches: `start`, plus any of each dimension's steps, plus an element.
struct Footprint {
  struct Dimension {
    std::int64_t stride, extent;
    std::int64_t reach() const { return stride * (extent - 1); }
  };

  explicit Footprint(const BoundView& view)
      : start(static_cast<std::int64_t>(view.address)), bytes(view.bytes) {
    const auto add = [&](std::int64_t stride, std::int64_t extent) {
      is_empty |= extent == 0;
      if (extent <= 1) return;
      dimensions.push_back({std::abs(stride), extent});
      if (stride < 0) start -= dimensions.back().reach();
    };
    for (std::size_t axis = 0; axis < view.shape.size(); ++axis) {
      add(view.strides[axis], view.shape[axis]);
    }
    add(view.table_stride, view.table_extent);
    std::ranges::sort(dimensions, {}, &Dimension::stride);
  }

  // Its length, without the dimensions that step by a multiple of `period`.
  std::int64_t length(std::int64_t period = 0) const {
    std::int64_t total = bytes;
    for (const Dimension& dimension : dimensions) {
      if (period == 0 || dimension.stride % period != 0) total += dimension.reach();
    }
    return total;
  }

  bool may_repeat() const {
    std::int64_t covered = bytes;
    for (const Dimension& dimension : dimensions) {
      if (dimension.stride < covered) return true;
      covered += dimension.reach();
    }
    return false;
  }

  std::int64_t start;
  int bytes;
  bool is_empty = false;
  std::vector<Dimension> dimensions;
};

bool are_disjoint(const Footprint& a, const Footprint& b) {
  if (a.is_empty || b.is_empty) return true;
  if (a.start + a.length() <= b.start || b.start + b.length() <= a.start) return true;
  // Views that interleave, such as two column ranges of a matrix, keep to their part of a period.
  return std::ranges::any_of(a.dimensions, [&](const Footprint::Dimension& dimension) {
    const std::int64_t period = dimension.stride;
    const std::int64_t distance = ((b.start - a.start) % period + period) % period;
    return a.length(period) <= distance && distance + b.length(period) <= period;
  });
}

// Whether each element of the input is read only by the thread that then writes it.
bool is_in_place(const Signature& signature, const Binding& binding, std::size_t output,
                 std::size_t input) {
  const BoundView& to = binding.views[output];
  const BoundView& from = binding.views[input];
  const auto is_table = [&](std::size_t view) {
    return signature.views[view].kind == Signature::View::Kind::table;
  };
  if (signature.views[input].is_output || is_table(output) || is_table(input) ||
      to.address != from.address || to.bytes != from.bytes || to.strides != from.strides) {
    return false;
  }
  // One thread writes a reduced output, while its team may still be sweeping.
  return (binding.once & bit(output)) == 0 ||
         std::ranges::none_of(signature.outputs, [&](const Signature::Output& other) {
           return (other.uses.views & bit(input)) != 0 && (binding.once & bit(other.view)) == 0;
         });
}

}  // namespace

void check_memory(const Signature& signature, const Binding& binding) {
  const std::vector<Footprint> footprints(binding.views.begin(), binding.views.end());
  for (std::size_t index = 0; index < footprints.size(); ++index) {
    const BoundView& view = binding.views[index];
    if (view.bytes == 0 || footprints[index].is_empty) continue;
    if (view.address == 0) fail(WW_ERROR_INVALID_ARGUMENT, "the data of '", view.name, "' is null");
    if (view.address % view.bytes != 0) {
      fail(WW_ERROR_INVALID_ARGUMENT, "the data of '", view.name, "' is not aligned to the ",
           view.bytes, " bytes of an element");
    }
  }
  for (const Signature::Output& output : signature.outputs) {
    const Footprint& written = footprints[output.view];
    const std::string_view name = binding.views[output.view].name;
    if (!written.is_empty && written.may_repeat()) {
      fail(WW_ERROR_INVALID_ARGUMENT, "the strides of the output '", name,
           "' may give two of its elements the same address");
    }
    for (std::size_t other = 0; other < footprints.size(); ++other) {
      if (other == static_cast<std::size_t>(output.view) || binding.views[other].bytes == 0 ||
          are_disjoint(written, footprints[other]) ||
          is_in_place(signature, binding, output.view, other)) {
        continue;
      }
      fail(WW_ERROR_INVALID_ARGUMENT, "the output '", name, "' may overlap '",
           binding.views[other].name, "', and not element for element; write to other memory");
    }
  }
}

}  // namespace warpwright::tensor
