#include "asm/listing/decode.hpp"

#include <fmt/core.h>

#include <unordered_map>

#include "asm/encode.hpp"

namespace warpwright::sass {
namespace {

constexpr size_t farthest_return_setup = 1024;  // Instructions before a call.
constexpr int return_register_of_the_abi = 20;

struct Opcodes {
  Symbol call{"CALL"}, ret{"RET"}, lepc{"LEPC"}, jmp{"JMP"}, jmx{"JMX"}, jmxu{"JMXU"};
  Symbol mov{"MOV"}, imad{"IMAD"}, relative{"REL"};
};

class Decoder {
 public:
  Decoder(const Elf& elf, uint32_t section, References& references)
      : elf_(elf), section_(section), references_(references), code_(*references.code_in(section)) {
    kernel_.name = code_.name();
    kernel_.foreign = true;
    label_index(code_.name());
  }

  Kernel decode(const Isa* isa) {
    read_words(isa);
    for (size_t index = 0; index < statements_.size(); ++index) {
      if (statements_[index].kind == Statement::Kind::instruction) follow_addresses(index);
    }
    follow_jump_tables();
    if (calls_through_register_) follow_function_table();
    place_names();
    return std::move(kernel_);
  }

 private:
  static int64_t address_of(size_t index) {
    return static_cast<int64_t>(index) * instruction_bytes;
  }

  void read_words(const Isa* isa) {
    const Bytes& bytes = elf_.sections[section_].data;
    statements_.resize(bytes.size() / instruction_bytes);
    for (size_t index = 0; index < statements_.size(); ++index) {
      Statement& statement = statements_[index];
      const auto word = load<Word>(bytes, address_of(index));
      statement.pinned = Pins::all();
      if (auto instruction = isa ? isa->decode(word, address_of(index)) : std::nullopt) {
        statement.instruction = std::move(*instruction);
        if (statement.instruction.opcode == is_.ret) returns_.push_back(index);
        continue;
      }
      statement.kind = Statement::Kind::raw;
      statement.raw = word;
      statement.instruction.control = control_of(word);
      code_.freeze("a .raw word may hold a code address");
    }
  }

  int32_t label_index(const std::string& name) {
    const auto [entry, is_new] = indices_.emplace(name, kernel_.labels.size());
    if (is_new) kernel_.labels.push_back({name});
    return entry->second;
  }

  void refer(Operand& operand, const std::string& name, int64_t distance = 0) {
    operand.label = label_index(name);
    operand.value = distance;
  }

  // A return lands after the call, and so before whatever is inserted there.
  void refer_to_return(Operand& operand, size_t call) {
    refer(operand, code_.tag(address_of(call)), instruction_bytes);
  }

  void freeze(size_t index, std::string_view why) {
    if (code_.frozen.size() > 8) return;
    code_.freeze(fmt::format("the {} at {:#x} {}", statements_[index].instruction.opcode.text(),
                             address_of(index), why));
  }

  void follow_addresses(size_t index) {
    Instruction& instruction = statements_[index].instruction;
    const Symbol opcode = instruction.opcode;
    if (instruction.operands.empty()) return;
    Operand& last = instruction.operands.back();

    if (adds_to_program_counter(instruction)) {
      if (last.kind == OperandKind::integer && last.value == -address_of(index + 1) &&
          code_.jump_targets.contains(address_of(index))) {
        return refer(last, code_.name());
      }
      return freeze(index, "has no known jump table");
    }
    if (opcode == is_.jmp || opcode == is_.jmx || opcode == is_.jmxu) {
      return freeze(index, "goes to an absolute address");
    }
    if (opcode == is_.lepc && last.kind != OperandKind::target) return follow_counter(index);
    if (opcode == is_.call && instruction.has(is_.relative)) follow_call(index);
    if (last.kind == OperandKind::target) follow_target(index, last);
  }

