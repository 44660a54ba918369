#include "asm/isa/explain.hpp"

#include <fmt/core.h>

#include "support/text.hpp"

namespace warpwright::sass {
namespace {

using Reason = Mismatch::Reason;
using Strings = std::vector<std::string>;

constexpr size_t most_forms_shown = 4;
constexpr size_t most_names_shown = 24;

void add_once(Strings& list, std::string item) {
  if (std::ranges::find(list, item) == list.end()) list.push_back(std::move(item));
}

std::string listed(Strings items) {
  if (items.size() > most_names_shown) {
    items.resize(most_names_shown);
    items.emplace_back("...");
  }
  return join(items, " ");
}

std::string hex(__int128 value) {
  return fmt::format("{}0x{:x}", value < 0 ? "-" : "",
                     static_cast<uint64_t>(value < 0 ? -value : value));
}

// An operand's kind in the manner of its syntax: R, imm, c[bank][imm], desc[UR][R+imm].
std::string sketch(const Operand& operand) {
  const std::string address =
      std::string(operand.base ? "R+" : "") + (operand.uniform ? "UR+" : "") + "imm";
  switch (operand.kind) {
    case OperandKind::reg:
      return std::string(prefix_of(operand.base.value_or(Register()).file));
    case OperandKind::integer:
      return "imm";
    case OperandKind::floating:
      return "float";
    case OperandKind::constant:
      return fmt::format("{}[{}]", operand.descriptor ? "cx[UR]" : "c[bank]", address);
    case OperandKind::memory:
      return fmt::format("{}[{}]", operand.descriptor ? "desc[UR]" : operand.name.text(), address);
    case OperandKind::target:
      return "label";
    case OperandKind::keyword:
      return "name";
    case OperandKind::set:
      return "{set}";
  }
  return {};
}

Strings sketches(const std::vector<Operand>& operands) {
  Strings result;
  for (const Operand& operand : operands) result.push_back(sketch(operand));
  return result;
}

Strings sketches(const Form& form) {
  Strings result;
  for (const OperandForm& operand : form.operands) result.push_back(sketch(blank_operand(operand)));
  return result;
}

std::string spelled(Mark mark) {
  constexpr std::string_view signs[] = {".", "-", "~", "|", ".", ""};
  return fmt::format("{}{}", signs[static_cast<int>(mark.kind)], mark.name.text());
}

// The modifiers run together, and each operand's marks follow with its position.
std::string spelled(const std::vector<Mark>& marks) {
  std::string text;
  for (const Mark& mark : marks) {
    text += mark.kind == Mark::Kind::modifier
                ? spelled(mark)
                : fmt::format("({} on operand {})", spelled(mark), mark.operand + 1);
  }
  return text.empty() ? "(none)" : text;
}

bool has_mark(const Form& form, Mark mark) {
  return std::ranges::any_of(form.choices,
                             [&](const Choice* choice) { return choice->owns(mark); });
}

// The opcode, the modifiers that the form always has, and its operands.
std::string sketch(const Form& form) {
  std::string text(form.opcode->name.text());
  for (const Choice* choice : form.choices) {
    if (choice->options.size() != 1) continue;
    for (const Mark& mark : choice->options[0].marks) {
      if (mark.kind == Mark::Kind::modifier) text += spelled(mark);
    }
  }
  return std::string(trim(text + " " + join(sketches(form), ", ")));
}

size_t edit_distance(const Strings& left, const Strings& right) {
  std::vector<size_t> row(right.size() + 1);
  for (size_t column = 0; column < row.size(); ++column) row[column] = column;
  for (const std::string& item : left) {
    size_t diagonal = row[0]++;
    for (size_t column = 1; column < row.size(); ++column) {
      const size_t replaced = diagonal + (item == right[column - 1] ? 0 : 1);
      diagonal = row[column];
      row[column] = std::min({replaced, row[column] + 1, row[column - 1] + 1});
    }
  }
  return row.back();
}

Strings nearest_forms(const Opcode& opcode, const Instruction& instruction) {
  const Strings given = sketches(instruction.operands);
  std::vector<std::pair<size_t, const Form*>> ranked;
  for (const Form* form : opcode.forms) {
    const auto lacking = std::ranges::count_if(instruction.modifiers, [&](Symbol modifier) {
      return !has_mark(*form, {Mark::Kind::modifier, 0, modifier});
    });
    ranked.emplace_back(edit_distance(given, sketches(*form)) + 3 * lacking, form);
  }
  std::ranges::stable_sort(ranked, {}, &std::pair<size_t, const Form*>::first);
  Strings notes;
  for (const auto& [distance, form] : ranked) {
    if (notes.size() < most_forms_shown) add_once(notes, "a near form is " + sketch(*form));
  }
  return notes;
}

// The spellings of marks of the same kind and place that the forms have.
Strings alternatives(std::span<const Form* const> forms, Mark like) {
  Strings names;
  for (const Form* form : forms) {
    for (const Choice* choice : form->choices) {
      for (const Choice::Option& option : choice->options) {
        for (const Mark& mark : option.marks) {
          if (mark.kind == like.kind && mark.operand == like.operand)
            add_once(names, spelled(mark));
        }
      }
    }
  }
  return names;
}

Strings suggestions(const std::string& wrong, const Strings& known) {
  if (const std::string meant = closest(wrong, known); !meant.empty()) {
    return {fmt::format("did you mean '{}'?", meant)};
  }
  return known.empty() ? Strings() : Strings{"there are " + listed(known)};
}

EncodingError foreign_mark(const Opcode& opcode, const Instruction& instruction,
                           const Mismatch& mismatch) {
  const Mark mark = mismatch.mark;
  const std::string text = spelled(mark);
  if (mark.kind != Mark::Kind::modifier) {
    return EncodingError(
        fmt::format("operand {} of {} cannot {} '{}'", mark.operand + 1, sketch(*mismatch.form),
                    mark.kind == Mark::Kind::keyword ? "be" : "take", text),
        suggestions(text, alternatives({&mismatch.form, 1}, mark)), mark.operand);
  }
  const Strings known = alternatives(opcode.forms, mark);
  if (std::ranges::find(known, text) == known.end()) {
    return EncodingError(fmt::format("{} has no modifier '{}'", opcode.name.text(), text),
                         suggestions(text, known));
  }
  return EncodingError(fmt::format("{} cannot take '{}'", sketch(*mismatch.form), text),
                       nearest_forms(opcode, instruction));
}

EncodingError combination(const Mismatch& mismatch) {
  Strings legal;
  for (const Choice::Option& option : mismatch.choice->options)
    add_once(legal, spelled(option.marks));
  return EncodingError(
      fmt::format("modifiers of {} are missing, out of order or do not go together",
                  sketch(*mismatch.form)),
      {"it needs one of " + listed(legal)});
}

EncodingError integer_range(const std::string& place, const Mismatch& mismatch) {
  const NumberField& field = *mismatch.field;
  const auto [least, most] = range_of(field);
  std::string rule =
      least == most ? hex(least) : fmt::format("from {} to {}", hex(least), hex(most));
  if (field.shift > 0) rule += fmt::format(" in steps of {}", hex(__int128{1} << field.shift));
  return EncodingError(fmt::format("{} does not fit {}", hex(mismatch.value), place),
                       {"it must be " + rule}, mismatch.operand);
}

}  // namespace

std::string_view prefix_of(RegisterFile file) {
  constexpr std::string_view prefixes[] = {"R", "UR", "P", "UP", "B"};
  return prefixes[static_cast<int>(file)];
}

EncodingError unknown_opcode(const Table& table, Symbol name) {
  Strings known;
  for (const Opcode& opcode : table.opcodes()) known.emplace_back(opcode.name.text());
  const std::string meant = closest(name.text(), known);
  return EncodingError(fmt::format("this target has no instruction '{}'", name.text()),
                       {meant.empty() ? "`.raw` emits a word that the table lacks"
                                      : fmt::format("did you mean '{}'?", meant)});
}

EncodingError explain(const Opcode& opcode, const Instruction& instruction,
                      const Mismatch& mismatch) {
  const std::string_view name = opcode.name.text();
  const std::string place = fmt::format("operand {} of {}", mismatch.operand + 1, name);
  const auto at_operand = [&](const std::string& message, const std::string& note) {
    return EncodingError(message, {note}, mismatch.operand);
  };
  switch (mismatch.reason) {
    case Reason::operand_kind:
      break;
    case Reason::foreign_mark:
      return foreign_mark(opcode, instruction, mismatch);
    case Reason::combination:
      return combination(mismatch);
    case Reason::guard:
      if (!mismatch.form->guard) return EncodingError(fmt::format("{} cannot have a guard", name));
      return EncodingError(fmt::format("the guard of {0} must be one of {1}0 to {1}6", name,
                                       prefix_of(*mismatch.form->guard)));
    case Reason::register_number:
      return at_operand(fmt::format("{} cannot be that register", place),
                        "its number is out of range, or is tied to another operand's");
    case Reason::hexadecimal_float:
      return at_operand(
          fmt::format("{} is a float, but is written as a hexadecimal integer", place),
          "write a decimal number, or exact bits as 0F3F800000");
    case Reason::float_range: {
      const Operand& operand = instruction.operands[mismatch.operand];
      const double value = operand.kind == OperandKind::integer ? static_cast<double>(operand.value)
                                                                : operand.real();
      return at_operand(fmt::format("{} does not fit the float in {}", value, place),
                        "load the value from a register or a constant bank");
    }
    case Reason::integer_range:
      return integer_range(place, mismatch);
    case Reason::reuse:
      return at_operand(fmt::format("{} has no reuse cache", place), "remove .reuse");
  }
  return EncodingError(fmt::format("{} has no form with the operands ({})", name,
                                   join(sketches(instruction.operands), ", ")),
                       nearest_forms(opcode, instruction));
}

}  // namespace warpwright::sass
