#include "lib/fusion/choice.hpp"

#include <bit>

#include "lib/status.hpp"

namespace warpwright::fusion {
namespace {

using Kind = Signature::View::Kind;

constexpr int least_rank = 4;  // Room to spare, so that another rank seldom compiles again.

bool is_tiled(const Work& work, std::size_t view) { return (work.layout.tiled & bit(view)) != 0; }
bool is_once(const Work& work, std::size_t view) { return (work.binding.once & bit(view)) != 0; }

const Dimension& lanes_of(const Work& work, std::size_t view) {
  return is_tiled(work, view) ? work.layout.inner[1] : work.layout.lanes();
}

bool is_contiguous(const Work& work, std::size_t view) {
  return lanes_of(work, view).strides[view] == std::max(work.binding.views[view].bytes, 1);
}

// How packets line up. With an anchor, each row's packets start where that view is aligned.
struct Packing {
  int width;
  std::optional<std::size_t> anchor;
};

bool is_vector(const Work& work, std::size_t view, Packing packing) {
  if (!is_contiguous(work, view)) return false;
  const auto& views = work.binding.views;
  std::int64_t offsets = views[view].table_stride / std::max(views[view].bytes, 1);
  const auto include = [&](const auto& offset_of) {
    const auto in_elements = [&](std::size_t index) {
      return static_cast<std::int64_t>(offset_of(index)) / std::max(views[index].bytes, 1);
    };
    offsets |= in_elements(view) - (packing.anchor ? in_elements(*packing.anchor) : 0);
  };
  include([&](std::size_t index) { return views[index].address; });
  for (const auto* group : {&work.layout.inner, &work.layout.outer}) {
    for (const Dimension& dimension : *group) {
      if (&dimension == &lanes_of(work, view)) continue;
      include([&](std::size_t index) { return dimension.strides[index]; });
    }
  }
  return offsets % packing.width == 0;
}

Mask vector_views(const Work& work, Packing packing) {
  Mask mask = 0;
  for (std::size_t view = 0; view < work.signature.views.size(); ++view) {
    if (is_vector(work, view, packing)) mask |= bit(view);
  }
  return mask;
}

bool is_flat_row(const Work& work) {
  return work.layout.schedule == Schedule::rows && work.layout.inner.size() == 1;
}

// In a short row, too much would be left outside the packets.
bool may_anchor(const Work& work, int width) {
  return is_flat_row(work) && work.layout.lanes().extent >= 16 * width;
}

// Where no anchor is allowed, the kernel's must be aligned, and so starts no row late.
Packing packing_of(const Work& work, const LoopForm& form) {
  return {form.width,
          may_anchor(work, form.width) ? anchor_of(work.signature, form) : std::nullopt};
}

bool is_ragged(const Work& work, int width) { return work.layout.lanes().extent % width != 0; }

// Only a sweep of one dimension can end inside a packet.
bool divides(const Work& work, int width) {
  const Layout& layout = work.layout;
  if (is_flat_row(work)) return true;
  return !is_ragged(work, width) && (layout.tiled == 0 || layout.inner[1].extent % width == 0);
}

bool allows(const Work& work, std::size_t view, Access access, Packing packing) {
  if ((access == Access::once) != is_once(work, view)) return false;
  if ((access == Access::tiled) != is_tiled(work, view)) return false;
  switch (access) {
    case Access::vector:
    case Access::staged:
    case Access::tiled:
      return is_vector(work, view, packing);
    case Access::uniform:
      return work.layout.lanes().strides[view] == 0;
    default:
      return true;
  }
}

bool is_broadcast(const Work& work, std::size_t view) {
  const auto repeats = [&](const Dimension& dimension) {
    return dimension.extent > 1 && dimension.strides[view] == 0;
  };
  return std::ranges::any_of(work.layout.inner, repeats) ||
         std::ranges::any_of(work.layout.outer, repeats);
}

// The views that must move in vectors: whole outputs, and contiguous inputs that no cache holds.
Mask streams(const Work& work) {
  Mask mask = 0;
  for (std::size_t view = 0; view < work.signature.views.size(); ++view) {
    const Signature::View& declared = work.signature.views[view];
    const bool is_large = declared.kind == Kind::table || !is_broadcast(work, view);
    const bool is_stream = declared.has_memory() && is_contiguous(work, view) && is_large;
    if (declared.is_output ? !is_once(work, view) : is_stream || is_tiled(work, view))
      mask |= bit(view);
  }
  return mask;
}

Packing widest_packing(const Work& work, Mask wanted, int bytes) {
  for (int width = widest_packet(work.signature, bytes); wanted != 0 && width > 1; width /= 2) {
    if (!divides(work, width)) continue;
    const auto suits = [&](Packing packing) {
      return (wanted & ~vector_views(work, packing)) == 0;
    };
    if (suits({width})) return {width};
    const Packing anchored{width, std::countr_zero(wanted)};
    if (may_anchor(work, width) && suits(anchored)) return anchored;
  }
  return {1};
}

Access best_access(const Work& work, std::size_t view, Packing packing) {
  for (const Access access : {Access::once, Access::tiled, Access::uniform, Access::vector}) {
    if (allows(work, view, access, packing)) return access;
  }
  return Access::each;
}

LoopForm with_staging(const Work& work, Mask wanted, LoopForm form) {
  for (std::size_t view = 0; view < form.access.size(); ++view) {
    if (work.signature.views[view].kind == Kind::plain && (wanted & bit(view)) != 0 &&
        is_reread(work.signature, view, work.binding.once)) {
      form.access[view] = Access::staged;
    }
  }
  return form;
}

// Fewer rows take too little time to be worth a kernel for each length.
bool has_short_rows(const Work& work, int bytes) {
  constexpr int longest = 16;
  const std::int64_t length = work.layout.inner[0].extent;
  return !work.signature.reductions.empty() && is_flat_row(work) && length > 1 &&
         length <= longest && length * bytes < sector_bytes &&
         count_elements(work.layout.outer) > work.device.sm_count * block_threads;
}

bool is_interleaved(const Work& work, std::size_t view, const LoopForm& form) {
  const BoundView& bound = work.binding.views[view];
  const auto& outer = work.layout.outer;
  auto offsets = static_cast<std::int64_t>(bound.address);
  for (const Dimension& dimension : std::span(outer).subspan(1)) offsets |= dimension.strides[view];
  return work.signature.views[view].kind == Kind::plain &&
         work.layout.inner[0].strides[view] == bound.bytes &&
         outer[0].strides[view] == std::int64_t{form.unroll} * bound.bytes &&
         offsets % interleaved_bytes(form, bound.bytes) == 0;
}

// Empty unless all the views `wanted` can be interleaved.
std::optional<LoopForm> short_rows_form(Work work, Mask wanted, int bytes, int rank) {
  work.layout.schedule = Schedule::short_rows;
  const auto length = static_cast<int>(work.layout.inner[0].extent);
  const int width = rows_to_hold(work.signature, length, bytes);
  if (wanted == 0 || width == 0) return std::nullopt;
  LoopForm form{.schedule = Schedule::short_rows,
                .width = width,
                .unroll = length,
                .rank = rank,
                .ragged = is_ragged(work, width)};
  if (form.ragged && work.layout.outer.size() > 1) return std::nullopt;
  for (std::size_t view = 0; view < work.binding.views.size(); ++view) {
    const bool interleaves = is_interleaved(work, view, form);
    if (!interleaves && (wanted & bit(view)) != 0) return std::nullopt;
    form.access.push_back(interleaves ? Access::interleaved : best_access(work, view, {width}));
  }
  return form;
}

}  // namespace

Mask vector_views(const Work& work, const LoopForm& form) {
  return vector_views(work, packing_of(work, form));
}

bool can_run(const Work& work, const LoopForm& form) {
  const Layout& layout = work.layout;
  if (form.schedule != layout.schedule || form.rank < layout.rank() || !divides(work, form.width) ||
      (is_ragged(work, form.width) && !form.ragged) ||
      (layout.inner.size() > 1 && layout.tiled == 0 && !form.nested)) {
    return false;
  }
  for (std::size_t view = 0; view < form.access.size(); ++view) {
    if (!allows(work, view, form.access[view], packing_of(work, form))) return false;
  }
  return measure(work, form).has_value();
}

LoopForm best_form(Work& work) {
  const Layout& layout = work.layout;
  const int max_rank = WordLayout(work.signature).max_rank();
  if (layout.rank() > max_rank) {
    runtime::fail(WW_ERROR_UNSUPPORTED, "the strides of these ", work.signature.views.size(),
                  " tensors leave ", layout.rank() - layout.fillers(),
                  " dimensions that cannot be merged, but a ", "kernel takes at most ",
                  max_rank - layout.fillers(), " for so many; copy some to dense tensors");
  }
  const Mask wanted = streams(work);
  int bytes = 1;
  for (std::size_t view = 0; view < work.binding.views.size(); ++view) {
    if ((wanted & bit(view)) != 0) bytes = std::max(bytes, work.binding.views[view].bytes);
  }
  const int rank = std::clamp(least_rank, layout.rank(), max_rank);
  if (has_short_rows(work, bytes)) {
    if (const auto form = short_rows_form(work, wanted, bytes, rank)) {
      work.layout.schedule = form->schedule;
      return *form;
    }
  }
  const Packing packing = widest_packing(work, wanted, bytes);
  const int width = packing.width;
  LoopForm form{.schedule = layout.schedule,
                .width = width,
                .rank = rank,
                .nested = layout.inner.size() > 1 && layout.tiled == 0,
                .ragged = is_ragged(work, width) || packing.anchor.has_value()};
  for (std::size_t view = 0; view < work.binding.views.size(); ++view) {
    form.access.push_back(best_access(work, view, packing));
  }
  const std::int64_t packets =
      count_elements(layout.inner) / (layout.schedule == Schedule::rows ? width : 1);
  const auto unrolled = [&](LoopForm rolled) {
    rolled.unroll = deepest_unroll(work.signature, rolled, bytes);
    // A short sweep that many teams repeat would mostly compute packets that are thrown away.
    while (rolled.unroll >= 2 * std::max<std::int64_t>(packets, 1) &&
           count_elements(layout.outer) > work.device.sm_count * block_threads) {
      rolled.unroll /= 2;
    }
    return rolled;
  };
  if (LoopForm staged = unrolled(with_staging(work, wanted, form)); measure(work, staged)) {
    return staged;
  }
  form.online = layout.schedule == Schedule::rows && work.signature.online.passes > 0;
  return unrolled(form);
}

}  // namespace warpwright::fusion