  void follow_target(size_t index, Operand& target) {
    const Instruction& instruction = statements_[index].instruction;
    if (!code_.is_instruction(target.value)) return freeze(index, "leaves the section");
    const size_t landing = target.value / instruction_bytes;
    if (target.after_space && target.value == 0) {  // The base of the offset in a register.
      refer(target, code_.name());
    } else if (instruction.opcode == is_.lepc && landing > 0 &&
               statements_[landing - 1].instruction.opcode == is_.call) {
      refer_to_return(target, landing - 1);
    } else {
      refer(target, code_.label(target.value));
    }
  }

  // The immediate of a MOV or IMAD.MOV that sets a register to `value`, or null.
  Operand* moved_value(size_t index, int64_t value) {
    Instruction& instruction = statements_[index].instruction;
    std::vector<Operand>& operands = instruction.operands;
    const bool moves = (instruction.opcode == is_.mov && operands.size() == 2) ||
                       (instruction.opcode == is_.imad && instruction.has("MOV"));
    if (!moves) return nullptr;
    Operand& source = operands.back();
    const bool matches =
        source.kind == OperandKind::integer && source.label < 0 && source.value == value;
    return matches ? &source : nullptr;
  }

  // The first RET of the function that `call` goes to, or the call itself if that is unknown.
  size_t end_of_callee(size_t call) const {
    const Operand& target = statements_[call].instruction.operands.back();
    const auto next =
        std::ranges::lower_bound(returns_, static_cast<size_t>(target.value / instruction_bytes));
    return target.after_space || next == returns_.end() ? call : *next;
  }

  Register return_register(size_t ret) const {
    const Instruction& instruction = statements_[ret].instruction;
    for (const Operand& operand : instruction.operands) {
      const bool general = operand.base && operand.base->file == RegisterFile::general;
      if (general && instruction.opcode == is_.ret) return *operand.base;
    }
    return Register::physical(RegisterFile::general, return_register_of_the_abi);
  }

  // The return address is a plain number that the caller moves into a register. A function with
  // only one caller may do so itself.
  void follow_call(size_t call) {
    const Operand& target = statements_[call].instruction.operands.back();
    calls_through_register_ |= target.after_space;
    called_.insert(target.value);
    if (code_.relocated_returns.contains(address_of(call + 1))) return;

    const size_t ret = end_of_callee(call);
    std::vector<Operand*> into_link;
    std::vector<Operand*> into_others;  // The callee may copy it.
    const auto search_before = [&](size_t end) {
      for (size_t index = end - std::min(end, farthest_return_setup); index < end; ++index) {
        Operand* value = moved_value(index, address_of(call + 1));
        if (value == nullptr) continue;
        const bool linked = statements_[index].instruction.operands[0].base == return_register(ret);
        (linked ? into_link : into_others).push_back(value);
      }
    };
    search_before(call);
    const bool to_function = target.after_space || code_.functions.contains(target.value);
    if (into_link.empty() && !to_function) return;  // ptxas also uses CALL as a plain jump.
    if (into_link.empty() && into_others.empty()) search_before(ret);

    const std::vector<Operand*>& found = into_link.empty() ? into_others : into_link;
    if (found.size() == 1) return refer_to_return(*found.front(), call);
    freeze(call, "has a return address that could not be found");
  }

  // Before sm_90, a return address is the program counter less its own offset plus the return's.
  void follow_counter(size_t lepc) {
    const size_t end = std::min(statements_.size(), lepc + farthest_return_setup);
    size_t call = lepc;
    while (call < end && statements_[call].instruction.opcode != is_.call) ++call;
    std::vector<Operand*> starts;
    std::vector<Operand*> returns;
    for (size_t index = lepc; index < call; ++index) {
      if (Operand* value = moved_value(index, address_of(lepc))) starts.push_back(value);
      if (Operand* value = moved_value(index, address_of(call + 1))) returns.push_back(value);
    }
    if (call == end || starts.size() != 1 || returns.size() != 1) {
      return freeze(lepc, "feeds arithmetic that could not be followed");
    }
    refer(*starts[0], code_.tag(address_of(lepc)));
    refer_to_return(*returns[0], call);
  }

