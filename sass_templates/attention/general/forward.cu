// The forward pass on mma.sync, for every option. A block takes one tile of rows, and one part of
// the keys that they see.
//
// A warp multiplies 16 rows by WARP_KEYS keys at a time. For long queries the warps lie side by
// side over the rows (ROW_WARPS), and for decoding over the keys (KEY_WARPS). Tiles of keys and of
// values take turns in one ring of SLOTS slots. The warps' sums meet in shared memory, and the
// parts' in merge.cu or, on Hopper, in a cluster.
#include "attention/general/rows.cuh"
#include "common/barrier.cuh"
#if HOPPER
#include "common/cluster.cuh"
#endif

using namespace attention;

constexpr int warps = ROW_WARPS * KEY_WARPS, threads = 32 * warps;
constexpr int tile_rows = 16 * ROW_WARPS, tile_keys = WARP_KEYS * KEY_WARPS;
constexpr int slices = DEPTH / 8;

using QueryTile = kit::Tile<Element, tile_rows, DEPTH>;
using KeyTile = kit::Tile<Element, WARP_KEYS, DEPTH>;
static_assert(ROW_WARPS == 1 || KEY_WARPS == 1);

#if HOPPER
// The blocks of a cluster merge the rows in turn. Each sends its part of a row to that row's block.
struct Inbox {
  // All threads call this, and kit::cluster_wait() before they send.
  __device__ void open(const Rows& rows, int parts) {
    if (threadIdx.x == 0) {
      // Every part sends each of this block's rows.
      const int messages = (rows.count - blockIdx.y + parts - 1) & -parts;
      full.initialize(1);
      full.arrive_expecting(messages * sizeof letters[0]);
    }
    kit::cluster_publish_barriers();
  }

  __device__ void send(int row, int parts, const Part& part) {
    Part& place = letters[(row & -parts) + blockIdx.y][Slice<slices>::index()];
    kit::send_to_block(row & (parts - 1), place, part, full);
  }

  __device__ void merge(const Rows& rows, int parts) {
#pragma unroll 1
    for (int turn = threadIdx.x / slices; turn * parts + blockIdx.y < rows.count;
         turn += threads / slices) {
      const auto part_at = [&](int part) {
        return letters[turn * parts + part][Slice<slices>::index()];
      };
      full.wait(0);
      rows.finish<slices>(turn * parts + blockIdx.y, Part::sum<8>(parts, part_at));
    }
  }

  Part letters[tile_rows][slices];  // By turn, and then by sender.
  kit::Barrier full;
};
#endif

struct Shared {
  struct Results {
    Staging<warps, DEPTH> sums;
    float greatest[16 * warps], weight[16 * warps];
  };

  union {
    char tiles[QueryTile::bytes + SLOTS * KEY_WARPS * KeyTile::bytes];
    Results results;
  };
#if HOPPER
  Inbox inbox;
#endif
};
static_assert(sizeof(Shared) == SHARED_BYTES);

// Brings keys through the ring. Even steps are tiles of k, and odd ones of v. Warps that lie over
// the keys each copy their own, so they never wait for one another.
struct KeyRing {
  static constexpr int copiers = 32 * ROW_WARPS;

  __device__ int first_key(unsigned tile) const {
    return keys.begin + tile * tile_keys + key_warp * WARP_KEYS;
  }
  __device__ KeyTile slot_of(unsigned step) const {
    return slots.part<WARP_KEYS>(step % SLOTS * KEY_WARPS + key_warp);
  }

  __device__ void fetch(unsigned step) const {
    const int first = first_key(step / 2), left = keys.end - first;
    const View<const Element> view = step % 2 == 0 ? a.k : a.v;
    // Past the last tile a group is empty, so that the waits still count right.
    if (step / 2 * tile_keys >= keys.size()) return kit::commit_copies();
    if (a.is_aligned && !a.page_table.entries) [[likely]] {
      const Element* const start = step % 2 == 0 ? dense_k : dense_v;
      kit::copy_async<copiers>(slot_of(step), left, a.head_dim, true,
                               [&](int row) { return start + (first + row) * view.row_stride; });
    } else {
      kit::copy_async<copiers>(slot_of(step), left, a.head_dim, a.is_aligned, [&](int row) {
        return rows.key_in(view, min(first + row, keys.end - 1));
      });
    }
    kit::commit_copies();
  }

  // Waits for the step's tile, and refills the slot of the step before.
  __device__ KeyTile take(unsigned step) const {
    kit::wait_for_copies<SLOTS - 2, copiers>();
    fetch(step + SLOTS - 1);
    return slot_of(step);
  }

  const Arguments& a;
  const Rows& rows;
  Range keys;
  int key_warp;
  KeyTile slots;
  const Element *dense_k = rows.first_in(a.k), *dense_v = rows.first_in(a.v);
};

