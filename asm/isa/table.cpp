#include "asm/isa/table.hpp"

#include <fmt/core.h>

#include <charconv>

#include "support/error.hpp"

namespace warpwright::sass {
namespace {

constexpr int table_version = 1;
constexpr int word_bits = 128;
constexpr int largest_lookup_bits = 16;

// Removes and returns the text before the first separator.
std::string_view take(std::string_view& text, char separator) {
  const std::string_view head = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), head.size() + 1));
  return head;
}

template <typename Value, size_t size>
std::optional<Value> look_up(const std::pair<std::string_view, Value> (&names)[size],
                             std::string_view name) {
  for (const auto& [text, value] : names) {
    if (text == name) return value;
  }
  return std::nullopt;
}

constexpr std::pair<std::string_view, RegisterFile> register_files[] = {
    {"R", RegisterFile::general},   {"UR", RegisterFile::uniform},
    {"P", RegisterFile::predicate}, {"UP", RegisterFile::uniform_predicate},
    {"B", RegisterFile::barrier},   {"desc", RegisterFile::uniform}};
constexpr std::pair<std::string_view, OperandKind> operand_kinds[] = {
    {"reg", OperandKind::reg},         {"int", OperandKind::integer},
    {"float", OperandKind::floating},  {"const", OperandKind::constant},
    {"mem", OperandKind::memory},      {"target", OperandKind::target},
    {"keyword", OperandKind::keyword}, {"set", OperandKind::set}};
constexpr std::pair<std::string_view, FloatFormat> float_formats[] = {
    {"f16", float16}, {"bf16", bfloat16}, {"f32", float32}, {"f64", float64_high}};
constexpr std::pair<std::string_view, Mark::Kind> mark_signs[] = {{"-", Mark::Kind::negate},
                                                                  {"~", Mark::Kind::invert},
                                                                  {"|", Mark::Kind::absolute},
                                                                  {".", Mark::Kind::suffix},
                                                                  {"=", Mark::Kind::keyword}};

}  // namespace

class Table::Reader {
 public:
  explicit Reader(Table& table) : table_(table) {}

  void read(std::string_view text) {
    for (line_ = 1; !text.empty(); ++line_) {
      std::string_view line = take(text, '\n');
      const std::string_view keyword = take(line, ' ');
      if (keyword.empty() || keyword == "#") continue;
      if (keyword == "version") {
        has_version_ = number(line) == table_version;
        if (!has_version_) fail(fmt::format("version {}", table_version), line);
      } else if (!has_version_) {
        fail("a version", keyword);
      } else if (keyword == "opcode") {
        read_opcode(line);
      } else if (keyword == "choice") {
        read_choice(line);
      } else if (keyword == "width") {
        read_width(line);
      } else if (keyword == "form") {
        read_form(line);
      } else {
        fail("opcode, choice, width or form", keyword);
      }
    }
  }

 private:
  [[noreturn]] void fail(std::string_view expected, std::string_view found) const {
    throw Error(SourceLocation{"instruction table", line_},
                fmt::format("expected {}, found '{}'", expected, found));
  }

