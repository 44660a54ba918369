// What an instruction's handler works with: its operands, and one execution of it by one warp.
#pragma once

#include <functional>
#include <utility>

#include "emulator/core/fault.hpp"
#include "emulator/core/machine.hpp"
#include "emulator/reports/counts.hpp"

namespace warpwright::emulator {

// A register, an immediate or a constant. The sign and inversion that the operand asks for come
// down to (value & keep ^ flip) + increment.
struct Source {
  enum class Kind : uint8_t { reg, immediate, constant };

  Kind kind = Kind::reg;
  Slot slot;           // For a constant, the register that indexes the bank.
  uint64_t value = 0;  // The immediate, or the offset in the bank.
  int bank = 0;
  uint64_t keep = ~uint64_t{0};
  uint64_t flip = 0;
  uint32_t increment = 0;

  static Source of(Slot slot) { return {.slot = slot}; }
  Source without_sign() const { return {kind, slot, value, bank}; }
  Source without_bars() const { return {kind, slot, value, bank, ~uint64_t{0}, flip}; }
  bool is_plain() const { return keep == ~uint64_t{0} && flip == 0; }
};

struct Predicate {
  Slot slot = Slot::always();
  bool invert = false;
};

// base * scale + uniform + offset, where either register may be a pair.
struct Address {
  Slot base;
  Slot uniform;
  bool wide_base = false;
  bool wide_uniform = false;
  uint32_t scale = 1;
  int64_t offset = 0;
};

// Reading an operand collects its taint, and writing a result passes on all that was collected. A
// handler that knows better gives the result's taint itself.
class Step {
 public:
  Step(Warp& warp, uint32_t offset) : warp(warp), offset(offset) {}

  Lanes read(const Source& source);
  WideLanes read_wide(const Source& source);
  LaneMask test(const Predicate& predicate);
  const Taint& taint_of(const Source& source) const {
    return warp.registers.taint(source.kind == Source::Kind::reg ? source.slot : Slot());
  }
  const Taint& taint_of(const Predicate& source) const { return warp.registers.taint(source.slot); }

  void write(Slot slot, const Lanes& value) { write(slot, value, collected.spread()); }
  void write(Slot slot, const Lanes& value, const Taint& taint);
  void write_wide(Slot slot, const WideLanes& value);
  void set(Slot slot, LaneMask value) { set(slot, value, collected); }
  void set(Slot slot, LaneMask value, const Taint& taint);

  // For a fault that need not end the launch, unlike one that is thrown. This returns if the user
  // has suppressed it or asked to go on, and otherwise throws its report.
  [[gnu::cold]] void report(const Fault& fault) const;
  // Likewise for a Fault that `test` throws. False if there was one.
  template <typename Test>
  bool check(Test test) const {
    try {
      test();
      return true;
    } catch (const Fault& fault) {
      report(fault);
      return false;
    }
  }

  // For values that steer the machine. `use` completes "uninitialized data ...".
  void require_defined(const Taint& taint, const char* use);
  WideLanes addresses(const Address& address);
  uint32_t scalar(const Source& source);  // From the first active lane.
  uint64_t wide_scalar(Slot pair);
  void require_whole_warp() const;

  // The instruction cannot finish yet, and runs again later. `what` completes "waits for ...".
  void stall(const char* what);
  // It has finished, but found that what the warp is waiting for has not happened.
  void poll(const char* what) { warp.stalled_on = what; }

  Block& block() const { return warp.block; }
  Cluster& cluster() const { return warp.block.cluster; }
  Grid& grid() const { return warp.block.cluster.grid; }
  // The profile's, for this instruction. Null if there is no profile.
  Counts* counts() const {
    return grid().counts != nullptr ? grid().counts + offset / sass::instruction_bytes : nullptr;
  }

  Warp& warp;
  const uint32_t offset;
  LaneMask lanes = 0;  // On the running path, and with a true guard.
  int lane = -1;       // The one to blame for a fault; by default the first.
  Taint guard_taint;
  Taint collected;
  bool finished = true;
  uint32_t cycles = 1;              // The least that the instruction takes.
  std::optional<Moment> completes;  // Asynchronous work that this instruction's scoreboard counts.

 private:
  Lanes word(const Source& source, int index);
  void set_taint(Slot slot, LaneMask written, const Taint& taint);
};

using Handler = std::function<void(Step&)>;

}  // namespace warpwright::emulator
