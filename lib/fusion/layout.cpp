#include "lib/fusion/layout.hpp"

#include <bit>
#include <numeric>

namespace warpwright::fusion {
namespace {

// Shorter rows would leave threads idle, so the sweep goes on into the next dimensions.
constexpr std::int64_t shortest_row = 128;
constexpr std::int64_t shortest_tile_edge = 16;

// The view whose memory order is followed: the largest, and of those an output.
std::size_t leading_view(const Signature& signature, const Binding& binding) {
  const auto importance = [&](std::size_t index) {
    std::int64_t elements = signature.views[index].has_memory() ? 1 : 0;
    for (std::size_t axis = 0; axis < binding.shape.size(); ++axis) {
      if (binding.views[index].strides[axis] != 0) elements *= binding.shape[axis];
    }
    return std::pair(elements, signature.views[index].is_output);
  };
  std::size_t leader = 0;
  for (std::size_t index = 1; index < binding.views.size(); ++index) {
    if (importance(index) > importance(leader)) leader = index;
  }
  return leader;
}

void append(std::vector<Dimension>& group, Dimension next) {
  const auto continues = [&](std::int64_t stride, std::int64_t next_stride) {
    std::int64_t end = 0;
    return !__builtin_mul_overflow(stride, group.back().extent, &end) && end == next_stride;
  };
  if (!group.empty() && std::ranges::equal(group.back().strides, next.strides, continues)) {
    group.back().extent *= next.extent;
  } else {
    group.push_back(std::move(next));
  }
}

// Looks for inputs that are contiguous along another dimension than the first, and makes that
// dimension the second.
Mask find_tiled(const Signature& signature, const Binding& binding,
                std::vector<Dimension>& dimensions) {
  if (dimensions.empty() || dimensions[0].extent < shortest_tile_edge) return 0;
  for (auto across = dimensions.begin() + 1; across != dimensions.end(); ++across) {
    Mask tiled = 0;
    for (std::size_t index = 0; index < binding.views.size(); ++index) {
      const Signature::View& view = signature.views[index];
      const int bytes = binding.views[index].bytes;
      if (view.kind == Signature::View::Kind::plain && !view.is_output &&
          across->strides[index] == bytes && std::abs(dimensions[0].strides[index]) > bytes &&
          std::popcount(tiled) < max_tiled_views) {
        tiled |= bit(index);
      }
    }
    if (tiled != 0 && across->extent >= shortest_tile_edge) {
      std::rotate(dimensions.begin() + 1, across, across + 1);
      return tiled;
    }
  }
  return 0;
}

// Without reductions, the groups are ours to choose.
void divide(const Signature& signature, const Binding& binding, bool may_tile, Layout& layout) {
  std::vector<Dimension>& all = layout.outer;
  layout.tiled = may_tile ? find_tiled(signature, binding, all) : 0;
  std::size_t inner_rank = all.size();
  if (layout.tiled != 0) {
    layout.schedule = Schedule::tiles;
    inner_rank = 2;
  } else if (!all.empty() && all[0].extent >= shortest_row) {
    inner_rank = 1;
  }
  layout.inner.assign(all.begin(), all.begin() + inner_rank);
  all.erase(all.begin(), all.begin() + inner_rank);
}

}  // namespace

std::int64_t count_elements(const std::vector<Dimension>& group) {
  std::int64_t count = 1;
  for (const Dimension& dimension : group) count *= dimension.extent;
  return count;
}

Layout lay_out(const Signature& signature, const Binding& binding, bool may_tile) {
  const Shape& leading = binding.views[leading_view(signature, binding)].strides;
  std::vector<std::size_t> axes(binding.shape.size());
  std::iota(axes.begin(), axes.end(), 0);
  std::erase_if(axes, [&](std::size_t axis) { return binding.shape[axis] == 1; });
  std::ranges::sort(axes, {}, [&](std::size_t axis) {
    return std::pair(leading[axis] == 0 ? INT64_MAX : std::abs(leading[axis]), axis);
  });

  Layout layout;
  const auto is_reduced = [&](std::size_t axis) { return (binding.reduced_axes & bit(axis)) != 0; };
  for (const std::size_t axis : axes) {
    Dimension dimension{binding.shape[axis]};
    for (const BoundView& view : binding.views) dimension.strides.push_back(view.strides[axis]);
    append(is_reduced(axis) ? layout.inner : layout.outer, std::move(dimension));
  }
  if (signature.reductions.empty()) {
    divide(signature, binding, may_tile, layout);
  } else if (!axes.empty() && !is_reduced(axes[0])) {
    layout.schedule = Schedule::columns;
  }
  for (auto* group : {&layout.inner, &layout.outer}) {
    if (group->empty()) group->push_back({1, std::vector<std::int64_t>(binding.views.size())});
  }
  return layout;
}

}  // namespace warpwright::fusion
