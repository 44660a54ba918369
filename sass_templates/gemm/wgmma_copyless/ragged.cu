// 16-bit operands whose stored lines do not start on 16 bytes.
//
// TMA needs strides of 16 bytes, and boxes that start on 16 bytes. Every eighth line of a matrix
// has such a stride, and a box of those lines can start up to 7 elements early. That shift is never
// undone by a copy:
//
//   second operand  A tile's rows are a period apart, so that all have the same shift. The steps of
//                   the sum then start that many terms early, and wgmma reads what TMA wrote.
//   first operand   A stage has a box, or *slot*, for each of 8 neighbouring lines. The consumers
//                   gather their fragments from the slots, each with its own shift.
//
// Boxes bring terms from beyond both ends of a row, which the consumers replace with zeros.
#include "gemm/wgmma_copyless/block.cuh"
#include "products/loops/from_registers.cuh"

using namespace copyless;
using Element = STORED;

// A matrix as TMA sees it: each row of a map is a period of lines, end to end. The last period may
// be incomplete, so the lines that it has take a map of their own, which ends where they do.
struct Lines {
  struct Box {
    // Keeps the compiler from working it out later, after a wait.
    __device__ void pin() {
      map = kit::fresh(map);
      corner = {kit::fresh(corner.x), kit::fresh(corner.y), kit::fresh(corner.z)};
    }

    const kit::TensorMap* map;
    int3 corner;
    int shift;  // How many elements early it starts.
  };

  __device__ Box box_at(int matrix, int row, int term) const {
    const int line = matrix * matrix_lines + (is_k_major ? row : term);
    const int phase = line & ((1 << period_log) - 1);
    const int element = phase * stride + (is_k_major ? term : row);
    return {phase < long_phases ? long_map : short_map,
            {element & ~7, line >> period_log, matrix * matrix_layers},
            element & 7};
  }

  __device__ void advance(Box& box) const {
    box.corner.x += is_k_major ? depth : 0;
    box.corner.y += is_k_major ? 0 : depth >> period_log;
  }

  __device__ void prefetch_maps() const {
    long_map->prefetch();
    if (long_phases < 1 << period_log) short_map->prefetch();
  }

  const kit::TensorMap *long_map, *short_map;
  int is_k_major, stride, period_log, long_phases;
  int matrix_lines, matrix_layers;  // From one matrix to the next, in lines or in the third axis.
  int box_width, box_lines;
};

constexpr int slots = 8, slot_bytes = first_rows / slots * (depth + 8) * sizeof(Element);

struct Stage {
  SecondTile<Element> second;
  unsigned char first[slots][slot_bytes];
};

// Which bits of the terms `term` and `term + 1` belong to the sum.
__device__ uint32_t pair_mask(int term, uint32_t terms) {
  return (term < terms ? 0xffff : 0) | (term + 1 < terms ? 0xffff0000 : 0);
}

// A lane's share of the first operand. For each 8 terms it reads two pairs of neighbours: two terms
// of each of its rows, or both its rows at each of two terms.
class Gatherer {
 public:
  __device__ Gatherer(const Lines& lines, const Job& job, int term, int row) {
    const int own_term = kit::Fragment<8>::first_column();
    // Lanes of a quad read the same rows from different slots, so only their shifts keep them off
    // the same bank. With an even stride, it helps if half take their slots in the other order.
    const int flip = !lines.is_k_major && lines.stride % 2 == 0 && own_term >= 4;
    for (int pair = 0; pair < 2; ++pair) {
      const int slot = lines.is_k_major ? row % 8 + pair : own_term + (pair ^ flip);
      const int shift = first_box(lines, job, term, slot).shift;
      const int element = shift + (lines.is_k_major ? row / 8 * lines.box_width + own_term : row);
      offsets_[pair] = slot * slot_bytes + element / 2 * 4;
      shifts_[pair] = element % 2 * 16;
      selectors_[pair] =
          lines.is_k_major ? 0x3210 + pair * 0x4444 : (flip ? 0x1054 : 0x5410) + pair * 0x2222;
    }
    stride_ = sizeof(Element) * (lines.is_k_major ? 8 : lines.box_width);
  }

  __device__ static Lines::Box first_box(const Lines& lines, const Job& job, int term, int slot) {
    return lines.box_at(job.matrix, job.first_row + (lines.is_k_major ? slot : 0),
                        term + (lines.is_k_major ? 0 : slot));
  }

  template <int Terms>
  __device__ kit::Operand<Element, Terms> gather(const Stage& stage, int first_term) const {
    kit::Operand<Element, Terms> operand;
#pragma unroll
    for (int eight = 0; eight < Terms / 8; ++eight) {
      const uint32_t start = kit::shared_address(stage.first) + (first_term / 8 + eight) * stride_;
      uint32_t pairs[2];
      for (int pair = 0; pair < 2; ++pair) {
        const uint32_t* const words = kit::in_shared<uint32_t>(start + offsets_[pair]);
        pairs[pair] = __funnelshift_r(words[0], shifts_[pair] != 0 ? words[1] : 0, shifts_[pair]);
      }
      for (int half = 0; half < 2; ++half)
        operand.words[2 * eight + half] = __byte_perm(pairs[0], pairs[1], selectors_[half]);
    }
    return operand;
  }

