// The distances, in cycles, that instructions of fixed latency must keep. The data is a chip's
// .timing file, which build_tools/derive_timing.cpp measures in ptxas's output.
#pragma once

#include <string>
#include <string_view>
#include <unordered_map>

#include "asm/isa/chip.hpp"
#include "asm/isa/instruction.hpp"

namespace warpwright::sass {

enum class Hazard : uint8_t { read_after_write, write_after_write, write_after_read };

// Some operands pass through a pipe earlier or later than the others.
enum class Role : uint8_t { plain, guard, high, addend, addend_high, address, narrow };

struct Port {
  Symbol timing_class;
  Role role = Role::plain;
};

// Two accesses of one register, in the order in which they run.
struct Pairing {
  Hazard hazard = Hazard::read_after_write;
  RegisterFile file = RegisterFile::general;
  Port first;
  Port second;

  uint64_t key() const;
};

// "raw R imad_wide/high alu", as in the table.
std::string to_string(const Pairing& pairing);

// Where evidence is thin the two differ: the passes keep `safe`, and the checker asks for `least`.
struct Distance {
  int least = 1;
  int safe = 1;
};

class Timing {
 public:
  // No pairing needs more cycles than this.
  static constexpr int horizon = 48;

  static const Timing& of(const Chip& chip);
  explicit Timing(std::string_view table);

  Distance distance(const Pairing& pairing) const;

  // For an instruction that synchronizes or branches: the cycles until the next instruction, and
  // until the next one of variable latency. See issue_name().
  Distance stall(Symbol name) const;
  Distance settling(Symbol name) const;

 private:
  using Distances = std::unordered_map<uint64_t, Distance>;

  Distance estimate(const Pairing& pairing) const;

  Distances proven_;
  std::unordered_map<uint64_t, int> seen_;  // Too rarely to be taken for the least.
  Distances by_first_, by_second_;          // The range of the proven ones that share a port.
  Distances stalls_, settlings_;
};

// The opcode, with the modifier where that tells different operations apart: WARPGROUP.ARRIVE.
Symbol issue_name(const Instruction& instruction);

}  // namespace warpwright::sass
