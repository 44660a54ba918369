// Turns a decoded instruction into a handler. A binder takes the modifiers and operands that it
// understands; anything left over makes the instruction an error, never a guess.
#pragma once

#include <initializer_list>
#include <string_view>
#include <vector>

#include "asm/isa/float_format.hpp"
#include "emulator/core/step.hpp"

namespace warpwright::emulator {

class Decoder {
 public:
  using Names = std::initializer_list<std::string_view>;
  static constexpr int absent = -1;

  explicit Decoder(sass::Instruction instruction) : rest_(std::move(instruction)) {}

  std::string_view opcode() const { return rest_.opcode.text(); }

  bool take(std::string_view modifier);
  // Takes the first modifier that is among `names`, and returns its position there.
  int choose(Names names, int otherwise = absent);
  int require(Names names);
  std::string_view take_first();
  void ignore(Names names);  // For hints that do not change the result.

  // About the next operand.
  size_t operands_left() const { return rest_.operands.size() - next_; }
  bool at(sass::OperandKind kind) const;
  bool at_predicate() const;
  bool take_suffix(std::string_view suffix);
  int choose_suffix(Names names, int otherwise = absent);

  // Each takes the next operand.
  const sass::Operand& operand(sass::OperandKind kind);
  Slot destination();
  Predicate predicate();
  Predicate optional_predicate(bool otherwise = true);
  Slot optional_predicate_destination() { return optional_predicate().slot; }
  Source integer();
  Source real(sass::FloatFormat format = sass::float32);  // Two 16-bit immediates count as one.
  uint32_t immediate() { return operand(sass::OperandKind::integer).value; }
  uint32_t target() { return operand(sass::OperandKind::target).value; }
  std::string_view keyword() { return operand(sass::OperandKind::keyword).name.text(); }
  Address address(bool wide = false);

  [[noreturn]] void refuse(std::string_view what) const;
  void finish() const;

 private:
  sass::Operand& peek();
  Source source();

  sass::Instruction rest_;
  size_t next_ = 0;
};

struct Opcode {
  std::string_view name;
  Handler (*bind)(Decoder&);
};
using Opcodes = std::vector<Opcode>;

// The families, one to a file. A new one is added here and in families.cpp.
Opcodes atomic_opcodes();
Opcodes barrier_opcodes();
Opcodes bit_opcodes();
Opcodes control_opcodes();
Opcodes conversion_opcodes();
Opcodes extremum_opcodes();
Opcodes floating_opcodes();
Opcodes half_opcodes();
Opcodes integer_opcodes();
Opcodes load_store_opcodes();
Opcodes mbarrier_opcodes();
Opcodes mma_opcodes();
Opcodes move_opcodes();
Opcodes predicate_opcodes();
Opcodes tma_opcodes();
Opcodes warp_wide_opcodes();
Opcodes wgmma_opcodes();

// Throws a Fault that names what is not emulated.
Handler bind(const sass::Instruction& instruction);

}  // namespace warpwright::emulator
