// One SASS instruction as data: nvdisasm's text, structured, plus the control fields it hides.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "asm/isa/symbol.hpp"

namespace warpwright::sass {

// R, UR, P, UP, and the convergence barriers B0 to B15.
enum class RegisterFile : uint8_t { general, uniform, predicate, uniform_predicate, barrier };

// The index of RZ, URZ, PT or UPT. URZ is 255 on every target, however that target encodes it.
constexpr int zero_index(RegisterFile file) {
  return file == RegisterFile::predicate || file == RegisterFile::uniform_predicate ? 7 : 255;
}

// A physical register, or an element of a named one that the allocator has yet to place.
struct Register {
  RegisterFile file = RegisterFile::general;
  uint16_t index = 255;   // The register's number; when named, the element within the variable.
  int32_t variable = -1;  // Which of the kernel's declared variables; -1 when physical.

  static constexpr Register physical(RegisterFile file, int index) {
    return {file, static_cast<uint16_t>(index), -1};
  }
  static constexpr Register named(RegisterFile file, int variable, int element) {
    return {file, static_cast<uint16_t>(element), variable};
  }
  static constexpr Register zero(RegisterFile file) { return physical(file, zero_index(file)); }

  constexpr bool is_named() const { return variable >= 0; }
  constexpr bool is_zero() const { return !is_named() && index == zero_index(file); }
  bool operator==(const Register&) const = default;
};

enum class OperandKind : uint8_t {
  reg,       // -|R1|.H0_H0, ~UR4, !P0, B1     base, the flags, suffixes
  integer,   // 0x10, -0x1                     value
  floating,  // 0.5, -INF, +QNAN               value: see Operand::real()
  constant,  // c[0x3][R2+0x10], c[0x0][UR4]   bank, base or uniform, value; flags, suffixes
             // cx[UR4][0x10]                  descriptor in place of bank
  memory,    // [R2.X4+UR4+0x10]               base with its suffixes, uniform, value
             // desc[UR4][R2.64+0x10]          descriptor too
             // gdesc[UR4].tnspB, desc[UR8]    name, uniform, value; suffixes follow the bracket
  target,    // a code address                 value: bytes from the start of the section; or label
  keyword,   // SR_TID.X, SRZ, PR, SB0, gsb0   name, dots included
  set,       // {4,2,1}                        value: a bit for each member
};

// The registers that an operand can hold.
enum class OperandPart : uint8_t { base, uniform, descriptor };

struct Operand {
  OperandKind kind = OperandKind::reg;
  bool negate = false;       // -x
  bool invert = false;       // ~x, or !x on a predicate
  bool absolute = false;     // |x|
  bool reuse = false;        // x.reuse
  bool after_space = false;  // Printed after a space, not a comma: `RET.REL.NODEC R4 0x0`.
  bool hexadecimal = false;  // An integer written in hex, which is refused where a float belongs.
  uint8_t bank = 0;
  int32_t label = -1;  // For the assembler, which sets a target's value from it before encoding.
  std::optional<Register> base;  // In an address, absent means RZ.
  std::optional<Register> uniform;
  std::optional<Register> descriptor;
  Symbol name;
  std::array<Symbol, 4> suffixes;  // Without dots, in printed order; the unused ones are empty.
  int64_t value = 0;

  static Operand of(Register reg) { return {.kind = OperandKind::reg, .base = reg}; }
  static Operand integer(int64_t value) { return {.kind = OperandKind::integer, .value = value}; }
  static Operand floating(double real) {
    return {.kind = OperandKind::floating, .value = std::bit_cast<int64_t>(real)};
  }
  static Operand constant(int bank, int64_t offset) {
    return {.kind = OperandKind::constant, .bank = static_cast<uint8_t>(bank), .value = offset};
  }
  static Operand keyword(Symbol name) { return {.kind = OperandKind::keyword, .name = name}; }

  // A float of any width is held as the bits of the equal double. A NaN keeps its sign, and its
  // payload starts at the top of the fraction. float_format.hpp converts to narrower bits.
  double real() const { return std::bit_cast<double>(value); }

  std::optional<Register>& part(OperandPart which) {
    if (which == OperandPart::base) return base;
    return which == OperandPart::uniform ? uniform : descriptor;
  }
  const std::optional<Register>& part(OperandPart which) const {
    if (which == OperandPart::base) return base;
    return which == OperandPart::uniform ? uniform : descriptor;
  }

  // False when there is no room for another.
  bool add_suffix(Symbol suffix) {
    const auto free = std::find(suffixes.begin(), suffixes.end(), Symbol());
    if (free != suffixes.end()) *free = suffix;
    return free != suffixes.end();
  }

  bool operator==(const Operand&) const = default;
};

// What the issue logic needs to know, since the hardware has no interlocks.
struct Control {
  static constexpr uint8_t no_scoreboard = 7;
  static constexpr int scoreboard_count = 6;

  uint8_t stall = 1;   // Cycles until the warp's next instruction, 0 to 15.
  bool yield = false;  // Encoded inverted, in bit 109. A stall of 0 or above 11 needs it.
  uint8_t write_scoreboard = no_scoreboard;  // Raised until the results are written.
  uint8_t read_scoreboard = no_scoreboard;   // Raised until the sources have been read.
  uint8_t wait_mask = 0;                     // A bit for each scoreboard to wait on first.

  bool operator==(const Control&) const = default;
};

// @P0 or @!UP1. An instruction without one has PT.
struct Guard {
  Register predicate = Register::zero(RegisterFile::predicate);
  bool invert = false;

  bool always() const { return predicate.is_zero() && !invert; }
  bool operator==(const Guard&) const = default;
};

// Modifiers and operands are exactly those that nvdisasm prints, in its order: what it leaves out
// (a default rounding mode, an unused carry predicate) is left out here.
struct Instruction {
  Guard guard;
  Symbol opcode;                  // IMAD
  std::vector<Symbol> modifiers;  // WIDE, U32
  std::vector<Operand> operands;
  Control control;

  template <typename Name>  // Symbol or text.
  bool has(const Name& modifier) const {
    return std::find(modifiers.begin(), modifiers.end(), modifier) != modifiers.end();
  }

  bool operator==(const Instruction&) const = default;
};

}  // namespace warpwright::sass