  // Marks each run of `values` in the kernel's constants. Returns whether there was one.
  template <class T>
  bool mark_table(const std::vector<T>& values) {
    bool found = false;
    const uint64_t size = values.size() * sizeof(T);
    for (const uint32_t section : code_.own_constants) {
      const Bytes& bytes = elf_.sections[section].data;
      const uint64_t bank_bytes = std::min<uint64_t>(bytes.size(), 1 << 16);
      for (uint64_t start = 0; start + size <= bank_bytes; start += sizeof(T)) {
        if (std::memcmp(&bytes[start], values.data(), size) != 0) continue;
        found = true;
        for (const T value : values) {
          references_.fields[{section, start}] = {sizeof(T), code_.label(value)};
          code_.taken.insert(value);
          start += sizeof(T);
        }
        start -= sizeof(T);
      }
    }
    return found;
  }

  void follow_jump_tables() {
    for (const auto& [branch, targets] : code_.jump_targets) {
      std::vector<int32_t>& labels = kernel_.jump_targets[label_index(code_.tag(branch))];
      for (const auto target : targets) labels.push_back(label_index(code_.label(target)));
      if (mark_table(targets)) continue;
      freeze(branch / instruction_bytes, "has a jump table that is not in constant bank 2");
    }
  }

  // A function pointer is an index into a table of 64-bit offsets.
  void follow_function_table() {
    for (const uint64_t function : code_.functions) {
      if (function == 0 || mark_table(std::vector{function}) || called_.contains(function))
        continue;
      code_.freeze("a function is called through a register, but is in no table");
    }
  }

  void place_names() {
    const auto add_label = [&](int32_t label) {
      kernel_.statements.push_back({.kind = Statement::Kind::label, .label = label});
    };
    kernel_.statements.reserve(statements_.size() + code_.labels.size() + 1);
    for (const auto& [address, name] : code_.tags) {
      statements_[address / instruction_bytes].tag = label_index(name);
    }
    for (const uint64_t address : code_.rows) {
      statements_[address / instruction_bytes].was = static_cast<int32_t>(address);
    }
    add_label(0);
    auto label = code_.labels.begin();
    for (size_t index = 0; index < statements_.size(); ++index) {
      if (label != code_.labels.end() && label->first == index * instruction_bytes) {
        add_label(label_index(label->second));
        kernel_.labels[kernel_.statements.back().label].address_taken =
            code_.taken.contains(label->first);
        ++label;
      }
      kernel_.statements.push_back(std::move(statements_[index]));
    }
  }

  const Elf& elf_;
  uint32_t section_;
  References& references_;
  CodeNames& code_;
  const Opcodes is_;
  Kernel kernel_;
  std::vector<Statement> statements_;  // Without labels, so that an index gives an address.
  std::unordered_map<std::string, int32_t> indices_;
  std::vector<size_t> returns_;
  std::set<uint64_t> called_;
  bool calls_through_register_ = false;
};

}  // namespace

const Isa* find_isa(std::string_view target) {
  const auto plain = [](std::string_view name) { return name.substr(0, name.find_first_of("af")); };
  for (const std::string_view known : Isa::targets()) {
    if (plain(known) == plain(target)) return &Isa::of(known);
  }
  return nullptr;
}

Kernel decode_section(const Elf& elf, uint32_t section, const Isa* isa, References& references) {
  return Decoder(elf, section, references).decode(isa);
}

uint64_t layout_checksum(ByteView code) {
  constexpr uint16_t opcode_bits = 0x1ff;  // The next three say what kind the operands are.
  Bytes opcodes;
  for (uint64_t offset = 0; offset < code.size(); offset += instruction_bytes) {
    append<uint16_t>(opcodes, load<uint16_t>(code, offset) & opcode_bits);
  }
  return checksum(opcodes);
}

}  // namespace warpwright::sass
