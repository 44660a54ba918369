// A block's part of a strip of whole sets, in shared memory. shared/walk.py defines the cells.
//
// Shared memory has a tile for each input, each thread's sums, a Cell for each cell, and
// each cell's parts from all the blocks of the cluster. A thread reads only its own packets of a
// tile, so those need no barrier.
#pragma once

#include "common/async_copy.cuh"
#include "norm/shared/walk.cuh"
#if __CUDA_ARCH__ >= 900
#include "common/cluster.cuh"
#endif

namespace norms {

struct Holding {
  Columns columns;
  kit::Divisor<uint32_t> parts;  // The blocks of a cluster.
  kit::Divisor<uint32_t> down, spread, set_cells, channels;
  unsigned cells, all_cells;    // Of a strip, and of the tensor.
  kit::Divisor<uint32_t> team;  // The threads that add up a cell, a power of two up to 32.
  unsigned tile_bytes;
  unsigned resident, prefetches;  // The blocks that run at once, and a thread's rows to prefetch.
};

// The result is (x - center) slope + offset + dy scale.
struct Cell {
  float center, slope, offset, scale;
  float gain, bias, rstd, squares;
  Pair total;  // Of its parts.
};

template <int Inputs>
class Strip {
 public:
  using Values = Access::Values;

  // All inputs have the type of the first.
  __device__ Strip(const Holding& holding, const Array (&inputs)[Inputs])
      : h_(holding),
        inputs_(inputs),
        walk_(h_.columns, inputs[0].packet_size(), walk_order(h_, blockIdx.x)),
        first_cell_(h_.spread.divide(walk_.first_packet * walk_.width).quotient),
        cell_count_(min(h_.cells, h_.all_cells - first_cell_)),
        tiles_(kit::dynamic_shared_address()),
        sums_(kit::in_shared<float>(tiles_ + Inputs * h_.tile_bytes)),
        cells_(reinterpret_cast<Cell*>(sums_ + Access::size * sums_pitch())),
        parts_(reinterpret_cast<Pair*>(cells_ + h_.cells)) {
#if __CUDA_ARCH__ >= 900
    if (!is_cluster()) return;
    if (thread_index() == 0) {
      arrivals().initialize(1);
      arrivals().arrive_expecting(h_.parts.value * cell_count_ * sizeof(Pair));
    }
    kit::cluster_publish_barriers();
#endif
  }

  __device__ bool is_first_part() const { return walk_.part == 0; }
  __device__ bool has_groups() const { return h_.set_cells.value > 1; }
  // The elements of this block's part of a cell, of a cell, and of a set.
  __device__ float part_size() const { return part_size(walk_.part); }
  __device__ float cell_size() const { return h_.columns.rows * h_.spread.value; }
  __device__ float set_size() const { return cell_size() * h_.set_cells.value; }

  __device__ void start_copies() const {
#pragma unroll 1
    for (unsigned batch = 0; batch < batches_in_flight; ++batch) copy(batch);
  }

  // Copies the rest, and sums while it does. As each batch of this thread's packets lands, `visit`
  // gets a function that passes their values, in each input.
  template <class Visit>
  __device__ void for_each_batch(Visit visit) const {
    const unsigned batches = walk_.trips(batch_size);
#pragma unroll 1
    for (unsigned batch = 0; batch < batches; ++batch) {
      kit::wait_for_copies<batches_in_flight - 1, kit::warp_size>();
      copy(batch + batches_in_flight);
      visit([&](auto use) {
        for_each_step(batch, [&](unsigned step) { use(read(step).elements); });
      });
    }
    prefetch_for_successor();
  }

  // Once it has landed. Zeros for a thread that has no rows.
  __device__ Values first_packet() const { return walk_.has(0) ? read(0).elements[0] : Values{}; }

