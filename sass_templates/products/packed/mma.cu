// Packed weights by mma.sync. It computes the transpose, so that converted weights are the first
// operand, and the rows of x the second, which can be as narrow as 8.
//
// A block takes TOKENS rows of x, and is blockDim.z teams of blockDim.y warps. The teams take the
// steps of k in turn, each through a ring of its own, and add their sums at the end. The warps of a
// team share x, and each has STRIPS strips of weights. So with few rows, many teams of one warp
// keep memory busy and meet at no barrier; with many rows, one large team saves loads of x.
//
//   a stage:  [row of x][128 terms and 16 bytes of padding]  [warp][strip][tile]
#include "common/mma.cuh"
#include "products/packed/convert.cuh"
#include "products/packed/output.cuh"
#include "products/packed/rows.cuh"

using namespace weight_only;
using Element = ELEMENT;
using Weights = Converter<Element, FORMAT>;

constexpr int row_bytes = 2 * step_terms + 16;
constexpr int token_groups = TOKENS / 8, stages = STAGES;
using Sums = Patch[STRIPS][token_groups];

struct Arguments {
  layer::Groups groups;
  layer::Gathered<Element> x;
  const unsigned char* tiles;
  int64_t step_bytes;
  int strips, steps, part_steps, tile_bytes, span_shift;
  int stage_bytes, x_bytes;
  Header header;
  Output<Element> output;
  Patch* partials;  // Null unless blocks split k.
};

extern __shared__ __align__(128) unsigned char memory[];

__device__ void copy(uint32_t to, const void* from, bool is_inside = true) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
               "r"(is_inside ? 16 : 0)
               : "memory");
}

__device__ void meet_team() { blockDim.y == 1 ? __syncwarp() : __syncthreads(); }

// Both addresses are the lane's own.
__device__ void copy_weights(const Arguments& a, uint32_t to, const unsigned char* from) {
  constexpr int least = STRIPS * code_bytes(FORMAT),
                most = least + 4 * STRIPS * record_bytes(FORMAT);
#pragma unroll
  for (int offset = 0; offset < most; offset += 512) {
    if (offset < least || offset + 16 * threadIdx.x < STRIPS * a.tile_bytes)
      copy(to + offset, from + offset);
  }
}

// Sixteen lanes take a row.
__device__ void copy_x(const Arguments& a, const RowTile& tile, uint32_t to, int step) {
  const int first = threadIdx.y * 2 + threadIdx.x / 16, distance = blockDim.y * 2;
  const int term = step * step_terms + threadIdx.x % 16 * 8;
  const bool is_inside = term < a.x.columns;
  to += first * row_bytes + threadIdx.x % 16 * 16;
  if (a.x.is_gathered()) [[unlikely]] {
#pragma unroll 1
    for (int row = first; row < tile.count; row += distance, to += distance * row_bytes) {
      const int source = a.x.source_of(tile.first + row, is_inside);
      copy(to, a.x.data + max(source, 0) * a.x.stride + term, source >= 0);
    }
    return;
  }
  const Element* from = a.x.data + (tile.first + first) * a.x.stride + term;
#pragma unroll 1
  for (int row = first; row < tile.count;) {
#pragma unroll
    for (int i = 0; i < 4;
         ++i, row += distance, to += distance * row_bytes, from += distance * a.x.stride) {
      asm("" : "+l"(from));  // Or the compiler branches around each copy's address.
      if (row < tile.count) copy(to, from, is_inside);
    }
  }
}

// `x_rows` are what the lane names to ldmatrix, for each 8 rows by the first 32 terms.
template <bool has_one_record>
__device__ void multiply(const Arguments& a, Sums& sums, uint32_t stage,
                         const uint32_t (&x_rows)[token_groups], const unsigned char* tiles) {
  constexpr int unrolling = has_one_record ? 2 : 1;
  const int tile_bytes = has_one_record ? code_bytes(FORMAT) + record_bytes(FORMAT) : a.tile_bytes;
#pragma unroll unrolling
  for (int half = 0; half < 2; ++half) {
    Weights::Codes codes[STRIPS];
#pragma unroll
    for (int strip = 0; strip < STRIPS; ++strip) {
      codes[strip] =
          Weights::read_codes(tiles + strip * tile_bytes + half * (code_bytes(FORMAT) / 2));
    }
#pragma unroll
    for (int slice = 0; slice < 4; slice += 2) {
      const int quarter = 2 * half + slice / 2;
      kit::Packet<uint32_t, 4> tokens[token_groups];
#pragma unroll
      for (int group = 0; group < token_groups; ++group) {
        tokens[group] = kit::detail::load_matrices<false>(stage + x_rows[group] + quarter * 64);
      }
      const int record = has_one_record ? 0 : quarter >> a.span_shift;
#pragma unroll
      for (int strip = 0; strip < STRIPS; ++strip) {
        const Weights converter(tiles + strip * tile_bytes + code_bytes(FORMAT) +
                                record * record_bytes(FORMAT));
#pragma unroll
        for (int next = 0; next < 2; ++next) {
          uint32_t weights[4];
          converter.convert(codes[strip], slice + next, weights);
#pragma unroll
          for (int group = 0; group < token_groups; ++group) {
            kit::detail::mma<Element>(sums[strip][group].elements, weights,
                                      &tokens[group][2 * next]);
          }
        }
      }
    }
  }
}

