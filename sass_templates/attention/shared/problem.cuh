// An attention problem, as every kernel sees it. shared/problem.py gives each struct as nested
// arguments. Whatever is read from the device is clamped here, so it cannot lead out of bounds.
#pragma once

#include <cstdint>

#include "common/elements.cuh"

namespace attention {

__device__ inline int clamp(int value, int least, int most) { return min(max(value, least), most); }

// From `begin` to below `end`, which is never less than `begin`.
struct Range {
  __device__ int size() const { return end - begin; }
  __device__ bool contains(int index) const { return begin <= index && index < end; }

  int begin, end;
};

// [batch, heads, rows, head_dim], or a log-sum-exp, whose rows have one element.
template <class T>
struct View {
  __device__ T* at(int batch, int head, int row) const {
    return data + batch * batch_stride + head * head_stride + row * row_stride;
  }

  T* data;  // Null if the tensor is absent.
  int64_t batch_stride, head_stride, row_stride;
};

struct Scale {
  // 2^127 is USUAL_SCALE in operation.py.
  __device__ float value() const { return given == 0x1p127f ? rsqrtf(head_dim) : given; }

  float given;
  int head_dim;
};

// The pairs of one sequence that a causal mask and a window leave: lowest <= key - query <=
// highest. The ranges given may be a tile's, which passes the end of the sequence.
struct Band {
  __device__ bool shows(int query, int key) const { return keys_of(query).contains(key); }
  __device__ Range keys_of(int query) const { return keys_of_any({query, query + 1}); }
  __device__ Range queries_of(int key) const { return queries_of_any({key, key + 1}); }

  // The tiles that a block must visit lie in these.
  __device__ Range keys_of_any(Range queries) const {
    return within(queries.begin + lowest, min(queries.end, q_len) + highest, kv_len);
  }
  __device__ Range queries_of_any(Range keys) const {
    return within(keys.begin - highest, min(keys.end, kv_len) - lowest, q_len);
  }

  // The tiles that lie wholly in these need no masking.
  __device__ Range keys_of_all(Range queries) const {
    return within(min(queries.end, q_len) - 1 + lowest, queries.begin + highest + 1, kv_len);
  }
  __device__ Range queries_of_all(Range keys) const {
    return within(min(keys.end, kv_len) - 1 - highest, keys.begin - lowest + 1, q_len);
  }

  __device__ static Range within(int begin, int end, int length) {
    const int first = clamp(begin, 0, length);
    return {first, clamp(end, first, length)};
  }

  int q_len, kv_len, lowest, highest;
};

// Where the sequences lie among the rows of a tensor. Packed rows before the first offset and after
// the last count as the sequences -1 and `batch`, which see nothing, so that they get their zeros.
struct Packing {
  struct Tile {
    int sequence;
    int first;  // Counted from the sequence's first row. Of a spare tile, it is past the last.
  };

  __device__ int entry_of(int sequence) const { return offsets ? 0 : sequence; }

  __device__ Range rows_of(int sequence) const {
    if (!offsets) return {0, rows};
    const int begin = sequence < 0 ? 0 : clamp(offsets[sequence], 0, rows);
    return {begin, sequence == batch ? rows : clamp(offsets[sequence + 1], begin, rows)};
  }

  // One of problem.py's query_tiles(size) or key_tiles(size). A spare tile for each packed sequence
  // lets bisection find a tile, with no sum over the sequences and no bound on their lengths.
  __device__ Tile tile(int index, int size) const {
    if (!offsets) {
      const int tiles = (rows + size - 1) / size;
      return {index / tiles, index % tiles * size};
    }
    const auto first_tile = [&](int sequence) {
      return rows_of(sequence).begin / size + sequence + 1;
    };
    int low = -1;
    for (int high = batch; low < high;) {
      const int middle = high - (high - low) / 2;
      if (first_tile(middle) <= index) {
        low = middle;
      } else {
        high = middle - 1;
      }
    }
    return {low, min(index - first_tile(low), rows / size + 1) * size};
  }

  const int* offsets;  // Null unless packed.
  int batch, rows;
};

// Its query i is q.at(q_entry, head, first_query + i), and likewise its keys unless they are paged.
struct Sequence {
  int q_entry, first_query;
  int kv_entry, first_key;
  int key_rows;  // Those of dk and dv. The keys from band.kv_len on are unused, and get zeros.
  Band band;
};

struct Sequences {
  __device__ Sequence operator[](int index) const {
    const bool is_real = index >= 0 && index < queries.batch;
    const Range q = is_real || queries.offsets ? queries.rows_of(index) : Range{};
    const Range k = is_real || keys.offsets ? keys.rows_of(index) : Range{};
    const int kv_len = !is_real ? 0 : kv_lengths ? clamp(kv_lengths[index], 0, k.size()) : k.size();
    const int shift = is_bottom_right ? kv_len - q.size() : 0;
    const Band band = {q.size(), kv_len, max(shift - keys_before, -q.size()),
                       min(shift + keys_after, kv_len)};
    return {queries.entry_of(index), q.begin, keys.entry_of(index), k.begin, k.size(), band};
  }

  Packing queries, keys;
  const int* kv_lengths;
  int keys_before, keys_after, is_bottom_right;
};

struct Mask {
  enum Type { f32 = 1, f16 = 2, bf16 = 3 };  // As ww_type. Any other is bool.

  // What is added to the score, after the scale and the soft cap. -Inf hides the pair. The least
  // finite value does not, and would overflow if it were multiplied by log2(e).
  __device__ float at(int sequence, int head, int query, int key) const {
    const int64_t index =
        sequence * batch_stride + head * head_stride + query * row_stride + key * column_stride;
    if (type == f32) return static_cast<const float*>(data)[index];
    if (type == f16) return kit::widen(static_cast<const kit::f16*>(data)[index]);
    if (type == bf16) return kit::widen(static_cast<const kit::bf16*>(data)[index]);
    return static_cast<const uint8_t*>(data)[index] ? 0.0f : -INFINITY;
  }

  const void* data;  // Null if there is none.
  int type;
  int64_t batch_stride, head_stride, row_stride, column_stride;  // 0 where it broadcasts.
};

// A key is k.at(page_of(sequence, key / page_size), head, key % page_size).
struct PageTable {
  __device__ int page_of(int sequence, int slot) const {
    return clamp(entries[sequence * stride + slot], 0, pages - 1);
  }

  const int* entries;  // Null unless paged.
  int64_t stride;
  int pages, page_size;
};

}  // namespace attention