  // Writes the result, by the Cells' coefficients.
  __device__ void write(const Array& result) const {
    __syncthreads();
    const Values center = of_columns(&Cell::center), slope = of_columns(&Cell::slope);
    const Values offset = of_columns(&Cell::offset), scale = of_columns(&Cell::scale);
#pragma unroll 1
    for (unsigned step = 0; walk_.has(step); ++step) {
      const auto inputs = read(step);
      Values values;
      for (int j = 0; j < Values::size; ++j) {
        values[j] = fmaf(inputs.elements[0][j] - center[j], slope[j], offset[j]);
        if constexpr (Inputs > 1) values[j] += inputs.elements[1][j] * scale[j];
      }
      Access::store({result.data, inputs_[0].type}, walk_.offset(step), values);
    }
  }

  // One member of the Cell of each of this thread's columns.
  __device__ Values of_columns(float Cell::*member) const {
    Values values;
#pragma unroll
    for (int j = 0; j < Values::size; ++j) {
      values[j] = cells_[h_.spread.divide(walk_.column(j)).quotient - first_cell_].*member;
    }
    return values;
  }

  struct Place {
    unsigned cell, channel, set;  // In the whole tensor.
  };

  // Deals the strip's Cells to the threads, the same way each time.
  template <class Visit>
  __device__ void for_each_cell(Visit visit) const {
#pragma unroll 1
    for (unsigned i = thread_index(); i < cell_count_; i += block_size()) {
      const unsigned cell = first_cell_ + i;
      visit(cells_[i],
            Place{cell, h_.channels.divide(cell).remainder, h_.set_cells.divide(cell).quotient});
    }
  }

  // Adds up the threads' values for each Cell, and passes it with its total to one thread. What
  // `use` writes can be read by all afterwards.
  template <class Use>
  __device__ void add_up(const Values& values, Use use) const {
    const bool is_one_cell = h_.columns.is_upright;  // All columns of a thread.
    float of_thread = 0;
#pragma unroll
    for (int j = 0; j < Values::size; ++j) {
      if (j >= walk_.width) break;
      of_thread += values[j];
      if (!is_one_cell) sums_[j * sums_pitch() + thread_index()] = values[j];
    }
    if (is_one_cell) sums_[thread_index()] = of_thread;
    __syncthreads();
    const unsigned terms = (is_one_cell ? 1 : h_.spread.value) * walk_.down, size = h_.team.value;
    const unsigned whole_warps = block_size() / kit::warp_size * kit::warp_size;
    const unsigned teams = h_.team.divide(whole_warps).quotient;
    const auto [team, member] = h_.team.divide(thread_index());
    // A warp goes on while its first team has a cell.
    const unsigned later = h_.team.divide(thread_index() % kit::warp_size).quotient;
#pragma unroll 1
    for (unsigned cell = team; team < teams && cell - later < cell_count_; cell += teams) {
      const unsigned end = cell < cell_count_ ? terms : 0;
      float total = 0;
#pragma unroll 4
      for (unsigned i = member; i < end; i += size) total += sums_[place_of_sum(cell * terms + i)];
#pragma unroll 1
      for (unsigned distance = 1; distance < size; distance *= 2) {
        total += __shfl_xor_sync(~0U, total, distance);
      }
      if (member == 0 && cell < cell_count_) use(cells_[cell], total);
    }
    __syncthreads();
  }

  // Adds up two values for each Cell, and gives every block the part that `make` makes of them.
  template <class Make>
  __device__ void exchange(const Values& first, const Values& second, Make make) const {
    add_up(first, [](Cell& cell, float total) { cell.total.first = total; });
#if __CUDA_ARCH__ >= 900
    if (is_cluster()) kit::cluster_wait();
#endif
    add_up(second, [&](Cell& cell, float total) {
      send(parts_[(&cell - cells_) * h_.parts.value + walk_.part],
           make(cell, Pair{cell.total.first, total}));
    });
#if __CUDA_ARCH__ >= 900
    if (is_cluster()) arrivals().wait(0);
#endif
  }

  template <class Visit>
  __device__ void for_each_member(unsigned set, Visit visit) const {
    const Cell* const members = cells_ + (set * h_.set_cells.value - first_cell_);
#pragma unroll 1
    for (unsigned i = 0; i < h_.set_cells.value; ++i) visit(members[i]);
  }

  // Passes each block's part of the cell, with its number of elements.
  template <class Visit>
  __device__ void for_each_part(const Cell& cell, Visit visit) const {
#pragma unroll 1
    for (unsigned part = 0; part < h_.parts.value; ++part) {
      visit(parts_[(&cell - cells_) * h_.parts.value + part], part_size(part));
    }
  }

