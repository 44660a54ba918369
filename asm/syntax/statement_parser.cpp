#include "asm/syntax/statement_parser.hpp"

#include <fmt/core.h>

#include <charconv>

#include "support/text.hpp"

namespace warpwright::sass {
namespace {

constexpr size_t most_operands = 16;

bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::find(words.begin(), words.end(), word) != words.end();
}

}  // namespace

void StatementParser::add_label(std::string_view name, const Place& where) {
  kernel_.statements.push_back(
      {.kind = Statement::Kind::label, .label = names_.define_label(name, where), .place = where});
}

bool StatementParser::accept_statement(int32_t ordered_region) {
  const Place where = scanner_.place();
  const Scanner::Position start = scanner_.position();
  const std::string_view first = scanner_.dotted_word();
  if (!first.empty() && !is_digit(first[0]) && scanner_.accept(':')) {
    add_label(first, where);
    kernel_.statements.back().ordered_region = ordered_region;
    return true;
  }
  scanner_.rewind(start);
  if (first.starts_with('.') && first != ".raw") return false;

  Statement statement{.ordered_region = ordered_region};
  if (scanner_.accept('{')) read_control(statement);
  statement.place = scanner_.place();
  if (scanner_.accept_word(".raw")) {
    read_raw(statement);
  } else {
    read_instruction(statement);
  }
  scanner_.expect_statement_end();
  kernel_.statements.push_back(std::move(statement));
  return true;
}

void StatementParser::read_control(Statement& statement) {
  const bool pins_all = scanner_.accept('=');
  while (!scanner_.accept('}')) read_control_field(statement);
  if (pins_all) statement.pinned = Pins::all();
}

void StatementParser::read_control_field(Statement& statement) {
  const Place where = scanner_.place();
  const std::string_view field = scanner_.word();
  Control& control = statement.instruction.control;
  ExpressionParser numbers(scanner_, &names_);
  const auto begin = [&](bool& pinned, bool needs_value = true) {
    if (pinned) scanner_.fail(where, fmt::format("'{}' is given twice", field));
    pinned = true;
    if (needs_value) scanner_.expect('=', "and the field's value");
  };

  if (field == "stall") {
    begin(statement.pinned.stall);
    control.stall = static_cast<uint8_t>(numbers.bounded(0, 15, "the stall"));
  } else if (field == "yield") {
    begin(statement.pinned.yield, false);
    control.yield = !scanner_.accept('=') || numbers.bounded(0, 1, "yield") == 1;
  } else if (field == "write") {
    begin(statement.pinned.write_scoreboard);
    control.write_scoreboard = read_scoreboard();
  } else if (field == "read") {
    begin(statement.pinned.read_scoreboard);
    control.read_scoreboard = read_scoreboard();
  } else if (field == "wait") {
    begin(statement.pinned.wait_mask);
    do {
      const uint8_t scoreboard = read_scoreboard();
      if (scoreboard != Control::no_scoreboard) control.wait_mask |= 1U << scoreboard;
    } while (scanner_.accept(','));
  } else if (field == "reuse") {
    begin(statement.pinned.reuse);
    if (!scanner_.accept_word("none")) scanner_.fail_expecting("'none'");
  } else if (field == "tag") {
    bool tagged = statement.tag >= 0;
    begin(tagged);
    const std::string_view name = scanner_.dotted_word();
    if (name.empty()) scanner_.fail_expecting("the tag's name");
    statement.tag = names_.define_label(name, where);
  } else if (field == "was") {
    bool given = statement.was >= 0;
    begin(given);
    statement.was = static_cast<int32_t>(numbers.bounded(0, INT32_MAX, "the offset"));
  } else if (field.empty()) {
    scanner_.fail_expecting("a control field or '}'");
  } else {
    scanner_.fail(where, fmt::format("there is no control field '{}'", field),
                  {"the fields are stall, yield, write, read, wait and reuse"});
  }
}

