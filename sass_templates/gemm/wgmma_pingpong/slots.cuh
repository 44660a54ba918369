// How a warp's pieces of C come, and its pieces of D leave. A piece is 16 rows by 64 columns.
//
// The pieces take a ring of slots in turn. TMA brings C into a slot, the warp overwrites it with D,
// and TMA stores that. TMA also does all the addressing, and cuts a piece at the matrix's edges.
#pragma once

#include "common/wgmma.cuh"

constexpr int piece_rows = 16, piece_columns = 64;

template <class Element, int Count>
class Slots {
 public:
  using Slot = kit::SharedTile<Element, piece_rows, piece_columns>;
  using Piece = kit::Operand<Element, piece_columns>;
  static constexpr int count = Count;

  __device__ Slots(Slot (&slots)[Count], kit::Barrier (&full)[Count])
      : slots_(slots), full_(full) {}

  // All lanes call each of these. A slot is `ahead` of the current one.
  // C is read once, so L2 should drop it before the operands.
  __device__ void request(int ahead, const kit::TensorMap* map, int3 at) const {
    const uint32_t index = (used_ + ahead) % Count;
    if (!kit::elect_one()) return;
    wait_for_stores<0>();
    full_[index].arrive_expecting(sizeof(Slot));
    asm volatile(
        "{ .reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy;"
        "  cp.async.bulk.tensor.3d.shared::cluster.global.mbarrier::complete_tx::bytes"
        ".L2::cache_hint [%0], [%1, {%2, %3, %4}], [%5], policy; }" ::"r"(
            kit::shared_address(&slots_[index])),
        "l"(map), "r"(at.x), "r"(at.y), "r"(at.z), "r"(full_[index].address())
        : "memory");
  }

  // For a piece that has no slot yet.
  __device__ static void prefetch(const kit::TensorMap* map, int3 at) {
    if (!kit::elect_one()) return;
    asm volatile("cp.async.bulk.prefetch.tensor.3d.L2.global [%0, {%1, %2, %3}];" ::"l"(map),
                 "r"(at.x), "r"(at.y), "r"(at.z));
  }

  // Either all pieces are requested and read, or none is.
  __device__ Piece read() const {
    full_[used_ % Count].wait(used_ / Count % 2);
    return kit::load_operand(current(), 0);
  }

  // Returns the current slot once the warp may write it.
  __device__ Slot& claim() const {
    if (kit::elect_one()) wait_for_stores<Count - 1>();
    __syncwarp();
    return current();
  }

  // Stores through the claimed slot, and moves on to the next.
  __device__ void store(const Piece& piece, const kit::TensorMap* map, int3 at) {
    kit::store_operand(current(), 0, piece);
    kit::fence_for_async_readers();
    __syncwarp();
    if (kit::elect_one()) {
      kit::store_box(map, at, &current());
      asm volatile("cp.async.bulk.commit_group;" ::: "memory");
    }
    ++used_;
  }

  // Shared memory must outlast TMA's reads of it.
  __device__ void drain() const {
    if (kit::elect_one()) wait_for_stores<0>();
  }

 private:
  __device__ Slot& current() const { return slots_[used_ % Count]; }

  // Until all but the `Later` ones have read their slots.
  template <int Later>
  __device__ static void wait_for_stores() {
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Later) : "memory");
  }

  Slot (&slots_)[Count];
  kit::Barrier (&full_)[Count];
  uint32_t used_ = 0;
};
