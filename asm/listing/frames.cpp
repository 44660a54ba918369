// The code addresses in .debug_frame, which is in DWARF's 64-bit call-frame format.
#include <fmt/core.h>

#include "asm/listing/leb128.hpp"
#include "asm/listing/references.hpp"

namespace warpwright::sass {
namespace {

constexpr uint64_t start_field = 20;  // In a description entry, after its length and its parent.
constexpr uint64_t step_bytes = 4;    // The code alignment factor of NVIDIA's tables.
constexpr uint8_t advance_by_word = 0x04;

// What follows each opcode below 0x17: 'n' is a LEB128 number, 'b' a block with its length.
// '?' marks those that move the location in a way that we do not follow.
constexpr std::string_view operands_of[] = {"",   "?",  "?",  "?", "?",  "nn", "n", "n",
                                            "n",  "nn", "",   "",  "nn", "n",  "n", "b",
                                            "nb", "nn", "nn", "n", "nn", "nn", "nb"};

class Description {
 public:
  Description(ByteView bytes, uint32_t section, CodeNames& code, References& references)
      : bytes_(bytes), section_(section), code_(code), references_(references) {}

  // `bytes` ends with the entry, which begins at `entry`. Throws Damaged at what it cannot follow.
  void read(uint64_t entry, uint64_t location) {
    offset_ = entry + start_field + 8;
    add_distance(location, load<uint64_t>(bytes_, offset_), 8);
    while (offset_ < bytes_.size()) {
      const uint8_t opcode = bytes_[offset_++];
      if (opcode == advance_by_word) {
        // A step back is a negative distance, divided as an unsigned 32-bit number.
        const auto steps = load<uint32_t>(bytes_, offset_);
        if (steps > UINT32_MAX / step_bytes) throw Damaged("a step is too long");
        const int64_t distance = static_cast<int32_t>(steps * step_bytes);
        add_distance(location, distance, 4);
        location += distance;
      } else {
        skip_operands(opcode);
      }
    }
  }

 private:
  void add_distance(uint64_t from, uint64_t distance, int field_bytes) {
    if (!code_.is_position(from + distance)) throw Damaged("a step ends between instructions");
    if (distance != 0) {
      std::string text = code_.boundary(from + distance);
      if (from != 0) text += "-" + code_.boundary(from);
      if (field_bytes == 4) text = fmt::format("({})/{}", text, step_bytes);
      references_.fields[{section_, offset_}] = {field_bytes, text};
    }
    offset_ += field_bytes;
  }

  void skip_operands(uint8_t opcode) {
    std::string_view operands = opcode < std::size(operands_of) ? operands_of[opcode] : "?";
    if (opcode >= 0x80) operands = opcode >= 0xc0 ? "" : "n";
    for (const char operand : operands) {
      if (operand == '?') throw Damaged("an unknown opcode");
      const uint64_t number = read_leb128(bytes_, offset_);
      if (operand == 'b') offset_ += slice(bytes_, offset_, number).size();
    }
  }

  ByteView bytes_;
  uint32_t section_;
  CodeNames& code_;
  References& references_;
  uint64_t offset_ = 0;
};

}  // namespace

void find_frame_references(const Elf& elf, uint32_t section,
                           const std::map<uint64_t, std::pair<uint32_t, uint64_t>>& starts,
                           References& references) {
  const ByteView bytes = elf.sections[section].data;
  const std::string reason = "its entry in .debug_frame is of a kind that is not understood";
  uint64_t entry = 0;
  for (; entry + start_field <= bytes.size();) {
    const auto length = load<uint64_t>(bytes, entry + 4);
    if (load<uint32_t>(bytes, entry) != UINT32_MAX || length > bytes.size() - entry - 12) break;
    const bool is_description = load<uint64_t>(bytes, entry + 12) != UINT64_MAX;
    const auto start = starts.find(entry + start_field);
    if (is_description && start != starts.end()) {
      CodeNames& code = *references.code_in(start->second.first);
      try {
        Description(bytes.first(entry + 12 + length), section, code, references)
            .read(entry, start->second.second);
      } catch (const Damaged&) {
        code.freeze(reason);
      }
    }
    entry += 12 + length;
  }
  for (auto unread = starts.lower_bound(entry); unread != starts.end(); ++unread) {
    references.code_in(unread->second.first)->freeze(reason);
  }
}

}  // namespace warpwright::sass