__device__ Range own_part(Range keys, int parts_log2) {
  const int share = (((keys.size() - 1) >> parts_log2) + tile_keys) / tile_keys * tile_keys;
  const int begin = min(keys.begin + int(blockIdx.y) * share, keys.end);
  return {begin, min(begin + share, keys.end)};
}

__global__ void __launch_bounds__(threads, BLOCKS) KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  Shared& shared = kit::shared_memory<Shared>();
  const Rows rows = find_rows(a);
  if (rows.count == 0) return;
  const Band& band = rows.sequence.band;
  const Range keys = own_part(band.keys_of_any(rows.queries), a.parts_log2);
  const int parts = 1 << a.parts_log2;
  const unsigned warp = kit::warp_index();
  const int row_warp = warp % ROW_WARPS, key_warp = warp % KEY_WARPS;

  const QueryTile queries{kit::shared_address(shared.tiles)};
  const KeyRing ring{a, rows, keys, key_warp, {queries.address + QueryTile::bytes}};
  wait_for_inputs();
  kit::copy_async<threads>(queries, rows.count, a.head_dim, a.is_aligned,
                           [&](int row) { return rows.in(a.q, rows[row]); });
#pragma unroll 1
  for (int step = 0; step < SLOTS - 1; ++step) ring.fetch(step);
#if HOPPER
  const bool is_cluster = parts > 1 && !a.workspace;
  if (is_cluster) shared.inbox.open(rows, parts);
#endif

  const Rows::Row own[2] = {rows[16 * row_warp + kit::row_of(0)],
                            rows[16 * row_warp + kit::row_of(1)]};
  const Range unhidden = band.keys_of_all(rows.queries);
  // A positive scale alone costs nothing, as it joins the factor in the exponent.
  const float scale = a.scoring.scale.value();
  const bool is_plain = scale > 0x1p-100F && !a.scoring.has_softcap && !a.scoring.mask.data;
  const float unit = is_plain ? scale : 1;

  kit::wait_for_copies<SLOTS - 2, threads>();  // The queries came with the first keys.
  Softmax softmax;
  kit::Fragment<DEPTH> sums{};
#pragma unroll 1
  for (unsigned tile = 0; tile * tile_keys < keys.size(); ++tile) {
    const int first = ring.first_key(tile);
    auto scores = kit::multiply_transposed(queries.part<16>(row_warp), ring.take(2 * tile));
    if (!is_plain) [[unlikely]] {
      a.scoring.score(scores);
      const int key = min(first, keys.end - 1);
      const Pair starts[2] = {{own[0].head, own[0].query, key}, {own[1].head, own[1].query, key}};
      a.scoring.add_mask<true>(scores, rows.index, starts, keys.end - first);
    }
    // A part has whole tiles, unless it is the last. So only the band can end inside one.
    if (first < unhidden.begin || first + WARP_KEYS > unhidden.end) {
      hide_outside(scores, first, band.keys_of(own[0].query), band.keys_of(own[1].query));
    }
    const auto values = ring.take(2 * tile + 1);
    sums *= softmax.update(scores, unit);
    kit::multiply_add(sums, kit::as_operand<Element>(scores), values);
  }

  kit::wait_for_copies<0, threads>();
  Shared::Results& results = shared.results;
  results.sums.put(warp, sums);
  const Softmax::Totals totals = softmax.finish(unit);
  for (int half = 0; half < 2; ++half) {
    results.greatest[16 * warp + kit::row_of(half)] = totals.greatest[half] * unit;
    results.weight[16 * warp + kit::row_of(half)] = totals.sum[half];
  }
  __syncthreads();
#if HOPPER
  if (a.workspace) kit::wait_for_previous_kernel().start_if_brief(1);
  if (is_cluster) kit::cluster_wait();
#endif

#pragma unroll 1
  for (int row = threadIdx.x / slices; row < rows.count; row += threads / slices) {
    const auto part_at = [&](int other) {
      const int at = row + other * tile_rows;
      return Part{results.sums.take(at), results.greatest[at], results.weight[at]};
    };
    const Part part = KEY_WARPS == 1 ? part_at(0) : Part::sum<KEY_WARPS>(KEY_WARPS, part_at);
    if (parts == 1) {
      rows.finish<slices>(row, part);
    } else if (a.workspace) {
      const int slice = Slice<slices>::index();
      if (8 * slice < a.head_dim) *rows.in_workspace(row, blockIdx.y, slice) = part;
#if HOPPER
    } else {
      shared.inbox.send(row, parts, part);
#endif
    }
  }
#if HOPPER
  if (is_cluster) shared.inbox.merge(rows, parts);
#endif
}
