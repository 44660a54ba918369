#include "asm/isa/encode.hpp"

#include "asm/isa/alias.hpp"
#include "asm/isa/isa.hpp"

namespace warpwright::sass {
namespace {

using Reason = Mismatch::Reason;

class MarkList {
 public:
  void add(Mark mark) {
    // No form has this many, so the marks that fit are enough to refuse the instruction.
    if (size_ < marks_.size()) marks_[size_++] = mark;
  }
  void clear() { size_ = 0; }
  std::span<const Mark> all() const { return {marks_.data(), size_}; }

 private:
  std::array<Mark, Form::most_marks> marks_;
  size_t size_ = 0;
};

MarkList marks_of(const Instruction& instruction) {
  MarkList marks;
  for (const Symbol modifier : instruction.modifiers) {
    if (!is_alias(instruction.opcode, modifier)) marks.add({Mark::Kind::modifier, 0, modifier});
  }
  for (uint8_t index = 0; const Operand& operand : instruction.operands) {
    if (operand.negate) marks.add({Mark::Kind::negate, index});
    if (operand.invert) marks.add({Mark::Kind::invert, index});
    if (operand.absolute) marks.add({Mark::Kind::absolute, index});
    if (operand.kind == OperandKind::keyword) marks.add({Mark::Kind::keyword, index, operand.name});
    for (const Symbol suffix : operand.suffixes) {
      if (!suffix.empty()) marks.add({Mark::Kind::suffix, index, suffix});
    }
    ++index;
  }
  return marks;
}

// One attempt to express an instruction in one form. Each step returns whether it succeeded.
class FormEncoder {
 public:
  FormEncoder(const Form& form, std::optional<uint64_t> address)
      : form_(form), address_(address), word_(form.fixed), mismatch_{.form = &form} {}

  bool encode(const Instruction& instruction, std::span<const Mark> marks) {
    if (instruction.operands.size() != form_.operands.size()) return false;
    if (!put_marks(marks) || !put_guard(instruction.guard)) return false;
    for (size_t index = 0; index < form_.operands.size(); ++index) {
      mismatch_.operand = static_cast<int>(index);
      if (!put_operand(form_.operands[index], instruction.operands[index])) return false;
    }
    return true;
  }

  Bits word() const { return word_; }
  bool saw_named_register() const { return named_; }
  const Mismatch& mismatch() const { return mismatch_; }

 private:
  bool refuse(Reason reason) {
    mismatch_.reason = reason;
    return false;
  }

  bool put_marks(std::span<const Mark> marks) {
    size_t claimed = 0;
    MarkList wanted;
    for (const Choice* choice : form_.choices) {
      wanted.clear();
      for (const Mark& mark : marks) {
        if (choice->owns(mark)) wanted.add(mark);
      }
      claimed += wanted.all().size();
      const auto option = std::ranges::find_if(choice->options, [&](const Choice::Option& known) {
        return std::ranges::equal(known.marks, wanted.all());
      });
      if (option == choice->options.end()) {
        mismatch_.choice = choice;
      } else {
        word_ |= choice->bits.place(option->value);
      }
    }
    if (claimed == marks.size()) return mismatch_.choice == nullptr || refuse(Reason::combination);
    mismatch_.mark = *std::ranges::find_if(marks, [&](Mark mark) {
      return std::ranges::none_of(form_.choices, [&](auto* choice) { return choice->owns(mark); });
    });
    return refuse(Reason::foreign_mark);
  }

  bool put_guard(const Guard& guard) {
    if (!form_.guard) return guard.always() || refuse(Reason::guard);
    const Register& predicate = guard.predicate;
    named_ |= predicate.is_named();
    const int index = predicate.is_named() ? 0 : predicate.index;
    if (index > 7 || (predicate.file != form_.guard && !predicate.is_zero()))
      return refuse(Reason::guard);
    word_ |= Bits(index | guard.invert << 3) << guard_bit;
    return true;
  }

  bool put_register(const RegisterField& field, Register reg) {
    if (reg.file != field.file) return refuse(Reason::operand_kind);
    if (field.bits.width() == 0) {
      return reg == Register::physical(field.file, field.bias) || refuse(Reason::register_number);
    }
    named_ |= reg.is_named();
    if (reg.is_named()) return true;
    const auto ones = static_cast<int>(field.bits.ones());
    const bool has_zero = field.file != RegisterFile::barrier;
    const bool zero = has_zero && reg.is_zero();
    const int value = zero ? ones : reg.index - field.bias;
    if (!zero && (value < 0 || value > ones - has_zero)) return refuse(Reason::register_number);

    // Some fields name two operands at once, which must then agree.
    const Bits placed = field.bits.place(field.inverted ? ~value : value);
    if (((word_ ^ placed) & field.bits.mask() & registers_) != 0)
      return refuse(Reason::register_number);
    registers_ |= field.bits.mask();
    word_ |= placed;
    return true;
  }

