// The sums that give a bias's gradient, as a batch norm's dbias.
#include <bit>

#include "python/native/torch/norm.hpp"

namespace warpwright::pytorch {
namespace {

// It is a sum over the leading axes for a linear layer, and over all but axis 1 for a convolution.
void sum(Call& call) {
  constexpr const char* other_kind = "it is not like a bias's gradient";
  const Tensor x = call.tensor(0);
  require(!call.is_none(1) && (call.is_none(3) || type_of(call.integer(3)) == x.type), other_kind);
  unsigned summed = 0;
  for (const std::int64_t axis : call.integers(1)) {
    require_valid((summed >> axis_of(x, axis) & 1U) == 0);
    summed |= 1U << axis_of(x, axis);
  }
  const unsigned kept = ((1U << x.rank()) - 1) & ~summed;
  const int first = std::countr_zero(kept), end = std::bit_width(kept);
  require(first > 0 && std::popcount(kept) == end - first, other_kind);

  Norm p = Norm::over(call, WW_NORM_BATCH, x, first, end);
  p.channels_last = !x.is_contiguous();
  require(!p.channels_last || (kept == 2 && x.has_strides(image_strides(x.shape, true))),
          other_kind);
  const std::int64_t run = p.channels_last || p.pixels == 1 ? p.c : p.pixels;
  const bool is_aligned = run % 8 == 0 && reinterpret_cast<std::uintptr_t>(x.data) % 16 == 0;
  if (x.size() < 1 << 21 || p.n * p.pixels < 512 || run < 64 || !is_aligned) {
    call.slower("a small or unaligned sum");
  }

  Axes shape;
  for (int axis = 0; axis < std::ssize(x.shape); ++axis) {
    const bool is_kept = axis >= first && axis < end;
    if (is_kept || call.flag(2)) shape.push_back(is_kept ? x.shape[axis] : 1);
  }
  const Tensor sums = call.empty(shape, x.type);
  p.run(true, {{"dy", p.whole(x)}, {"dbias", p.flat(sums)}}, {}, false);
  call.give(sums);
}

const Served served[] = {{"aten::sum.dim_IntList", sum}};

}  // namespace
}  // namespace warpwright::pytorch
