#include "asm/syntax/printer.hpp"

#include <fmt/core.h>

#include <charconv>
#include <cmath>

#include "asm/isa/float_format.hpp"

namespace warpwright::sass {
namespace {

constexpr size_t instruction_column = 36;
constexpr int64_t quiet_nan_bits = 0x7ff8000000000000;

class Printer {
 public:
  Printer(std::string& out, const Kernel* kernel) : out_(out), kernel_(kernel) {}

  void reg(Register reg) {
    if (reg.is_named()) {
      if (kernel_ == nullptr) {
        out_ += fmt::format("variable{}[{}]", reg.variable, reg.index);
        return;
      }
      const Variable& variable = kernel_->variables[reg.variable];
      out_ += variable.name;
      if (variable.count > 1) out_ += fmt::format("[{}]", reg.index);
      return;
    }
    static constexpr std::string_view prefixes[] = {"R", "UR", "P", "UP", "B"};
    out_ += prefixes[static_cast<int>(reg.file)];
    if (reg.is_zero()) {
      out_ += is_predicate(reg) ? 'T' : 'Z';
    } else {
      digits(reg.index, 10);
    }
  }

  void instruction(const Instruction& instruction) {
    if (!instruction.guard.always()) {
      out_ += instruction.guard.invert ? "@!" : "@";
      reg(instruction.guard.predicate);
      out_ += ' ';
    }
    out_ += instruction.opcode.text();
    for (const Symbol modifier : instruction.modifiers) dotted(modifier);
    for (const Operand& each : instruction.operands) {
      if (&each != instruction.operands.data() && !each.after_space) out_ += ',';
      out_ += ' ';
      if (each.kind == OperandKind::integer && each.value < 0 && each.label < 0 &&
          moves_64_bits(instruction)) {
        out_ += "0x";
        digits(each.value, 16);
      } else {
        operand(each);
      }
    }
  }

  void statement(const Statement& statement) {
    const size_t start = out_.size();
    if (statement.kind == Statement::Kind::instruction) {
      control(statement);
    } else if (statement.tag >= 0) {
      out_ += fmt::format("{{tag={}}}", kernel_->labels[statement.tag].name);
    }
    out_.append(instruction_column - std::min(out_.size() - start, instruction_column - 1), ' ');
    if (statement.kind == Statement::Kind::raw) {
      const Word word = with_control(statement.raw, statement.instruction.control);
      out_ += fmt::format(".raw 0x{:016x}{:016x}", word.high, word.low);
    } else {
      instruction(statement.instruction);
    }
    out_ += " ;\n";
  }

 private:
  static bool moves_64_bits(const Instruction& instruction) {
    return instruction.opcode.text().ends_with("MOV") && instruction.has("64");
  }

  static bool is_predicate(Register reg) {
    return reg.file == RegisterFile::predicate || reg.file == RegisterFile::uniform_predicate;
  }

  void digits(uint64_t value, int base) {
    char text[20];
    out_.append(text, std::to_chars(text, text + sizeof text, value, base).ptr - text);
  }

  void hex(int64_t value) {
    out_ += value < 0 ? "-0x" : "0x";
    digits(value < 0 ? -static_cast<uint64_t>(value) : value, 16);
  }

  void dotted(Symbol name) {
    out_ += '.';
    out_ += name.text();
  }

  void suffixes(const Operand& operand) {
    for (const Symbol suffix : operand.suffixes) {
      if (!suffix.empty()) dotted(suffix);
    }
  }

  void real(const Operand& operand) {
    const double value = operand.real();
    const bool negative = operand.value < 0;
    if (std::isinf(value)) {
      out_ += negative ? "-INF" : "+INF";
    } else if ((operand.value & INT64_MAX) == quiet_nan_bits) {
      out_ += negative ? "-QNAN" : "+QNAN";
    } else if (std::isnan(value)) {  // nvdisasm drops the payload.
      const std::optional<uint32_t> single = narrow(operand.value, float32);
      out_ += single ? fmt::format("0F{:08X}", *single)
                     : fmt::format("0D{:016X}", static_cast<uint64_t>(operand.value));
    } else if (value == 0) {
      out_ += negative ? "-0.0" : "0";
    } else {
      char text[40];
      const auto style =
          std::abs(value) >= 1e9 ? std::chars_format::scientific : std::chars_format::general;
      out_.append(text, std::to_chars(text, text + sizeof text, value, style, 20).ptr - text);
    }
  }