  template <typename Integer = int64_t>
  Integer number(std::string_view text, int base = 10) const {
    Integer value = 0;
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value, base);
    if (error != std::errc() || end != text.end()) fail("a number", text);
    return value;
  }

  int number_below(std::string_view text, int64_t limit) const {
    const int64_t value = number(text);
    if (value < 0 || value >= limit) fail(fmt::format("a number below {}", limit), text);
    return static_cast<int>(value);
  }

  BitField bits(std::string_view text, int most) const {
    BitField field;
    while (!text.empty()) {
      std::string_view range = take(text, ',');
      const int first = number_below(take(range, '-'), word_bits);
      const int count = range.empty() ? 1 : number_below(range, word_bits) - first + 1;
      if (count < 1 || field.width() + count > most) fail("a shorter, ascending range", range);
      field.append(first, count);
    }
    return field;
  }

  Mark mark(std::string_view text) const {
    if (text.starts_with('.')) return {Mark::Kind::modifier, 0, Symbol(text.substr(1))};
    const size_t sign = text.find_first_not_of("0123456789");
    const auto kind = sign == text.npos ? std::nullopt : look_up(mark_signs, text.substr(sign, 1));
    if (!kind) fail("a mark", text);
    const auto operand = static_cast<uint8_t>(number_below(text.substr(0, sign), 16));
    return {*kind, operand, Symbol(text.substr(sign + 1))};
  }

  const Choice* add_choice(BitField field, std::vector<Choice::Option> options) {
    Choice& choice = table_.choices_.emplace_back(Choice{std::move(field), std::move(options)});
    choice.option_of_value.assign(size_t{1} << choice.bits.width(), -1);
    for (int index = 0; const Choice::Option& option : choice.options) {
      choice.option_of_value[option.value] = index++;
      for (const Mark& owned : option.marks) choice.owned.push_back(owned.key());
    }
    std::sort(choice.owned.begin(), choice.owned.end());
    choice.owned.erase(std::unique(choice.owned.begin(), choice.owned.end()), choice.owned.end());
    return &choice;
  }

  void read_choice(std::string_view line) {
    const std::string_view name = take(line, ' ');
    const BitField field = bits(take(line, ' '), largest_lookup_bits);
    std::vector<Choice::Option> options;
    while (!line.empty()) {
      std::string_view item = take(line, ' ');
      options.emplace_back().value = number_below(take(item, ':'), 1 << field.width());
      while (!item.empty()) options.back().marks.push_back(mark(take(item, ',')));
    }
    choices_[name] = add_choice(field, std::move(options));
  }

  // `$name`, or `mark@bit` for a mark that one bit turns on.
  const Choice* choice(std::string_view item) {
    const Choice*& known = choices_[item];
    if (known == nullptr) {
      if (item.starts_with('$')) fail("the name of an earlier choice", item);
      const Mark flag = mark(take(item, '@'));
      if (item.empty()) fail("a bit", item);
      known = add_choice(bits(item, 1), {{0, {}}, {1, {flag}}});
    }
    return known;
  }

  void read_width(std::string_view line) {
    Width& width = table_.widths_.emplace_back();
    widths_[take(line, ' ')] = &width;
    width.bits = bits(take(line, ' '), largest_lookup_bits);
    width.of_value.assign(size_t{1} << width.bits.width(), number_below(take(line, ' '), 256));
    while (!line.empty()) {
      std::string_view item = take(line, ' ');
      const int value = number_below(take(item, ':'), 1 << width.bits.width());
      width.of_value[value] = number_below(item, 256);
    }
  }

  // `$name`, or a count.
  const Width* width(std::string_view text) {
    const Width*& known = widths_[text];
    if (known == nullptr) {
      known =
          &table_.widths_.emplace_back(Width{{}, {static_cast<uint8_t>(number_below(text, 256))}});
    }
    return known;
  }

  void read_opcode(std::string_view line) {
    Opcode& opcode = table_.opcodes_.emplace_back(Opcode{Symbol(take(line, ' '))});
    table_.by_name_[opcode.name] = &opcode;
    opcode.variable_latency = line.starts_with("variable");
    if (opcode.variable_latency) take(line, ' ');
    for (int rank = 0; !line.empty(); ++rank) {
      for (std::string_view tied = take(line, ' '); !tied.empty();) {
        std::string_view name = take(tied, '=');
        auto& ranks = take(name, '.').empty() ? opcode.modifier_ranks : opcode.suffix_ranks;
        ranks.emplace_back(Symbol(name), rank);
      }
    }
  }

  void read_register_options(RegisterField& field, std::string_view options) {
    while (!options.empty()) {
      std::string_view value = take(options, ':');
      const std::string_view key = take(value, '=');
      if (key == "r") {
        field.reads = width(value);
      } else if (key == "w") {
        field.writes = width(value);
      } else if (key == "reuse") {
        field.reuse_bit = number_below(value, 128);
      } else if (key == "bias") {
        field.bias = number_below(value, 256);
      } else if (key == "zero") {
        field.bias = zero_index(field.file);
      } else if (key == "inverted") {
        field.inverted = true;
      } else {
        fail("an option of a register", key);
      }
    }
  }

  void read_number_options(NumberField& field, std::string_view options) const {
    while (!options.empty()) {
      std::string_view value = take(options, ':');
      const std::string_view key = take(value, '=');
      if (key == "shift") {
        field.shift = number_below(value, 65 - field.bits.width());
      } else if (key == "bias") {
        field.bias = number(value);
      } else if (key == "signed") {
        field.is_signed = true;
      } else {
        fail("an option of a number", key);
      }
    }
  }

  // `part@bits:option:option`. Returns the bits.
  Bits read_field(OperandForm& operand, std::string_view options) {
    std::string_view ranges = take(options, ':');
    const std::string_view part = take(ranges, '@');
    if (const auto file = look_up(register_files, part)) {
      RegisterField& field =
          operand.registers.emplace_back(RegisterField{OperandPart::base, *file, bits(ranges, 8)});
      if (operand.kind != OperandKind::reg && *file == RegisterFile::uniform) {
        field.part = part == "desc" ? OperandPart::descriptor : OperandPart::uniform;
      }
      read_register_options(field, options);
      return field.bits.mask() | (field.reuse_bit == 0 ? 0 : Bits{1} << field.reuse_bit);
    }
    const auto format = look_up(float_formats, part);
    if (!format && part != "int" && part != "bank") fail("a field", part);
    NumberField& field = part == "bank" ? operand.bank : operand.value;
    field.bits = bits(ranges, 64);
    field.format = format.value_or(FloatFormat{});
    read_number_options(field, options);
    return field.bits.mask();
  }

  Bits read_operand(OperandForm& operand, std::string_view& line) {
    const std::string_view kind_name = take(line, ' ');
    const auto kind = look_up(operand_kinds, kind_name);
    if (!kind) fail("a kind of operand", kind_name);
    operand.kind = *kind;
    Bits fields = 0;
    for (std::string_view item; item = take(line, ' '), !item.empty() && item != "|";) {
      if (item == "spaced") {
        operand.after_space = true;
      } else if (item.starts_with("name=")) {
        operand.name = Symbol(item.substr(item.find('=') + 1));
      } else {
        fields |= read_field(operand, item);
      }
    }
    return fields;
  }

  Bits read_marks(Form& form, std::string_view& line) {
    Bits fields = 0;
    std::vector<Mark> always;
    for (std::string_view item; item = take(line, ' '), !item.empty() && item != "|";) {
      if (item.find_first_of("$@") == item.npos) {
        always.push_back(mark(item));
      } else {
        fields |= form.choices.emplace_back(choice(item))->bits.mask();
      }
    }
    if (!always.empty()) form.choices.push_back(add_choice({}, {{0, std::move(always)}}));
    return fields;
  }

  void read_form(std::string_view line) {
    const std::string_view name = take(line, ' ');
    if (table_.opcodes_.empty() || table_.opcodes_.back().name != name) {
      fail("a form of the last opcode", name);
    }
    Form& form = table_.forms_.emplace_back(Form{&table_.opcodes_.back()});
    form.fixed = Bits{number<uint64_t>(take(line, '_'), 16)} << 64;
    form.fixed |= number<uint64_t>(take(line, ' '), 16);
    take(line, '@');
    form.guard = look_up(register_files, take(line, ' '));

    Bits fields =
        ((Bits{1} << first_reuse_bit) - (Bits{1} << control_bit)) | read_marks(form, line);
    if (form.guard) fields |= 0xf << guard_bit;
    std::vector<Operand> blanks;
    while (!line.empty()) {
      fields |= read_operand(form.operands.emplace_back(), line);
      blanks.push_back(blank_operand(form.operands.back()));
    }
    form.fixed_mask = ~fields;
    form.shape = shape_of(blanks);
    table_.opcodes_.back().forms.push_back(&form);
    table_.by_low_bits_[static_cast<size_t>(form.fixed) % table_.by_low_bits_.size()].push_back(
        &form);
  }

  Table& table_;
  int line_ = 0;
  bool has_version_ = false;
  std::unordered_map<std::string_view, const Choice*> choices_;
  std::unordered_map<std::string_view, const Width*> widths_;
};

