// f32_split, with the operands split into their three planes of bf16 after TMA has loaded them.
//
//   warp 8      loads both operands as f32, each into a ring of its own
//   warps 9-11  split the second operand where it lies: a line's 256 bytes land in the places of
//               its last two planes, so no line is written before it has been read
//   consumers   split the first operand in registers, and take turns at the tensor cores
//
// The arithmetic is that of the kernels that copy: see docs/tensor-cores.md.
#include "gemm/wgmma_copyless/block.cuh"

using namespace copyless;
using kit::bf16;

constexpr int planes = 3, splitting_warps = producer_warps - 1;

// Two numbers as a word of each plane, which is the rounded remainder of those before it. An
// infinity becomes (±1, 0, ±Inf): the last plane meets only the other operand's first, so it is
// never multiplied by a remainder of zero.
__device__ kit::Packet<uint32_t, planes> split(float low, float high) {
  kit::Packet<uint32_t, planes> words;
  for (int plane = 0; plane < planes - 1; ++plane) {
    asm("cvt.rn.satfinite.bf16x2.f32 %0, %1, %2;" : "=r"(words[plane]) : "f"(high), "f"(low));
    low = __fsub_rn(low, __uint_as_float(words[plane] << 16));
    high = __fsub_rn(high, __uint_as_float(words[plane] & 0xffff0000));
  }
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(words[2]) : "f"(high), "f"(low));
  // So far an infinity has the largest finite number in both other planes.
  constexpr uint32_t infinities = 0x7f807f80, largest = 0x7f7f7f7f, ones = 0x3f803f80;
  uint32_t is_infinite;  // All the bits of such a half.
  asm("{ .reg .b32 size; abs.bf16x2 size, %1; set.eq.u32.bf16x2 %0, size, %2; }"
      : "=r"(is_infinite)
      : "r"(words[2]), "r"(infinities));
  return {words[0] ^ (is_infinite & (largest ^ ones)), words[1] & ~is_infinite, words[2]};
}

// Moves from a step's `part` to its sum as much as rounding lets through. The rest starts the next
// step, so the error does not grow with k. An infinity or an overflow stays in the part.
__device__ void add_compensated(float& sum, float& part) {
  const float moved = __fsub_rn(__fadd_rn(sum, part), sum);
  if (fabsf(moved) < INFINITY) {
    sum = __fadd_rn(sum, moved);
    part = __fsub_rn(part, moved);
  }
}

struct Matrix {
  // Of 64 rows by a step.
  __device__ int square_bytes() const { return box_lines * 64 * sizeof(float); }

  // Each half of the square's lines goes to a panel.
  __device__ void load_square(void* left, void* right, int matrix, int row, int term,
                              kit::Barrier& full) const {
    const int3 at{is_k_major ? term : row, is_k_major ? row : term, matrix * matrix_layers};
    kit::load_box(left, map, at, full);
    kit::load_box(right, map, int3{at.x + 32, at.y, at.z}, full);
  }

  const kit::TensorMap* map;
  int is_k_major, extent, matrix_layers, box_lines;
};

struct Planes {
  using Band = copyless::Band<21>;
  using Square = kit::SharedTile<float, 64, 64>;
  using Factors = kit::Packet<kit::Operand<bf16, depth>, planes>;
  using FirstStage = Square[first_rows / 64];
  using SecondStage = SecondTile<bf16>[planes];
  struct Rings {
    struct {
      FirstStage first[STAGES - 1];  // These are free again before they are multiplied.
      SecondStage second[STAGES];
    } stages;
    kit::RingBarriers<STAGES - 1> first;
    kit::RingBarriers<STAGES> loaded, split;  // Both are the second operand's.
  };

  // A lane's rows are neighbours, so that one load takes both from a line.
  __device__ static int row_of(int warp, int half) { return 16 * warp + 2 * kit::row_of(0) + half; }

  __device__ static void initialize(Rings& rings, Cluster) {
    rings.first.initialize(consumer_warps);
    rings.loaded.initialize(consumer_warps);
    rings.split.initialize(1, splitting_warps);
  }

  __device__ void prefetch_maps() const {
    first.map->prefetch();
    second.map->prefetch();
  }

  template <class Start>
  __device__ void produce(Rings& rings, const Job& job, Cluster, int warp, Start start) const {
    const auto signal = start();
    if (warp > 0) return split_second(rings, job, warp - 1);
    if (!kit::elect_one()) return;
    load(rings, job);
    signal();
  }