  void address(const Operand& operand) {
    // A suffix belongs to the base register, unless the address has a name or is a constant's.
    const bool base_has_suffixes =
        operand.kind == OperandKind::memory && operand.name.empty() && !operand.suffixes[0].empty();
    const bool shows_base =
        operand.base || base_has_suffixes ||
        (operand.kind == OperandKind::memory && !operand.uniform && operand.value == 0);
    out_ += '[';
    if (shows_base) reg(operand.base.value_or(Register::zero(RegisterFile::general)));
    if (base_has_suffixes) suffixes(operand);
    if (operand.uniform) {
      if (shows_base) out_ += '+';
      reg(*operand.uniform);
    }
    if (operand.value != 0 || (!shows_base && !operand.uniform)) {
      if (shows_base || operand.uniform) out_ += '+';
      hex(operand.value);
    }
    out_ += ']';
  }

  void descriptor(std::string_view name, Register where) {
    out_ += name;
    out_ += '[';
    reg(where);
    out_ += ']';
  }

  void label(const Operand& operand) {
    out_ += "`(";
    out_ += kernel_->labels[operand.label].name;
    if (operand.value > 0) out_ += '+';
    if (operand.value != 0) hex(operand.value);
    out_ += ')';
  }

  void members(uint64_t set, bool descending) {
    for (bool first = true; set != 0; first = false) {
      const int member =
          descending ? static_cast<int>(std::bit_width(set)) - 1 : std::countr_zero(set);
      if (!first) out_ += ',';
      digits(member, 10);
      set ^= uint64_t{1} << member;
    }
  }

  void value(const Operand& operand) {
    if (operand.negate) out_ += '-';
    if (operand.invert) out_ += operand.base && is_predicate(*operand.base) ? '!' : '~';
    if (operand.absolute) out_ += '|';
    if (operand.kind == OperandKind::reg) {
      reg(operand.base.value_or(Register()));
    } else {
      if (operand.descriptor) {
        descriptor("cx", *operand.descriptor);
      } else {
        out_ += "c[";
        hex(operand.bank);
        out_ += ']';
      }
      address(operand);
    }
    const bool suffixes_last = operand.kind == OperandKind::reg && operand.base &&
                               operand.base->file == RegisterFile::general;
    if (!suffixes_last) suffixes(operand);
    if (operand.absolute) out_ += '|';
    if (operand.reuse) out_ += ".reuse";
    if (suffixes_last) suffixes(operand);
  }

  void operand(const Operand& operand) {
    if (operand.label >= 0 && kernel_ != nullptr) return label(operand);
    switch (operand.kind) {
      case OperandKind::reg:
      case OperandKind::constant:
        return value(operand);
      case OperandKind::integer:
      case OperandKind::target:
        return hex(operand.value);
      case OperandKind::floating:
        real(operand);
        return suffixes(operand);
      case OperandKind::memory:
        if (operand.descriptor) descriptor("desc", *operand.descriptor);
        out_ += operand.name.text();
        address(operand);
        if (operand.reuse) out_ += ".reuse";
        if (!operand.name.empty()) suffixes(operand);
        return;
      case OperandKind::keyword:
        out_ += operand.name.text();
        return;
      case OperandKind::set:
        out_ += '{';
        members(operand.value, true);
        out_ += '}';
        return;
    }
  }

  void control(const Statement& statement) {
    const Control& control = statement.instruction.control;
    out_ += "{= stall=";
    digits(control.stall, 10);
    if (control.yield) out_ += " yield";
    if (control.write_scoreboard != Control::no_scoreboard) {
      out_ += " write=";
      digits(control.write_scoreboard, 10);
    }
    if (control.read_scoreboard != Control::no_scoreboard) {
      out_ += " read=";
      digits(control.read_scoreboard, 10);
    }
    if (control.wait_mask != 0) {
      out_ += " wait=";
      members(control.wait_mask, false);
    }
    if (statement.tag >= 0) {
      out_ += " tag=";
      out_ += kernel_->labels[statement.tag].name;
    }
    if (statement.was >= 0) {
      out_ += " was=0x";
      digits(statement.was, 16);
    }
    out_ += '}';
  }

  std::string& out_;
  const Kernel* kernel_;
};

}  // namespace

std::string to_string(Register reg, const Kernel* kernel) {
  std::string text;
  Printer(text, kernel).reg(reg);
  return text;
}

std::string to_string(const Instruction& instruction, const Kernel* kernel) {
  std::string text;
  Printer(text, kernel).instruction(instruction);
  return text;
}

void print_statements(std::string& out, const Kernel& kernel, bool addresses) {
  Printer printer(out, &kernel);
  uint64_t address = 0;
  for (const Statement& statement : kernel.statements) {
    if (statement.is_label()) {
      out.append(kernel.labels[statement.label].name).append(":\n");
      continue;
    }
    out += "    ";
    if (addresses) out += fmt::format("/*{:04x}*/ ", address);
    printer.statement(statement);
    address += instruction_bytes;
  }
}

}  // namespace warpwright::sass
