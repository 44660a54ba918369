// Where each weight lies in a packed buffer. Any change to this needs a new `version`.
//
//   header    128 bytes
//   steps     [expert][step of 128 terms]{[strip of 16 rows][codes], [strip][records]}
//   order     [expert][k], if reordered: the column of x that each term multiplies
//
// All blocks of a product walk k together, so with steps outermost they sweep memory in order.
// There are a multiple of 8 strips, so that codes start on 128 bytes, where cp.async is fastest.
//
// A tile is a strip in one step. It has a record of scales for each 32, 64 or 128 terms. Its codes
// are the first operand of mma.sync and wgmma: lane l has rows l / 4 and l / 4 + 8, which are its
// two halves, and 32 pairs of neighbouring terms. Pair p is of half p % 2, and starts at the term
// p / 2 * 8 + l % 4 * 2. A lane's words lie four together, [word / 4][lane][word % 4]. A word has
// several pairs, whose two codes are 16 bits apart, so that one mask takes a whole pair.
//
// A record has eight pairs of 16-bit scales, and then eight pairs of 8-bit zero points, each for
// the two halves. That of MXFP4 has only eight pairs of 8-bit exponents.
#pragma once

#include <cstdint>

namespace weight_only {

enum Format : int { int4, int8, mxfp4 };
enum Gate : int { no_gate, concatenated, interleaved };

inline constexpr int magic = 0x57505757;  // "WWPW"
inline constexpr int version = 1;
inline constexpr int header_bytes = 128, strip_rows = 16, step_terms = 128;

__host__ __device__ constexpr int code_bits(int format) { return format == int8 ? 8 : 4; }
__host__ __device__ constexpr int code_bytes(int format) {
  return strip_rows * step_terms * code_bits(format) / 8;
}
__host__ __device__ constexpr int record_bytes(int format) {
  return strip_rows * (format == mxfp4 ? 1 : 3);
}

// Some bits of the buffer.
struct Place {
  int64_t word;
  int shift;
};

// A row of the weights among the strips: `index` is from 0 to 15.
struct Slot {
  int expert, strip, index;
};

struct Layout {
  __device__ int strips() const { return (rows + 127) / 128 * 8; }
  __device__ int steps() const { return (k + step_terms - 1) / step_terms; }
  // The terms of one record. A larger group repeats its scales.
  __device__ int span() const {
    return group % step_terms == 0 || group == k ? step_terms : group % 64 == 0 ? 64 : 32;
  }
  __device__ int code_words() const { return code_bytes(format) / 4; }  // Of a tile.
  __device__ int record_words() const { return step_terms / span() * record_bytes(format) / 4; }
  __device__ int64_t step_words() const {
    return int64_t{strips()} * (code_words() + record_words());
  }
  __device__ int64_t step_start(int expert, int step) const {
    return header_bytes / 4 + (int64_t{expert} * steps() + step) * step_words();
  }
  __device__ int64_t order_start(int expert) const {
    return step_start(experts, 0) + int64_t{expert} * k;
  }

  // With a gate, a strip makes 8 columns of y: its first half is their gates.
  __device__ Slot slot_of(int expert, int row) const {
    if (gate == no_gate) return {expert, row / strip_rows, row % strip_rows};
    const int column = gate == interleaved ? row / 2 : row % (rows / 2);
    const int half = gate == interleaved ? row % 2 : row / (rows / 2);
    return {expert, column / 8, column % 8 + 8 * half};
  }

  // It is `rows` or more for padding.
  __device__ int row_of(Slot slot) const {
    if (gate == no_gate) return slot.strip * strip_rows + slot.index;
    const int column = slot.strip * 8 + slot.index % 8, half = slot.index / 8;
    return gate == interleaved || column >= rows / 2 ? 2 * column + half
                                                     : column + half * (rows / 2);
  }

  __device__ Place code(Slot slot, int term) const {
    const int bits = code_bits(format), word_pairs = 16 / bits;
    const int lane = slot.index % 8 * 4 + term % 8 / 2;
    const int pair = term % step_terms / 8 * 2 + slot.index / 8, word = pair / word_pairs;
    return {step_start(slot.expert, term / step_terms) + int64_t{slot.strip} * code_words() +
                word / 4 * 128 + lane * 4 + word % 4,
            term % 2 * 16 + pair % word_pairs * bits};
  }

  __device__ Place scale(Slot slot, int term) const {
    return in_record(slot, term, paired(slot) * (format == mxfp4 ? 1 : 2));
  }
  __device__ Place zero(Slot slot, int term) const {
    return in_record(slot, term, 2 * strip_rows + paired(slot));
  }

  int format, is_bf16, gate, is_reordered;
  int experts, rows, k, group;  // The group is at most k.

 private:
  __device__ static int paired(Slot slot) { return slot.index % 8 * 2 + slot.index / 8; }

  __device__ Place in_record(Slot slot, int term, int byte) const {
    byte += term % step_terms / span() * record_bytes(format);
    const int64_t records =
        step_start(slot.expert, term / step_terms) + int64_t{strips()} * code_words();
    return {records + int64_t{slot.strip} * record_words() + byte / 4, byte % 4 * 8};
  }
};

// What a word of the steps is: `word` counts among a tile's codes, or among its records.
struct TileWord {
  __device__ TileWord(const Layout& layout, int64_t index) {
    index -= header_bytes / 4;
    const int64_t step = index / layout.step_words(),
                  codes = int64_t{layout.strips()} * layout.code_words();
    expert = step / layout.steps();
    first_term = step % layout.steps() * step_terms;
    index -= step * layout.step_words();
    is_code = index < codes;
    if (!is_code) index -= codes;
    const int tile_words = is_code ? layout.code_words() : layout.record_words();
    strip = index / tile_words;
    word = index % tile_words;
  }

  int expert, first_term, strip, word;
  bool is_code;
};

// A header is `magic`, `version`, a word for the packer's complaint, a 0, the Layout, and zeros.
// The complaint is 0, or else 1 + a group to which g_idx gives too many or too few columns.
inline constexpr int complaint_word = 2;

__device__ inline uint32_t header_word(const Layout& layout, int index) {
  const int words[] = {magic,          version,        0,           0,
                       layout.format,  layout.is_bf16, layout.gate, layout.is_reordered,
                       layout.experts, layout.rows,    layout.k,    layout.group};
  uint32_t word = 0;
#pragma unroll
  for (int i = 0; i < sizeof words / 4; ++i) word = i == index ? words[i] : word;
  return word;
}

// A product checks that its buffer was packed for it. All lanes call these together, and they
// are two so that other work can hide the load.
struct Header {
  __device__ uint32_t read() const { return words[threadIdx.x % 32]; }
  __device__ bool matches(uint32_t found) const {
    return __all_sync(~0U, found == header_word(expected, threadIdx.x % 32));
  }

  const uint32_t* words;
  Layout expected;
};

}  // namespace weight_only
