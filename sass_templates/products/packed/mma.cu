// Packed weights by mma.sync. It computes the transpose, so that converted weights are the first
// operand, and the rows of x the second, which can be as narrow as 8.
//
// A block takes ROWS rows of x, and is blockDim.z teams of 1, 2, 4 or 8 warps. The teams take the
// steps of k in turn, each through two stages of its own, and add their sums at the end. The warps
// of a team share x, and each has STRIPS strips of weights. Small teams spread a narrow layer over
// all SMs, and large ones load less of x.
//
// At an H100's bandwidth, the conversion alone takes half of the issue slots. So all that can be is
// worked out before the loop.
//
//   a stage:  [row of x][128 terms, swizzled]  [warp]{[strip][codes], [strip][records]}
#include "common/mma.cuh"
#include "products/packed/convert.cuh"
#include "products/packed/output.cuh"
#include "products/packed/rows.cuh"
#if __CUDA_ARCH__ >= 900
#include "common/cluster.cuh"
#include "common/dependent.cuh"
#endif

using namespace weight_only;
using Element = ELEMENT;
using Weights = Converter<Element, FORMAT>;

constexpr int row_bytes = 2 * step_terms, eights = ROWS / 8, patches = STRIPS * eights;
constexpr int own_code_bytes = STRIPS * code_bytes(FORMAT);
using Sums = Patch[patches];  // [8 rows][strip]

struct Arguments {
  layer::Groups groups;
  layer::Gathered<Element> x;
  const unsigned char *codes, *records;  // Of the first step.
  int64_t step_bytes;
  int strips, steps, part_steps, span_shift, team_threads;
  int x_bytes, warp_bytes, stage_bytes, team_bytes;  // In shared memory.
  Header header;
  Output<Element> output;
  Patch* partials;  // Null unless the parts of k meet in a second kernel.
};

extern __shared__ __align__(128) unsigned char memory[];

__device__ void copy(uint32_t to, const void* from, bool is_inside = true) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(to), "l"(from),
               "r"(is_inside ? 16 : 0)
               : "memory");
}

// Keeps the compiler from working a value out afresh in each step.
__device__ uint32_t kept(uint32_t value) {
  asm volatile("" : "+r"(value));
  return value;
}

__device__ void meet(const Arguments& a, int team) {
  if (a.team_threads > 32)
    asm volatile("bar.sync %0, %1;" ::"r"(1 + team), "r"(a.team_threads) : "memory");
  __syncwarp();
}

__device__ int first_strip() { return (blockIdx.y * blockDim.y + threadIdx.y) * STRIPS; }
__device__ int strip_record_bytes(const Arguments& a) {
  return 4 * record_bytes(FORMAT) >> a.span_shift;
}

class WeightLoader {
 public:
  // A warp past the last strip repeats another's work.
  __device__ WeightLoader(const Arguments& a, int expert, int step)
      : distance_(blockDim.z * a.step_bytes) {
    const int64_t strip = min(first_strip(), a.strips - STRIPS);
    const int64_t start = (expert * int64_t{a.steps} + step) * a.step_bytes + 16 * threadIdx.x;
    codes_ = a.codes + start + strip * code_bytes(FORMAT);
    records_ = a.records + start + strip * strip_record_bytes(a);
    has_record_ = 16 * threadIdx.x < STRIPS * strip_record_bytes(a);
    place_ = kept(a.x_bytes + threadIdx.y * a.warp_bytes + 16 * threadIdx.x);
  }

  __device__ void load_next(uint32_t stage) {
#pragma unroll
    for (int byte = 0; byte < own_code_bytes; byte += 512)
      copy(stage + place_ + byte, codes_ + byte);
    if (has_record_) copy(stage + place_ + own_code_bytes, records_);
    codes_ += distance_;
    records_ += distance_;
    asm volatile("" : "+l"(codes_), "+l"(records_));  // Or each step would multiply afresh.
  }

 private:
  const unsigned char *codes_, *records_;
  int64_t distance_;
  uint32_t place_;
  bool has_record_;
};

// Sixteen lanes take a row, so the team takes two for each of its warps in one pass.
class RowLoader {
 public:
  __device__ RowLoader(const Arguments& a, const RowTile& tile)
      : count_(tile.count), end_(a.x.columns - threadIdx.x % 16 * 8) {
    const uint32_t unit = threadIdx.x % 16, first_row = 2 * threadIdx.y + threadIdx.x / 16;
    const auto set = [&](int pass, auto source_of) {
      const int row = first_row + 2 * pass * blockDim.y,
                source = source_of(tile.first + row, row < tile.count);
      starts_[pass] = a.x.data + 8 * unit + int64_t{max(source, 0)} * static_cast<int>(a.x.stride);
      existing_ |= uint32_t{source >= 0} << pass;
      places_[pass] = row * row_bytes + 16 * (unit ^ row & 7);
    };
    if (a.x.is_gathered()) {
      for_each_pass([&](int pass) {
        set(pass, [&](int row, bool exists) { return a.x.source_of(row, exists); });
      });
    } else {
      for_each_pass(
          [&](int pass) { set(pass, [](int row, bool exists) { return exists ? row : -1; }); });
    }
  }