__device__ void add_up_steps(const Arguments& a, const RowTile& tile, Sums& sums) {
  const int teams = blockDim.z;
  const int begin = blockIdx.z * a.part_steps, end = min(begin + a.part_steps, a.steps);
  // A warp past the last strip repeats another's work, and an absent row repeats the last.
  const int strip = min((blockIdx.y * blockDim.y + threadIdx.y) * STRIPS, a.strips - STRIPS);
  uint32_t x_rows[token_groups];
#pragma unroll
  for (int group = 0; group < token_groups; ++group) {
    x_rows[group] = min(8 * group + kit::lane_index() % 8, tile.count - 1) * row_bytes +
                    kit::lane_index() / 8 * 16;
  }

  const int ring_bytes = stages * a.stage_bytes;
  const int own_tiles = a.x_bytes + threadIdx.y * STRIPS * a.tile_bytes;
  uint32_t ring = __cvta_generic_to_shared(memory) + threadIdx.z * ring_bytes;
  asm("" : "+r"(ring));  // Or the compiler works it out afresh in each step.
  int next = begin + threadIdx.z;
  const unsigned char* weights = a.tiles + 16 * threadIdx.x + int64_t{strip} * a.tile_bytes +
                                 (int64_t{tile.expert} * a.steps + next) * a.step_bytes;
  // The first turns only start copies.
  int place = 0;
#pragma unroll 1
  for (int round = begin - stages * teams; round < end; round += teams) {
    const uint32_t stage = ring + place;
    if (round >= begin) {
      asm volatile("cp.async.wait_group %0;" ::"n"(stages - 1) : "memory");
      meet_team();
      const auto* tiles =
          static_cast<const unsigned char*>(__cvta_shared_to_generic(stage + own_tiles));
      // With few rows, reading scales for each 32 terms would be a fifth of the instructions.
      const bool has_one_record = FORMAT == weight_only::int4 && TOKENS <= 16 && a.span_shift == 2;
      if (round + threadIdx.z < end) {
        has_one_record ? multiply<true>(a, sums, stage, x_rows, tiles)
                       : multiply<false>(a, sums, stage, x_rows, tiles);
      }
      meet_team();
    }
    if (next < end) {
      copy_weights(a, stage + own_tiles + 16 * threadIdx.x, weights);
      copy_x(a, tile, stage, next);
    }
    kit::commit_copies();
    next += teams;
    weights += teams * a.step_bytes;
    place = place + a.stage_bytes == ring_bytes ? 0 : place + a.stage_bytes;
  }
}

__global__ void __launch_bounds__(THREADS, 1) KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  __builtin_assume(threadIdx.x < 32);
  const RowTile tile = row_tile<TOKENS>(a.groups, blockIdx.x);
  if (tile.count == 0) return;
  const uint32_t found = a.header.read();
  Sums sums = {};
  if (tile.expert >= 0) add_up_steps(a, tile, sums);
  const bool is_valid = a.header.matches(found);

  // The rings become [team][warp][patch][lane], and the teams share the patches out.
  constexpr int patches = STRIPS * token_groups;
  const int team_size = blockDim.y * patches * 32;
  Patch* const staged = reinterpret_cast<Patch*>(memory) + threadIdx.y * patches * 32 + threadIdx.x;
  __syncthreads();
#pragma unroll
  for (int i = 0; i < patches; ++i) {
    kit::store(staged[threadIdx.z * team_size + 32 * i].elements, sums[i % STRIPS][i / STRIPS]);
  }
  __syncthreads();
#pragma unroll 1
  for (int i = threadIdx.z; i < (tile.count + 7) / 8 * STRIPS; i += blockDim.z) {
    const int strip = (blockIdx.y * blockDim.y + threadIdx.y) * STRIPS + i % STRIPS,
              row = i / STRIPS * 8;
    if (strip >= a.strips) return;
    const Patch sum = sum_of(staged + 32 * i, blockDim.z, team_size, is_valid ? 0 : NAN);
    if (a.partials == nullptr) {
      a.output.store(sum, tile.expert, strip, tile.first + row, tile.count - row);
    } else {
      const int eight = blockIdx.z * ((a.groups.rows + 7) / 8) + (tile.first + row) / 8;
      kit::store(a.partials[(eight * a.strips + strip) * 32 + threadIdx.x].elements, sum);
    }
  }
}
