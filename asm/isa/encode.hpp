// From an instruction to its form and its bits.
#pragma once

#include "asm/isa/table.hpp"

namespace warpwright::sass {

// Why a form cannot express an instruction. Later reasons mean that it came closer.
struct Mismatch {
  enum class Reason {
    operand_kind,
    foreign_mark,  // The form has no such modifier, sign, suffix or keyword.
    combination,   // It has all of them, but not together, not in that order, or needs more.
    guard,
    register_number,
    hexadecimal_float,
    float_range,
    integer_range,
    reuse,
  };

  Reason reason = Reason::operand_kind;
  const Form* form = nullptr;
  int operand = -1;
  Mark mark;                           // For foreign_mark.
  const Choice* choice = nullptr;      // For combination.
  const NumberField* field = nullptr;  // For integer_range.
  int64_t value = 0;                   // Likewise.
};

struct Match {
  const Form* form = nullptr;  // Null when none fits; `closest` then says why.
  Bits word = 0;               // Without the control fields.
  bool has_named_register = false;
  Mismatch closest;
};

// Named registers are encoded as zero, and without an address so are targets.
Match match(const Opcode& opcode, const Instruction& instruction, std::optional<uint64_t> address);

struct IntegerRange {
  __int128 least;
  __int128 most;
};

// Besides lying in this range, a value must be a multiple of 1 << field.shift.
IntegerRange range_of(const NumberField& field);

}  // namespace warpwright::sass
