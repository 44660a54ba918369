// The contents of an instruction table. docs/isa.md describes the text it is read from.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "asm/isa/float_format.hpp"
#include "asm/isa/instruction.hpp"

namespace warpwright::sass {

using Bits = unsigned __int128;

// Up to 64 bits of a word, not necessarily adjacent.
class BitField {
 public:
  void append(int first, int count) {
    runs_.push_back({first, width_, count == 64 ? ~uint64_t{0} : (uint64_t{1} << count) - 1});
    mask_ |= Bits{runs_.back().ones} << first;
    width_ += count;
  }

  int width() const { return width_; }
  Bits mask() const { return mask_; }
  uint64_t ones() const { return extract(mask_); }

  uint64_t extract(Bits word) const {
    uint64_t value = 0;
    for (const Run& run : runs_)
      value |= (static_cast<uint64_t>(word >> run.first) & run.ones) << run.shift;
    return value;
  }
  Bits place(uint64_t value) const {
    Bits word = 0;
    for (const Run& run : runs_) word |= Bits{value >> run.shift & run.ones} << run.first;
    return word;
  }

 private:
  struct Run {
    int first;  // In the word.
    int shift;  // In the value.
    uint64_t ones;
  };
  std::vector<Run> runs_;
  Bits mask_ = 0;
  int width_ = 0;
};

// A part of an instruction that is named and not counted.
struct Mark {
  enum class Kind : uint8_t { modifier, negate, invert, absolute, suffix, keyword };

  Kind kind = Kind::modifier;
  uint8_t operand = 0;  // Not for a modifier.
  Symbol name;          // Of a modifier, suffix or keyword.

  uint64_t key() const { return uint64_t{name.id()} << 16 | operand << 8 | static_cast<int>(kind); }
  bool operator==(const Mark&) const = default;
};

// Bits that select one sequence of marks. No mark belongs to two choices of a form.
struct Choice {
  struct Option {
    uint32_t value;
    std::vector<Mark> marks;
  };

  BitField bits;
  std::vector<Option> options;
  std::vector<int> option_of_value;  // -1 where the value is not legal.
  std::vector<uint64_t> owned;       // The keys of all marks, sorted.

  const Option* option_in(Bits word) const {
    const int index = option_of_value[bits.extract(word)];
    return index < 0 ? nullptr : &options[index];
  }
  bool owns(Mark mark) const { return std::binary_search(owned.begin(), owned.end(), mark.key()); }
};

// How many registers an operand spans, which may depend on its modifiers.
struct Width {
  BitField bits;
  std::vector<uint8_t> of_value;

  int in(Bits word) const { return of_value[bits.extract(word)]; }
};

struct RegisterField {
  OperandPart part = OperandPart::base;
  RegisterFile file = RegisterFile::general;
  BitField bits;  // All ones stand for the zero register. Empty when only `bias` is allowed.
  int bias = 0;
  bool inverted = false;
  int reuse_bit = 0;  // 0 when there is none.
  const Width* reads = nullptr;
  const Width* writes = nullptr;
};

// (bits << shift) + bias, or the bits of a float.
struct NumberField {
  BitField bits;
  int shift = 0;
  int64_t bias = 0;
  bool is_signed = false;
  FloatFormat format{};
};

struct OperandForm {
  OperandKind kind = OperandKind::reg;
  bool after_space = false;
  Symbol name;  // Before a bracket.
  std::vector<RegisterField> registers;
  NumberField value;
  NumberField bank;
};

struct Opcode;

// The instructions with one list of operand kinds whose words differ only in independent fields.
struct Form {
  static constexpr size_t most_marks = 32;

  const Opcode* opcode = nullptr;
  Bits fixed = 0;
  Bits fixed_mask = 0;  // All bits outside the fields and the control fields.
  std::optional<RegisterFile> guard;
  std::vector<const Choice*> choices;
  std::vector<OperandForm> operands;
  uint64_t shape = 0;  // See shape_of().
};

struct Opcode {
  Symbol name;
  bool variable_latency = false;   // On this target, whatever its class says.
  std::vector<const Form*> forms;  // The first that can express an instruction encodes it.
  std::vector<std::pair<Symbol, int>> modifier_ranks;  // Lower ranks are printed first.
  std::vector<std::pair<Symbol, int>> suffix_ranks;
};

inline constexpr int guard_bit = 12;
inline constexpr int control_bit = 105;
inline constexpr int first_reuse_bit = 122;

}  // namespace warpwright::sass
