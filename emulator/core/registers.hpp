// A warp's registers, with the taint that marks uninitialized data.
#pragma once

#include <string>

#include "asm/isa/instruction.hpp"
#include "emulator/core/lanes.hpp"

namespace warpwright::emulator {

// One numbering for all registers. A uniform register is stored like any other, with its value in
// every lane, so one handler serves an instruction and its uniform twin.
class Slot {
 public:
  static constexpr int first_uniform = 256;
  static constexpr int first_predicate = first_uniform + 80;  // The most that a chip has.
  static constexpr int first_uniform_predicate = first_predicate + 8;
  static constexpr int count = first_uniform_predicate + 8;

  constexpr Slot() = default;  // RZ
  explicit constexpr Slot(int index) : index_(index) {}
  explicit Slot(const sass::Register& physical);  // URZ becomes RZ, and UPT becomes PT.
  static constexpr Slot always() { return Slot(true_index); }

  constexpr int index() const { return index_; }
  constexpr bool is_fixed() const { return index_ == zero_index || index_ == true_index; }
  constexpr bool is_general() const { return index_ < first_uniform; }
  constexpr bool is_predicate() const { return index_ >= first_predicate; }
  constexpr bool is_uniform() const {
    return is_predicate() ? index_ >= first_uniform_predicate : !is_general();
  }
  // A later element of a wide operand.
  constexpr Slot operator+(int elements) const {
    return is_fixed() ? *this : Slot(index_ + elements);
  }
  std::string name() const;

 private:
  static constexpr int zero_index = 255;
  static constexpr int true_index = first_predicate + 7;

  int index_ = zero_index;
};

// Which bytes of a register derive from uninitialized data. Computing with them is allowed: a GEMM
// tile does so past the edge of its matrix.
struct Taint {
  // A code offset where memory was read, or this flag plus a slot that was never written.
  static constexpr uint32_t unwritten = 1U << 31;

  std::array<LaneMask, 4> bytes{};
  uint32_t origin = 0;

  static Taint whole(LaneMask lanes, uint32_t origin) {
    return {{lanes, lanes, lanes, lanes}, origin};
  }
  LaneMask lanes() const { return bytes[0] | bytes[1] | bytes[2] | bytes[3]; }
  Taint spread() const { return whole(lanes(), origin); }
  Taint only(LaneMask mask) const {
    return {{bytes[0] & mask, bytes[1] & mask, bytes[2] & mask, bytes[3] & mask}, origin};
  }
  Taint operator|(const Taint& other) const {
    Taint both{{}, lanes() != 0 ? origin : other.origin};
    for (int i = 0; i < 4; ++i) both.bytes[i] = bytes[i] | other.bytes[i];
    return both;
  }
  // For an operation that reads `count` bytes from `first` and mixes them.
  Taint field(int first, int count) const {
    LaneMask mask = 0;
    for (int i = first; i < first + count && i < 4; ++i) mask |= bytes[i];
    return whole(mask, origin);
  }
};

struct Registers {
  Registers();

  Lanes& value(Slot slot) { return values[slot.index()]; }
  const Lanes& value(Slot slot) const { return values[slot.index()]; }
  LaneMask& predicate(Slot slot) { return predicates[slot.index() - Slot::first_predicate]; }
  LaneMask predicate(Slot slot) const { return predicates[slot.index() - Slot::first_predicate]; }
  Taint& taint(Slot slot) { return taints[slot.index()]; }
  const Taint& taint(Slot slot) const { return taints[slot.index()]; }

  std::array<Lanes, Slot::first_predicate> values{};
  std::array<LaneMask, Slot::count - Slot::first_predicate> predicates{};
  std::array<Taint, Slot::count> taints;
};

}  // namespace warpwright::emulator
