// Fills the stages. Each is one warp's work, and the warps take turns: finding a step's addresses
// is a chain of some hundred instructions, which takes a warp longer than the step's products take.
#pragma once

#include "conv/channels_first/jobs.cuh"
#include "conv/shared/predicated.cuh"

namespace channels_first {

// cp.async of a packet, under a predicate. A branch would keep the next copies' addresses waiting.
__device__ inline void copy_if(uint32_t to, const Element* from, uint32_t is_wanted) {
  asm volatile(
      "{ .reg .pred p; setp.ne.u32 p, %2, 0; @p cp.async.cg.shared.global [%0], [%1], 16; }" ::"r"(
          to),
      "l"(from), "r"(is_wanted));
}

struct Sources {
  static constexpr int arrivals = 32 + 1;  // Each lane's copies; and the warp's stores with TMA's.
  static constexpr int batch = 4;          // The packets of a line that a lane copies at a time.

  template <class Tile>
  __device__ __forceinline__ void fill(const StageCursor& cursor, const Tile& tile,
                                       int number) const {
    const auto step = tile.step(number);
    const int first_term = kit::lane_index() * word_terms;
    Place places[word_terms];
    for (int i = 0; i < word_terms; ++i) {
      places[i] = kit::fresh(step.terms.place_of(first_term + i));
    }

    Stage& stage = cursor.wait_until_empty();
    for (int i = 0; i < word_terms; ++i) {
      stage.place_of(first_term + i) = places[i] == nowhere ? nowhere : places[i] + stage.patch();
    }
    if (box_bytes == 0) copy_dense(stage, tile, step.terms);
    __syncwarp();
    if (kit::elect_one()) {
      cursor.full().arrive_expecting(box_bytes);
      const int column = tile.job.group * dense.columns + tile.job.first_column;
      if (box_bytes != 0) {
        kit::load_box(&stage.dense, map, int3{step.first, column, step.matrix}, cursor.full());
      }
    }
    copy_patch(stage.patch(), tile.window.layer, tile.rows, step.terms);
    cursor.full().arrive_after_copies();
  }

  __device__ void copy_patch(uint32_t patch, const Layer& layer, const Taps& taps,
                             const Pixels& pixels) const {
    copy_patch(patch, layer, pixels, taps);
  }

  // A packet that would lie outside the source holds only padding, so any other may take its place.
  __device__ void copy_patch(uint32_t patch, const Layer& layer, const Pixels& pixels,
                             const Taps& taps) const {
    const int across = 1 << log_across, down = 32 >> log_across;
    const int packets = pixels.packets(), lines = taps.lines();
    const int first_line = kit::lane_index() >> log_across;
    const uint32_t line_bytes = layer.line_pitch * sizeof(Element);
#pragma unroll 1
    for (int first = kit::lane_index() & (across - 1); first < packets; first += batch * across) {
      uint32_t offsets[batch];
      for (int i = 0; i < batch; ++i) offsets[i] = pixels.offset_of_packet(first + i * across);
      uint32_t to = patch + first_line * line_bytes + 16 * first;
      uint32_t next = taps.offset_of_line(first_line);
#pragma unroll 1
      for (int line = first_line; line < lines; line += down, to += down * line_bytes) {
        const uint32_t in_line = next;
        next = taps.offset_of_line(line + down);
#pragma unroll
        for (int i = 0; i < batch; ++i) {
          copy_if(to + 16 * i * across, data + __viaddmin_u32(in_line, offsets[i], last_packet),
                  first + i * across < packets);
        }
      }
    }
  }

  // For an operand that TMA cannot address. A lane has one word of each column.
  template <class Tile, class Terms>
  __device__ void copy_dense(Stage& stage, const Tile& tile, const Terms& terms) const {
    const int term = kit::fresh_thread_index() % 32 * word_terms, left = terms.count() - term;
    const uint32_t corner = dense.offset_of_column(tile.job.group, tile.job.first_column);
    const uint32_t low = corner + dense.offset_of(tile.window, terms[term]);
    const auto element = [&](uint32_t offset, int column) {
      return dense.data + (offset + min(column, tile.job.columns - 1) * dense.column_stride);
    };
    const auto word = [&](int first, int i) { return stage.dense.at(i, term) + first * depth; };
    if (word_terms == 1 || has_words != 0) {
#pragma unroll 1
      for (int first = 0; first < tile.job.columns; first += 8) {
#pragma unroll
        for (int i = 0; i < 8; ++i) {
          kit::copy_or_zero<4>(kit::shared_address(word(first, i)), element(low, first + i),
                               left > 0);
        }
      }
      return;
    }
    const uint32_t high = corner + dense.offset_of(tile.window, terms[term + 1]);
#pragma unroll 1
    for (int first = 0; first < tile.job.columns; first += 16) {
      kit::Packet<Element, 2> words[16];
#pragma unroll
      for (int i = 0; i < 16; ++i) {
        words[i] = {conv::load_if<1>(element(low, first + i), left > 0)[0],
                    conv::load_if<1>(element(high, first + i), left > 1)[0]};
      }
#pragma unroll
      for (int i = 0; i < 16; ++i) kit::store(word(first, i), words[i]);
    }
  }

  uint32_t type;
  const Element* data;
  uint32_t last_packet;  // Its offset.
  uint32_t log_across;   // Of the lanes that copy one line of a patch.

  Dense dense;
  const kit::TensorMap* map;  // Terms, columns, and phases or images.
  uint32_t box_bytes;         // 0 if the lanes must copy the dense operand.
  uint32_t has_words;         // Whether they may do that by cp.async.
};

}  // namespace channels_first