  bool put_registers(const OperandForm& form, const Operand& operand) {
    bool base_placed = !operand.base || operand.base->is_zero();
    bool reuse_placed = !operand.reuse;
    for (const RegisterField& field : form.registers) {
      const Register reg = operand.part(field.part).value_or(Register::zero(field.file));
      if (!put_register(field, reg)) return false;
      base_placed |= field.part == OperandPart::base;
      if (operand.reuse && field.reuse_bit != 0) {
        word_ |= Bits{1} << field.reuse_bit;
        reuse_placed = true;
      }
    }
    if (!base_placed) return refuse(Reason::operand_kind);
    return reuse_placed || refuse(Reason::reuse);
  }

  bool put_integer(const NumberField& field, int64_t value) {
    const auto [least, most] = range_of(field);
    const uint64_t offset = static_cast<uint64_t>(value) - field.bias;
    if (value < least || value > most || offset >> field.shift << field.shift != offset) {
      mismatch_.field = &field;
      mismatch_.value = value;
      return refuse(Reason::integer_range);
    }
    word_ |= field.bits.place(offset >> field.shift);
    return true;
  }

  bool put_float(const NumberField& field, const Operand& operand) {
    if (operand.kind == OperandKind::target) return refuse(Reason::operand_kind);
    const bool integer = operand.kind == OperandKind::integer;
    if (integer && operand.hexadecimal && operand.value != 0)
      return refuse(Reason::hexadecimal_float);
    const int64_t real =
        integer ? Operand::floating(static_cast<double>(operand.value)).value : operand.value;
    const auto bits = narrow(real, field.format);
    // Rounding a double to its upper word would lose far more than its author expects.
    const bool is_double = field.format.exponent_bits == float64_high.exponent_bits;
    if (!bits || (is_double && widen(*bits, field.format) != real))
      return refuse(Reason::float_range);
    word_ |= field.bits.place(*bits);
    return true;
  }

  bool put_operand(const OperandForm& form, const Operand& operand) {
    if (!put_registers(form, operand)) return false;
    switch (form.kind) {
      case OperandKind::reg:
      case OperandKind::keyword:
        return true;
      case OperandKind::floating:
        return put_float(form.value, operand);
      case OperandKind::target:
        if (operand.kind == OperandKind::floating) return refuse(Reason::operand_kind);
        return !address_ || put_integer(form.value, static_cast<int64_t>(operand.value - *address_ -
                                                                         instruction_bytes));
      default:
        if (operand.kind == OperandKind::floating) return refuse(Reason::operand_kind);
        return put_integer(form.bank, operand.bank) && put_integer(form.value, operand.value);
    }
  }

  const Form& form_;
  std::optional<uint64_t> address_;
  Bits word_;
  Bits registers_ = 0;  // The register fields filled so far.
  bool named_ = false;
  Mismatch mismatch_;
};

}  // namespace

IntegerRange range_of(const NumberField& field) {
  const __int128 count = __int128{1} << field.bits.width();
  // The bits of a whole register or pair are the same whether they are written signed or unsigned.
  const bool either = (field.bits.width() == 32 || field.bits.width() == 64) && field.shift == 0;
  const __int128 least = field.is_signed || either ? -count / 2 : 0;
  const __int128 most = field.is_signed && !either ? count / 2 - 1 : count - 1;
  return {(least << field.shift) + field.bias, (most << field.shift) + field.bias};
}

Match match(const Opcode& opcode, const Instruction& instruction, std::optional<uint64_t> address) {
  const uint64_t shape = shape_of(instruction.operands);
  const MarkList marks = marks_of(instruction);
  Mismatch closest;
  for (const Form* form : opcode.forms) {
    if (form->shape != shape) continue;
    FormEncoder encoder(*form, address);
    if (encoder.encode(instruction, marks.all()))
      return {form, encoder.word(), encoder.saw_named_register()};
    if (encoder.mismatch().reason > closest.reason) closest = encoder.mismatch();
  }
  return {.closest = closest};
}

}  // namespace warpwright::sass
