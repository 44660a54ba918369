// The records of the .nv.info and .nv.compat sections.
#pragma once

#include <initializer_list>
#include <optional>

#include "asm/cubin/bytes.hpp"

namespace warpwright::sass {

// The attributes that we read or write. `attribute_kind` knows more.
namespace attribute {
constexpr uint8_t max_threads = 0x05, parameter_bank = 0x0a, required_threads = 0x10,
                  frame_size = 0x11, min_stack_size = 0x12, parameter = 0x17, parameter_size = 0x19,
                  max_registers = 0x1b, exit_offsets = 0x1c, register_count = 0x2f,
                  indirect_branches = 0x34, workarounds = 0x36, api_version = 0x37, cluster = 0x3d,
                  explicit_cluster = 0x3e, reserved_shared_used = 0x41, large_parameter = 0x45,
                  barriers = 0x4c, sparse_mma_mask = 0x50, register_reconfiguration = 0x54,
                  isa_version = 0x5f;
constexpr uint8_t accelerator_target = 9;  // In .nv.compat: the "a" of sm_90a.
}  // namespace attribute

struct InfoRecord {
  enum class Format : uint8_t { flag = 1, byte = 2, half = 3, sized = 4 };

  Format format = Format::flag;
  uint8_t attribute = 0;
  uint16_t value = 0;  // Unless sized.
  Bytes payload;       // If sized.

  static InfoRecord of_words(uint8_t attribute, const std::vector<uint32_t>& words);
  size_t word_count() const { return payload.size() / 4; }
  uint32_t word(size_t index) const { return load<uint32_t>(payload, 4 * index); }
};

std::vector<InfoRecord> read_info(ByteView section);  // Throws Damaged.
Bytes write_info(const std::vector<InfoRecord>& records);

struct AttributeKind {
  uint8_t id;
  std::string_view name;  // As cuobjdump prints it, without EIATTR_.
  // The payload is a list of entries of `stride` words, of which `offset_word` is the offset of an
  // instruction. A stride of 0 means that it holds no such list.
  uint8_t stride = 0;
  uint8_t offset_word = 0;
};

// Null for an attribute of .nv.info that we know nothing about.
const AttributeKind* attribute_kind(uint8_t id);
const AttributeKind* attribute_kind(std::string_view name);

}  // namespace warpwright::sass