 private:
  uint32_t offsets_[2], shifts_[2], selectors_[2], stride_;
};

struct Ragged {
  struct Rings {
    Stage stages[STAGES];
    kit::RingBarriers<STAGES> barriers;
  };

  // Each half of a warp has the rows of one slot.
  __device__ static int row_of(int warp, int half) {
    return warp / 4 * 64 + kit::row_of(0) * 8 + warp % 4 * 2 + half;
  }

  __device__ static void initialize(Rings& rings, Cluster cluster) {
    rings.barriers.initialize(consumer_warps * cluster.pair, producer_warps);
  }

  __device__ void prefetch_maps() const {
    first.prefetch_maps();
    second.prefetch_maps();
  }

  __device__ int first_term(const Job& job) const {
    return job.first_step * depth - second.box_at(job.matrix, job.second_row, 0).shift;
  }

  // Each warp loads two slots, and up to one box of the second operand. The blocks of a pair load
  // half the lines of that box each, for both.
  template <class Start>
  __device__ void produce(Rings& rings, const Job& job, Cluster cluster, int warp,
                          Start start) const {
    const int term = first_term(job), line = cluster.place_in_pair() * second.box_lines;
    Lines::Box own[] = {Gatherer::first_box(first, job, term, 2 * warp),
                        Gatherer::first_box(first, job, term, 2 * warp + 1)};
    const bool has_box = second.is_k_major ? warp == 0 : 64 * warp < job.rows;
    Lines::Box box = second.box_at(job.matrix, job.second_row + 64 * warp, term);
    box.corner.y += line;
    const int bytes = sizeof(Element) * (2 * first.box_lines * first.box_width +
                                         has_box * cluster.pair * second.box_lines * depth);
    kit::Ring ring(rings.stages, rings.barriers);
    box.pin(), own[0].pin(), own[1].pin();
    const auto signal = start();
    if (!kit::elect_one()) return;
#pragma unroll 1
    for (int step = 0; step < job.steps; ++step) {
      const auto [stage, full] = ring.claim(bytes);
      void* const to = stage.second.panels[0][64 * warp * has_box + line];
      if (has_box && cluster.pair == 1) kit::load_box(to, box.map, box.corner, full);
      if (has_box && cluster.pair > 1) kit::multicast_box(to, box.map, box.corner, full, 0b11);
      second.advance(box);
      for (int i = 0; i < 2; ++i) {
        kit::load_box(stage.first[2 * warp + i], own[i].map, own[i].corner, full);
        first.advance(own[i]);
      }
    }
    if (warp > 0) return;
    signal();
    if (cluster.pair > 1) ring.drain();
  }

  // All consumers call it, for a k-major tile that starts at `term`.
  __device__ void clear_beyond_ends(SecondTile<Element>& tile, int rows, int term) const {
    const int thread = kit::fresh_thread_index(), column = thread % 8 * 8;
    if (term + column < 0 || term + column + 8 > terms) {
#pragma unroll 2
      for (int row = thread / 8; row < rows; row += 4 * consumer_warps) {
        auto* const unit = reinterpret_cast<uint32_t*>(tile.at(row, column));
        auto words = kit::load(unit);
        for (int i = 0; i < words.size; ++i) words[i] &= pair_mask(term + column + 2 * i, terms);
        kit::store(unit, words);
      }
    }
    kit::fence_for_async_readers();
    wait_for_consumers();
  }

  template <int Width, bool IsKMajor>
  __device__ auto multiply(Rings& rings, const Job& job, Cluster cluster, int warp) const {
    constexpr int piece = depth / 2;
    int term = first_term(job);
    const Gatherer gatherer(first, job, term, row_of(warp, 0));
    loops::RingReader stages(rings.stages, rings.barriers, cluster.pair);
    kit::Fragment<Width> sums[1];
    const auto start = [&](Stage& stage, int, int turn) {
      const bool is_at_end = term < 0 || term + depth > terms;
      if (IsKMajor && turn == 0 && is_at_end && second.period_log > 0)
        clear_beyond_ends(stage.second, job.rows, term);
      auto operand = gatherer.gather<piece>(stage, turn * piece);
      if (is_at_end) {
        const int own_term = kit::fresh(term) + turn * piece + sums[0].first_column();
        for (int i = 0; i < piece / 4; ++i)
          operand.words[i] &= pair_mask(own_term + i / 2 * 8, terms);
      }
      kit::wgmma<piece>(sums[0], operand, as_factor<IsKMajor>(stage.second, turn * piece), true);
    };
    loops::multiply_from_registers(sums, stages, job.steps, false, start,
                                   [&](int) { term += depth; });
    return loops::detached(sums[0]);
  }

  Lines first, second;  // The second is k-major, or has a period of 1.
  int terms;
};

__global__ __launch_bounds__(threads, 1) void KERNEL(KERNEL_PARAMETERS) {
  Product<Ragged> product = KERNEL_ARGUMENTS;
  product.run();
}