  __device__ void load(uint32_t stage, int step) const {
    const int term = step * step_terms;
    const uint32_t wanted = term < end_ ? existing_ : 0;
    for_each_pass([&](int pass) {
      copy(stage + places_[pass], starts_[pass] + term, (wanted >> pass & 1) != 0);
    });
  }

 private:
  // Their number is rounded up to a power of two, for fewer branches.
  template <class Visit>
  __device__ void for_each_pass(Visit visit) const {
#pragma unroll
    for (int pass = 0; pass < MOST_PASSES; ++pass) {
      if (pass > 0 && (pass & (pass - 1)) == 0 && 2 * pass * blockDim.y >= count_) break;
      visit(pass);
    }
  }

  const Element* starts_[MOST_PASSES];

  uint32_t places_[MOST_PASSES];
  uint32_t existing_ = 0;  // A bit for each pass.
  int count_, end_;
};

// `rows` are what the lane names to ldmatrix, for each 8 rows by the first 32 terms.
template <bool has_one_record>
__device__ void multiply(const Arguments& a, Sums& sums, uint32_t stage,
                         const uint32_t (&rows)[eights], uint32_t own) {
  const auto* const codes =
      static_cast<const unsigned char*>(__cvta_shared_to_generic(stage + own));
  const int records_apart = has_one_record ? record_bytes(FORMAT) : strip_record_bytes(a);
  constexpr int unrolling = has_one_record ? 2 : 1;
#pragma unroll unrolling
  for (int half = 0; half < 2; ++half) {
    Weights::Codes words[STRIPS];
#pragma unroll
    for (int strip = 0; strip < STRIPS; ++strip) {
      words[strip] = Weights::read_codes(codes + (2 * strip + half) * (code_bytes(FORMAT) / 2));
    }
#pragma unroll
    for (int quarter = 0; quarter < 2; ++quarter) {
      kit::Packet<uint32_t, 4> x[eights];
#pragma unroll
      for (int eight = 0; eight < eights; ++eight) {
        x[eight] =
            kit::detail::load_matrices<false>((stage + rows[eight] ^ 64 * quarter) + 128 * half);
      }
      const int record = has_one_record ? 0 : (2 * half + quarter) >> a.span_shift;
#pragma unroll
      for (int strip = 0; strip < STRIPS; ++strip) {
        const Weights converter(codes + own_code_bytes + strip * records_apart +
                                record * record_bytes(FORMAT));
#pragma unroll
        for (int slice = 0; slice < 2; ++slice) {
          uint32_t weights[4];
          converter.convert(words[strip], 2 * quarter + slice, weights);
#pragma unroll
          for (int eight = 0; eight < eights; ++eight) {
            kit::detail::mma<Element>(sums[eight * STRIPS + strip].elements, weights,
                                      &x[eight][2 * slice]);
          }
        }
      }
    }
  }
}

__device__ void add_up_steps(const Arguments& a, const RowTile& tile, Sums& sums) {
  const int teams = blockDim.z, end = min((blockIdx.z + 1) * a.part_steps, a.steps);
  const int team = __shfl_sync(~0U, threadIdx.z, 0);  // This shows the compiler that lanes agree.
  int step = blockIdx.z * a.part_steps + team;
  // A team with a step fewer than the first one meets as often all the same, while it would be
  // idle. Otherwise compute-sanitizer's racecheck loses count, and overlooks the block's next
  // barrier.
  const auto keep_count = [&] {
    if (step - team < end) meet(a, team), meet(a, team);
  };
  if (step >= end) return keep_count();
  uint32_t stage = __cvta_generic_to_shared(memory) + team * a.team_bytes;
  const uint32_t both_stages = kept(2 * stage + a.stage_bytes);

  WeightLoader weights(a, tile.expert, step);
  weights.load_next(stage);
  const RowLoader x(a, tile);
  x.load(stage, step);
  kit::commit_copies();
  const auto load = [&](uint32_t to, int later_step) {
    if (later_step < end) {
      weights.load_next(to);
      x.load(to, later_step);
    }
    kit::commit_copies();
  };
  load(both_stages - stage, step + teams);

  const uint32_t own = kept(a.x_bytes + threadIdx.y * a.warp_bytes);
  uint32_t rows[eights];
#pragma unroll
  for (int eight = 0; eight < eights; ++eight) {
    const uint32_t row =
        min(8 * eight + threadIdx.x % 8, tile.count - 1);  // Absent rows repeat the last.
    rows[eight] = kept(row * row_bytes + 16 * (threadIdx.x / 8 ^ row % 8));
  }
#pragma unroll 1
  for (; step < end; step += teams, stage = both_stages - stage) {
    asm volatile("cp.async.wait_group 1;" ::: "memory");
    meet(a, team);
    // With few rows, reading scales for each 32 terms would be a fifth of the instructions.
    if (FORMAT == weight_only::int4 && ROWS <= 16 && a.span_shift == 2) {
      multiply<true>(a, sums, stage, rows, own);
    } else {
      multiply<false>(a, sums, stage, rows, own);
    }
    meet(a, team);
    load(stage, step + 2 * teams);
  }
  keep_count();
}

