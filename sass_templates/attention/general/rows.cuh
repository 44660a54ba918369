// What the general forward kernel and its merge share: which rows a tile has, and how one is
// finished.
#pragma once

#include "attention/general/scoring.cuh"
#include "attention/general/slice.cuh"
#include "common/divisor.cuh"
#if HOPPER
#include "common/dependent.cuh"
#endif

namespace attention {

using Element = ELEMENT;
using Divisor = kit::Divisor<uint32_t>;

// A slice of a row's attention to some of its keys.
struct alignas(8) Part {
  __device__ static Part empty() { return {{}, -infinity, 0}; }

  template <int Count>
  __device__ void add(const Part (&others)[Count]) {
    const float before = greatest;
    for (const Part& other : others) greatest = fmaxf(greatest, other.greatest);
    const float origin = greatest == -infinity ? 0 : greatest;
    const float shrink = fast_exp2((before - origin) * log2_e);
    for (float& sum : sums.elements) sum *= shrink;
    weight *= shrink;
#pragma unroll
    for (const Part& other : others) {
      const float share = fast_exp2((other.greatest - origin) * log2_e);
      for (int i = 0; i < sums.size; ++i) sums[i] += share * other.sums[i];
      weight += share * other.weight;
    }
  }

  // Of part_at(0) to part_at(count - 1), in that order. AtOnce of them are loaded together.
  template <int AtOnce, class PartAt>
  __device__ static Part sum(int count, PartAt part_at) {
    Part total = empty();
#pragma unroll 1
    for (int first = 0; first < count; first += AtOnce) {
      Part parts[AtOnce];
#pragma unroll
      for (int i = 0; i < AtOnce; ++i) parts[i] = first + i < count ? part_at(first + i) : empty();
      total.add(parts);
    }
    return total;
  }

  Values sums;     // Of exp(score - greatest) * value.
  float greatest;  // Of the scores.
  float weight;    // The sum of exp(score - greatest).
};

struct Arguments {
  View<const Element> q, k, v;
  View<Element> o;
  View<float> lse;
  Sequences sequences;
  int head_dim, is_aligned;
  // A tile has up to `tile_queries` queries, each in up to `tile_heads` heads of one key head.
  int group, tile_queries;
  Divisor tile_heads, tiles_of_group, tiles_of_head, tiles_of_sequence;
  int parts_log2;
  Part* workspace;  // [tile][row][part][slice]. Null unless a second kernel merges the parts.
  const float* sinks;
  PageTable page_table;
  Divisor page_size;
  Scoring scoring;
};

// The rows of the tile that blockIdx.x names. Heads change fastest from row to row.
class Rows {
 public:
  struct Row {
    int query, head;
  };

  __device__ explicit Rows(const Arguments& arguments) : a(arguments) {
    // Later queries go first, since under a causal mask they have the most keys.
    uint32_t rest = gridDim.x - 1 - blockIdx.x;
    const auto tile = find_tile(a.tiles_of_head.take_from(rest));
    first_head_ = a.tiles_of_group.take_from(rest) * a.tile_heads.value;
    kv_head_ = rest;
    index = tile.sequence;
    sequence = a.sequences[index];
    queries = Band::within(tile.first, tile.first + a.tile_queries, sequence.band.q_len);
    count = queries.size() * a.tile_heads.value;
  }

  // A row that the tile lacks stands for the nearest that it has.
  __device__ Row operator[](int row) const {
    const auto [query, head] = a.tile_heads.divide(row);
    return {min(queries.begin + int(query), queries.end - 1),
            kv_head_ * a.group + min(first_head_ + int(head), a.group - 1)};
  }

  __device__ bool has(int row) const {
    return row < count && first_head_ + int(a.tile_heads.divide(row).remainder) < a.group;
  }

  // In q, o or lse.
  template <class T>
  __device__ T* in(const View<T>& view, Row row) const {
    return view.at(sequence.q_entry, row.head, sequence.first_query + row.query);
  }

  // Key 0 in k or v, unless they are paged.
  __device__ const Element* first_in(const View<const Element>& view) const {
    return view.at(sequence.kv_entry, kv_head_, sequence.first_key);
  }

  __device__ const Element* key_in(const View<const Element>& view, int key) const {
    const auto [slot, row] = a.page_size.divide(key);
    const int entry = a.page_table.entries ? a.page_table.page_of(index, slot) : sequence.kv_entry;
    return view.at(entry, kv_head_, sequence.first_key + row);
  }

  __device__ Part* in_workspace(int row, int part, int slice) const {
    const int64_t rows_before = int64_t{blockIdx.x} * a.tile_queries * a.tile_heads.value + row;
    return a.workspace + ((rows_before << a.parts_log2) + part) * (a.head_dim / 8) + slice;
  }

  // Takes the sum of all the row's parts, and writes its results.
  template <int Lanes>
  __device__ void finish(int number, Part total) const {
    if (!has(number)) return;
    const Slice<Lanes> slice{a.head_dim, a.is_aligned};
    const Row row = (*this)[number];
    const Range keys = sequence.band.keys_of(row.query);
    const bool hides = a.scoring.mask.data || keys.size() < sequence.band.kv_len;
    if (hides && !slice.is_finite(total.sums) && !isnan(total.weight)) [[unlikely]] {
      total = add_visible(slice, row, keys);
    }
    const bool is_empty = total.weight == 0;
    const float sink = a.sinks ? a.sinks[row.head] : -infinity;
    if (a.sinks) total.add({Part{{}, sink, 1}});
    const float inverse = __fdividef(1, total.weight);
    for (float& sum : total.sums.elements) sum = is_empty ? 0 : sum * inverse;
    slice.store(in(a.o, row), total.sums);
    if (!a.lse.data || slice.index() > 0) return;
    *in(a.lse, row) = is_empty ? sink : total.greatest + __logf(total.weight);
  }

  int index;  // Of the sequence.
  Sequence sequence;
  Range queries;
  int count;

 private:
  // Packing::tile() would do, but its divisions would delay a small problem's first load.
  __device__ Packing::Tile find_tile(int number) const {
    if (a.sequences.queries.offsets) return a.sequences.queries.tile(number, a.tile_queries);
    const auto [whole, rest] = a.tiles_of_sequence.divide(number);
    return {int(whole), int(rest) * a.tile_queries};
  }

  // The tensor cores multiply a hidden key's values by 0, which makes NaN of Inf and NaN. This
  // leaves them out.
  template <int Lanes>
  __device__ Part add_visible(Slice<Lanes> slice, Row row, Range keys) const {
    const Values query = slice.load(in(a.q, row));
    Part total = Part::empty();
#pragma unroll 1
    for (int key = keys.begin; key < keys.end; ++key) {
      const float bias = a.scoring.bias(index, {row.head, row.query, key});
      if (bias == -infinity) continue;
      const float product = slice.dot(query, slice.load(key_in(a.k, key)));
      total.add({Part{slice.load(key_in(a.v, key)), a.scoring.score(product) + bias, 1}});
    }
    return total;
  }

  const Arguments& a;
  int kv_head_, first_head_;
};

// Global memory may be used only after this.
__device__ inline void wait_for_inputs() {
#if HOPPER
  kit::wait_for_previous_kernel();
#endif
}

// Unless lengths are on the device, the rows are found while the kernel before still drains.
__device__ inline Rows find_rows(const Arguments& a) {
  const Sequences& given = a.sequences;
  if (given.queries.offsets || given.keys.offsets || given.kv_lengths) wait_for_inputs();
  return Rows(a);
}

}  // namespace attention