Table::Table(std::string_view text) {
  Reader(*this).read(text);
  for (auto& forms : by_low_bits_) {
    std::stable_sort(forms.begin(), forms.end(), [](const Form* left, const Form* right) {
      return left->operands.size() < right->operands.size();
    });
  }
}

const Opcode* Table::find(Symbol name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

uint64_t shape_of(const std::vector<Operand>& operands) {
  uint64_t hash = 0;
  for (const Operand& operand : operands) {
    // Integers stand for floats and targets too, so those kinds count as one.
    const bool numeric =
        operand.kind == OperandKind::floating || operand.kind == OperandKind::target;
    uint64_t code = 1 + static_cast<int>(numeric ? OperandKind::integer : operand.kind);
    if (operand.kind == OperandKind::reg && operand.base) {
      code |= static_cast<int>(operand.base->file) << 4;
    }
    code |= operand.uniform.has_value() << 7 | operand.descriptor.has_value() << 8;
    if (operand.kind == OperandKind::memory) code |= uint64_t{operand.name.id()} << 9;
    hash = (hash + code) * 0x9e3779b97f4a7c15;
  }
  return hash;
}

Operand blank_operand(const OperandForm& form) {
  Operand operand{.kind = form.kind, .after_space = form.after_space, .name = form.name};
  for (const RegisterField& field : form.registers) {
    operand.part(field.part) = Register::physical(field.file, 0);
  }
  return operand;
}

}  // namespace warpwright::sass