#if __CUDA_ARCH__ >= 900
// Where blocks split k in a cluster, the others send their sums to the first.
class Exchange {
 public:
  __device__ Exchange(const Arguments& a, const RowTile& tile)
      : is_used_(gridDim.z > 1 && a.partials == nullptr),
        part_size_((tile.count + 7) / 8 * STRIPS * blockDim.y * 32),
        inbox_(reinterpret_cast<float4*>(memory + blockDim.z * a.team_bytes)) {
    if (!is_used_) return;
    if (threadIdx.x + threadIdx.y + threadIdx.z == 0) {
      full().initialize(1);
      full().arrive_expecting((gridDim.z - 1) * part_size_ * sizeof(Patch));
    }
    kit::cluster_publish_barriers();
  }

  __device__ void wait_for_cluster() const {
    if (is_used_) kit::cluster_wait();
  }

  // Whether this block goes on with the patch.
  __device__ bool add_parts(Patch& sum, int patch) const {
    if (!is_used_) return true;
    float4* const own = inbox_ + (patch * blockDim.y + threadIdx.y) * 32 + threadIdx.x;
    if (blockIdx.z > 0) {
      kit::send_to_block(0, own[(blockIdx.z - 1) * part_size_], kit::bit_cast<float4>(sum), full());
      return false;
    }
    full().wait(0);
    sum = sum_of(reinterpret_cast<const Patch*>(own), gridDim.z - 1, part_size_, sum);
    return true;
  }

 private:
  __device__ kit::Barrier& full() const {
    return *reinterpret_cast<kit::Barrier*>(inbox_ + (gridDim.z - 1) * part_size_);
  }

  bool is_used_;
  int part_size_;
  float4* inbox_;
};
#else
struct Exchange {
  __device__ Exchange(const Arguments&, const RowTile&) {}
  __device__ void wait_for_cluster() const {}
  __device__ bool add_parts(Patch&, int) const { return true; }
};
#endif

__global__ void __launch_bounds__(THREADS, BLOCKS) KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  __builtin_assume(threadIdx.x < 32);
#if __CUDA_ARCH__ >= 900
  const kit::NextKernel next = kit::wait_for_previous_kernel();
#endif
  const RowTile tile = row_tile<ROWS>(a.groups, blockIdx.x);
  if (tile.count == 0) return;
  const uint32_t found = a.header.read();
  const Exchange exchange(a, tile);
  Sums sums = {};
  if (tile.expert >= 0) add_up_steps(a, tile, sums);
  const Patch start = kit::filled<4>(a.header.matches(found) ? 0 : NAN);

  // Each team's stages become [warp][patch][lane], and the teams share the patches out.
  Patch* const staged = reinterpret_cast<Patch*>(memory) + threadIdx.y * patches * 32 + threadIdx.x;
  const int teams_apart = a.team_bytes / sizeof(Patch);
#pragma unroll
  for (int i = 0; i < patches; ++i)
    kit::store(staged[threadIdx.z * teams_apart + 32 * i].elements, sums[i]);
  __syncthreads();
  exchange.wait_for_cluster();
#if __CUDA_ARCH__ >= 900
  next.start_if_brief(2 * patches / blockDim.z);
#endif
#pragma unroll 1
  for (int i = threadIdx.z; i < (tile.count + 7) / 8 * STRIPS; i += blockDim.z) {
    const int strip = first_strip() + i % STRIPS, row = i / STRIPS * 8;
    Patch sum = sum_of(staged + 32 * i, blockDim.z, teams_apart, start);
    if (!exchange.add_parts(sum, i) || strip >= a.strips) continue;
    if (a.partials == nullptr) {
      a.output.store(sum, tile.expert, strip, tile.first + row, tile.count - row);
    } else {
      const int eight = blockIdx.z * ((a.groups.rows + 7) / 8) + (tile.first + row) / 8;
      kit::store(a.partials[(eight * a.strips + strip) * 32 + threadIdx.x].elements, sum);
    }
  }
}