  __device__ void load(Rings& rings, const Job& job) const {
    kit::Ring firsts(rings.stages.first, rings.first);
    kit::Ring seconds(rings.stages.second, rings.loaded);
    const int first_squares = job.first_row + 64 < first.extent ? 2 : 1;
    const int second_squares = (job.rows + 63) / 64;
#pragma unroll 1
    for (int step = 0, term = job.first_step * depth; step < job.steps; ++step, term += depth) {
      const auto [tiles, loaded] = seconds.claim(second_squares * second.square_bytes());
#pragma unroll 1
      for (int row = 0; row < job.rows; row += 64) {
        second.load_square(tiles[1].panels[0][row], tiles[2].panels[0][row], job.matrix,
                           job.second_row + row, term, loaded);
      }
      const auto [squares, full] = firsts.claim(first_squares * first.square_bytes());
#pragma unroll 1
      for (int i = 0; i < first_squares; ++i) {
        first.load_square(squares[i].panels[0], squares[i].panels[1], job.matrix,
                          job.first_row + 64 * i, term, full);
      }
    }
  }

  // A warp takes 8 lines at a time, and a lane 4 elements of every other one.
  __device__ void split_second(Rings& rings, const Job& job, int warp) const {
    kit::Ring loaded(rings.stages.second, rings.loaded), done(rings.stages.second, rings.split);
    const int lines = second.is_k_major ? job.rows : (job.rows + 63) / 64 * 64;
    const int own_line = kit::lane_index() / 16, column = kit::lane_index() % 16 * 4;
#pragma unroll 1
    for (int step = 0; step < job.steps; ++step) {
      SecondStage& tiles = loaded.acquire();
      loaded.skip(1);
      auto& numbers = reinterpret_cast<kit::SharedTile<float, most_rows, depth>&>(tiles[1]);
#pragma unroll 1
      for (int line = 8 * warp; line < lines; line += 8 * splitting_warps) {
        kit::Packet<float, 4> fours[4];
        for (int i = 0; i < 4; ++i)
          fours[i] = kit::load(numbers.at(own_line + 2 * i, column) + line * numbers.panel_columns);
        __syncwarp();
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const auto left = split(fours[i][0], fours[i][1]),
                     right = split(fours[i][2], fours[i][3]);
          for (int plane = 0; plane < planes; ++plane) {
            bf16* const to = tiles[plane].at(own_line + 2 * i, column) + line * depth;
            kit::store(reinterpret_cast<uint32_t*>(to),
                       kit::Packet<uint32_t, 2>{left[plane], right[plane]});
          }
        }
      }
      kit::fence_for_async_readers();
      done.publish();
    }
  }

  template <bool IsKMajor>
  __device__ static Factors split_first(Square& square, int row) {
    Factors factors;
    const int own_term = kit::Fragment<8>::first_column();
#pragma unroll
    for (int eight = 0; eight < depth / 8; ++eight) {
      const int term = 8 * eight + own_term;
      kit::Packet<float, 2> pairs[2];
      for (int i = 0; i < 2; ++i)
        pairs[i] = kit::load<2>(IsKMajor ? square.at(row + i, term) : square.at(term + i, row));
      for (int half = 0; half < 2; ++half) {
        const auto words = IsKMajor ? split(pairs[half][0], pairs[half][1])
                                    : split(pairs[0][half], pairs[1][half]);
        for (int plane = 0; plane < planes; ++plane)
          factors[plane].words[2 * eight + half] = words[plane];
      }
    }
    return factors;
  }

  template <int Width, bool IsKMajor>
  __device__ auto multiply(Rings& rings, const Job& job, Cluster, int warp) const {
    kit::Ring firsts(rings.stages.first, rings.first);
    kit::Ring loaded(rings.stages.second, rings.loaded), done(rings.stages.second, rings.split);
    const int group = warp / 4, row = row_of(warp % 4, 0);
    const kit::NamedBarrier own_turn{2 + group, 32 * consumer_warps},
        other_turn{3 - group, 32 * consumer_warps};
    kit::Fragment<Width> sums{}, part = zeros<Width>();
#pragma unroll 1
    for (int step = 0; step < job.steps; ++step) {
      Square& square = firsts.acquire()[group];
      Factors factors =
          first.is_k_major ? split_first<true>(square, row) : split_first<false>(square, row);
      kit::fence_for_async_readers();
      firsts.release();

      const SecondStage& tiles = done.acquire();
      done.skip(1);
      if (step > 0 || group == 1) own_turn.arrive_and_wait();
      // Smallest first, so that only the last product is added at full magnitude.
      constexpr int products[][2] = {{2, 0}, {0, 2}, {1, 1}, {1, 0}, {0, 1}, {0, 0}};
#pragma unroll
      for (const auto [of_first, of_second] : products)
        kit::wgmma<depth>(part, factors[of_first], as_factor<IsKMajor>(tiles[of_second]), true);
      if (step + 1 < job.steps || group == 0) other_turn.arrive();
      kit::wait_for(part);
      loaded.release();
#pragma unroll
      for (int i = 0; i < sums.size; ++i) add_compensated(sums[i], part[i]);
    }
#pragma unroll
    for (int i = 0; i < sums.size; ++i) sums[i] = __fadd_rn(sums[i], part[i]);
    return sums;
  }

  Matrix first, second;
};

__global__ __launch_bounds__(threads, 1) void KERNEL(KERNEL_PARAMETERS) {
  Product<Planes> product = KERNEL_ARGUMENTS;
  product.run();
}
