// A block's part of a strip of whole sets, in shared memory. shared/walk.py defines the cells.
//
// Shared memory has a tile for each input, a row of sums for each column, a Cell for each cell, and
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
  kit::Divisor<uint32_t> spread, set_cells, channels;
  unsigned cells, all_cells;    // Of a strip, and of the tensor.
  kit::Divisor<uint32_t> team;  // The threads that add up a cell, a power of two up to 32.
  unsigned tile_bytes;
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

  __device__ Strip(const Holding& holding, const Array& x)
      : h_(holding),
        walk_(h_.columns, x.packet_size(), walk_order(h_)),
        first_cell_(h_.spread.divide(walk_.first_packet * walk_.width).quotient),
        cell_count_(min(h_.cells, h_.all_cells - first_cell_)),
        tiles_(kit::dynamic_shared_address()),
        sums_(kit::in_shared<float>(tiles_ + Inputs * h_.tile_bytes)),
        cells_(reinterpret_cast<Cell*>(sums_ + Access::size * block_size())),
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

  // Starts to copy all of this thread's packets.
  __device__ void fetch(const Array (&inputs)[Inputs]) const {
    for_each_slot([&](uint32_t slot, unsigned step) {
      const int64_t offset = walk_.offset(step);
      for (int i = 0; i < Inputs; ++i) {
        kit::copy_or_zero<16>(slot + i * h_.tile_bytes,
                              Array{inputs[i].data, inputs[0].type}.at(offset), true);
      }
    });
    kit::commit_copies();
  }

  // This is also a barrier, after which the Cells can be read.
  __device__ void wait_for_tiles() const {
    constexpr int whole_block = 1024;
    kit::wait_for_copies<0, whole_block>();
#if __CUDA_ARCH__ >= 900
    if (is_cluster()) kit::cluster_wait();
#endif
  }

  // Passes the values of each of this thread's packets, in each input.
  template <class Visit>
  __device__ void for_each_packet(const Array& x, Visit visit) const {
    for_each_slot([&](uint32_t slot, unsigned) { visit(read(x, slot).elements); });
  }

  // Writes the result, by the Cells' coefficients.
  __device__ void write(const Array& result) const {
    __syncthreads();
    const Values center = of_columns(&Cell::center), slope = of_columns(&Cell::slope);
    const Values offset = of_columns(&Cell::offset), scale = of_columns(&Cell::scale);
    for_each_slot([&](uint32_t slot, unsigned step) {
      const auto inputs = read(result, slot);
      Values values;
      for (int j = 0; j < Values::size; ++j) {
        values[j] = fmaf(inputs.elements[0][j] - center[j], slope[j], offset[j]);
        if constexpr (Inputs > 1) values[j] += inputs.elements[1][j] * scale[j];
      }
      Access::store(result, walk_.offset(step), values);
    });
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
#pragma unroll
    for (int j = 0; j < Values::size; ++j) {
      if (j < walk_.width) sums_[(walk_.x * walk_.width + j) * walk_.down + walk_.y] = values[j];
    }
    __syncthreads();
    const unsigned terms = h_.spread.value * walk_.down, size = h_.team.value;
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
      for (unsigned i = member; i < end; i += size) total += sums_[cell * terms + i];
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
  // A cluster's blocks are neighbours, but a Walk counts the strips first.
  __device__ static unsigned walk_order(const Holding& holding) {
    const auto [strip, part] = holding.parts.divide(blockIdx.x);
    return part * holding.columns.strips.value + strip;
  }

  __device__ float part_size(unsigned part) const {
    const Columns& c = h_.columns;
    return min(c.part_rows, c.rows - part * c.part_rows) * h_.spread.value;
  }

  template <class Visit>
  __device__ void for_each_slot(Visit visit) const {
    uint32_t slot = tiles_ + sizeof(Bytes16) * thread_index();
#pragma unroll 1
    for (unsigned step = 0; walk_.has(step); ++step, slot += sizeof(Bytes16) * block_size()) {
      visit(slot, step);
    }
  }

  struct Packets {
    Values elements[Inputs];
  };

  __device__ Packets read(const Array& x, uint32_t slot) const {
    Bytes16 words[Inputs];
    for (int i = 0; i < Inputs; ++i) {
      words[i] = kit::load(kit::in_shared<uint32_t>(slot + i * h_.tile_bytes));
    }
    Packets packets;
    for (int i = 0; i < Inputs; ++i) packets.elements[i] = x.unpack(words[i]);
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
  Walk walk_;
  unsigned first_cell_, cell_count_;
  uint32_t tiles_;
  float* sums_;
  Cell* cells_;
  Pair* parts_;
};

}  // namespace norms