uint8_t StatementParser::read_scoreboard() {
  if (scanner_.accept_word("none")) return Control::no_scoreboard;
  return static_cast<uint8_t>(ExpressionParser(scanner_, &names_)
                                  .bounded(0, Control::scoreboard_count - 1, "the scoreboard"));
}

void StatementParser::read_raw(Statement& statement) {
  const Place where = scanner_.place();
  const std::string_view text = scanner_.word();
  const auto half = [&](size_t offset, uint64_t& bits) {
    const char* end = text.data() + offset + 16;
    return std::from_chars(end - 16, end, bits, 16).ptr == end;
  };
  if (text.size() != 34 || !text.starts_with("0x") || !half(2, statement.raw.high) ||
      !half(18, statement.raw.low)) {
    scanner_.fail(where, ".raw takes 0x and exactly 32 hexadecimal digits, highest first");
  }
  if (statement.pinned != Pins()) {
    scanner_.fail(statement.place, "a raw word carries its own control fields");
  }
  statement.kind = Statement::Kind::raw;
  statement.instruction.control = control_of(statement.raw);
  statement.pinned = Pins::all();
}

void StatementParser::read_guard(Guard& guard) {
  guard.invert = scanner_.accept('!');
  const Place where = scanner_.place();
  const std::optional<Register> reg = operands_.accept_register();
  if (!reg) {
    const std::string_view name = scanner_.word();
    if (name.empty()) scanner_.fail_expecting("a predicate");
    if (names_.find(name) == nullptr) names_.fail_unknown(name, where);
  }
  if (!reg ||
      (reg->file != RegisterFile::predicate && reg->file != RegisterFile::uniform_predicate)) {
    scanner_.fail(where, "a guard must be a predicate", {"declare it with .pred or .upred"});
  }
  guard.predicate = *reg;
}

const StatementParser::Mnemonic& StatementParser::read_mnemonic() {
  if (!starts_name(scanner_.peek())) scanner_.fail_expecting("an instruction");
  const Place where = scanner_.place();
  const std::string_view text = scanner_.dotted_word();
  const auto [entry, is_new] = mnemonics_.try_emplace(text);
  Mnemonic& mnemonic = entry->second;
  if (!is_new) return mnemonic;

  const std::vector<std::string> parts = split(text, '.');
  for (const std::string& part : parts) {
    if (part.empty()) scanner_.fail(where, fmt::format("'{}' has an empty modifier", text));
    if (&part != parts.data()) mnemonic.modifiers.emplace_back(part);
  }
  if (is_lower(text[0])) {
    scanner_.fail(
        where, fmt::format("'{}' is not an instruction", text),
        {"opcodes are in capitals, a label ends in ':', and a directive begins with '.'"});
  }
  mnemonic.opcode = Symbol(parts[0]);
  mnemonic.omits_comma = is_one_of(parts[0], {"RET", "CALL", "BRX", "BRXU", "JMX", "JMXU"});
  mnemonic.jumps = is_one_of(parts[0], {"BRA", "BSSY", "CALL", "RET", "JMP", "LEPC", "WARPSYNC"});
  return mnemonic;
}

void StatementParser::read_instruction(Statement& statement) {
  Instruction& instruction = statement.instruction;
  if (scanner_.accept('@')) read_guard(instruction.guard);
  const Mnemonic& mnemonic = read_mnemonic();
  instruction.opcode = mnemonic.opcode;
  instruction.modifiers = mnemonic.modifiers;
  if (scanner_.at_statement_end()) return;

  scratch_.clear();
  for (bool after_space = false;;) {
    if (scratch_.size() == most_operands) scanner_.fail(scanner_.place(), "too many operands");
    Operand& operand = scratch_.emplace_back(operands_.operand(scratch_.size(), mnemonic.jumps));
    operand.after_space = after_space;
    statement.pinned.reuse |= operand.reuse;
    if (scanner_.at_statement_end()) break;
    after_space = !scanner_.accept_comma();
    if (after_space && !mnemonic.omits_comma) scanner_.fail_expecting("',' or ';'");
  }
  instruction.operands = scratch_;
}

}  // namespace warpwright::sass
