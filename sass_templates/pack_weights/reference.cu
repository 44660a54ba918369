// Each word by itself, from the source alone. What the sources mean is tested elsewhere, on
// checkpoints that their own libraries wrote.
#include "pack_weights/shared/words.cuh"

using namespace weight_only;

__device__ int make_codes(const Problem&, Index word) { return scrambled(word); }
__device__ int make_zeros(const Problem&, Index word) { return scrambled(~word); }
__device__ int make_g_idx(const Problem& p, Index element) {
  const Index stride = p.k % 7919 == 0 ? 1 : 7919;
  return (element * stride + element / p.k) % p.k / p.group;
}

__device__ int column_of(const Problem& p, int expert, int term) {
  if (!p.has_g_idx) return term;
  int column = -1;
  for (int left = term % p.group + 1; left > 0;)
    left -= p.g_idx(expert, ++column) == term / p.group;
  return column;
}

__device__ __noinline__ Scaling scaling_of(const Problem& p, const Layout& layout, Slot slot,
                                           int term) {
  const int row = layout.row_of(slot), group = min(term, layout.k - 1) / layout.group;
  if (row >= layout.rows) return {};
  if (p.source != Source::plain) return given_scaling(layout, p, slot.expert, row, group);
  Range range;
  for (int i = group * layout.group; i < min((group + 1) * layout.group, layout.k); ++i) {
    range.add(p.w(slot.expert, row, i));
  }
  return scaling_for(layout, p.asymmetric, range);
}

__device__ uint32_t record_word(const Problem& p, const Layout& layout, TileWord at) {
  const int first_byte = 4 * at.word;
  const int term = at.first_term + first_byte / record_bytes(layout.format) * layout.span();
  uint32_t word = 0;
  for (int i = 0; i < 4; ++i) {
    const int byte = first_byte % record_bytes(layout.format) + i;
    const bool is_wide = layout.format != mxfp4 && byte < 2 * strip_rows;
    const int entry = is_wide ? byte / 2 : byte % strip_rows;
    const auto [scale, zero] =
        scaling_of(p, layout, {at.expert, at.strip, entry / 2 + entry % 2 * 8}, term);
    word |= ((is_wide                  ? scale >> byte % 2 * 8
              : layout.format == mxfp4 ? scale
                                       : zero) &
             0xff)
            << 8 * i;
  }
  return word;
}

__device__ uint32_t word_at(const Problem& p, Index index) {
  const Layout layout = {static_cast<int>(p.weights),
                         p.type == Type::bf16,
                         static_cast<int>(p.gate),
                         p.has_g_idx && p.source != Source::plain && p.source != Source::mx_blocks,
                         static_cast<int>(p.experts),
                         static_cast<int>(p.weight_rows),
                         static_cast<int>(p.k),
                         static_cast<int>(min(p.group, p.k))};
  if (index < header_bytes / 4) return header_word(layout, index);
  if (const Index term = index - layout.order_start(0); term >= 0) {
    return column_of(p, term / p.k, term % p.k);
  }
  const TileWord at(layout, index);
  if (!at.is_code) return record_word(p, layout, at);
  return code_word(
      layout, p, at, [&](Slot slot, int term) { return scaling_of(p, layout, slot, term); },
      [&](int expert, int term) {
        return layout.is_reordered ? column_of(p, expert, term) : term;
      });
}

__device__ Expected packed(const Problem& p, Index index) {
  return {static_cast<double>(static_cast<int>(word_at(p, index))), 0};
}