 private:
  // A thread has 12 packets in flight, and so an SM about 96 KB.
  static constexpr unsigned batch_size = 4 / Inputs, batches_in_flight = 3;

  // A cluster's blocks are neighbours, but a Walk counts the strips first.
  __device__ static unsigned walk_order(const Holding& holding, unsigned block) {
    const auto [strip, part] = holding.parts.divide(block);
    return part * holding.columns.strips.value + strip;
  }

  __device__ float part_size(unsigned part) const {
    const Columns& c = h_.columns;
    return min(c.part_rows, c.rows - part * c.part_rows) * h_.spread.value;
  }

  // The one more puts a thread's columns into different banks.
  __device__ static unsigned sums_pitch() { return block_size() + 1; }
  // Of the terms that add_up() adds, counted down each column in turn.
  __device__ unsigned place_of_sum(unsigned term) const {
    const auto [column, y] = h_.down.divide(term);
    const unsigned x = column >> (walk_.width == 4 ? 2 : 3), j = column & (walk_.width - 1);
    return h_.columns.is_upright ? term : j * sums_pitch() + y * walk_.across + x;
  }

  template <class Visit>
  __device__ void for_each_step(unsigned batch, Visit visit) const {
#pragma unroll
    for (unsigned i = 0; i < batch_size; ++i) {
      if (!walk_.has(batch * batch_size + i)) break;
      visit(batch * batch_size + i);
    }
  }

  __device__ uint32_t slot(unsigned step, int input) const {
    return tiles_ + input * h_.tile_bytes +
           sizeof(Bytes16) * (step * block_size() + thread_index());
  }
  __device__ const char* source(int input, int64_t offset) const {
    return Array{inputs_[input].data, inputs_[0].type}.at(offset);
  }

  __device__ void copy(unsigned batch) const {
    for_each_step(batch, [&](unsigned step) {
      const int64_t offset = walk_.offset(step);
      for (int i = 0; i < Inputs; ++i)
        kit::copy_or_zero<16>(slot(step, i), source(i, offset), true);
    });
    kit::commit_copies();
  }

  // Memory would be idle while the blocks merge their sums. So each asks L2 for the first rows of
  // the block that will take its place.
  __device__ void prefetch_for_successor() const {
    const unsigned block = blockIdx.x + h_.resident;
    if (block >= gridDim.x) return;
    const Walk walk(h_.columns, walk_.width, walk_order(h_, block));
#pragma unroll 1
    for (unsigned step = 0; step < h_.prefetches && walk.has(step); ++step) {
      for (int i = 0; i < Inputs; ++i) kit::prefetch(source(i, walk.offset(step)));
    }
  }

  struct Packets {
    Values elements[Inputs];
  };

  __device__ Packets read(unsigned step) const {
    Bytes16 words[Inputs];
    for (int i = 0; i < Inputs; ++i) {
      words[i] = kit::load(kit::in_shared<uint32_t>(slot(step, i)));
    }
    Packets packets;
    for (int i = 0; i < Inputs; ++i) packets.elements[i] = inputs_[0].unpack(words[i]);
    return packets;
  }

#if __CUDA_ARCH__ >= 900
  __device__ bool is_cluster() const { return h_.parts.value > 1; }
  __device__ static kit::Barrier& arrivals() {
    __shared__ kit::Barrier barrier;
    return barrier;
  }
  __device__ void send(Pair& place, Pair part) const {
    if (!is_cluster()) place = part;
#pragma unroll 1
    for (unsigned rank = 0; is_cluster() && rank < h_.parts.value; ++rank) {
      kit::send_to_block(rank, place, part, arrivals());
    }
  }
#else
  __device__ void send(Pair& place, Pair part) const { place = part; }
#endif

  const Holding& h_;
  const Array (&inputs_)[Inputs];
  Walk walk_;
  unsigned first_cell_, cell_count_;
  uint32_t tiles_;
  float* sums_;
  Cell* cells_;
  Pair* parts_;
};

}  // namespace norms
