#include "asm/cubin/info.hpp"

namespace warpwright::sass {
namespace {

constexpr AttributeKind kinds[] = {
    {0x04, "CTAIDZ_USED"},
    {0x05, "MAX_THREADS"},
    {0x0a, "PARAM_CBANK"},
    {0x0f, "EXTERNS"},
    {0x10, "REQNTID"},
    {0x11, "FRAME_SIZE"},
    {0x12, "MIN_STACK_SIZE"},
    {0x17, "KPARAM_INFO"},
    {0x19, "CBANK_PARAM_SIZE"},
    {0x1b, "MAXREG_COUNT"},
    {0x1c, "EXIT_INSTR_OFFSETS", 1},
    {0x1d, "S2RCTAID_INSTR_OFFSETS", 1},
    {0x1e, "CRS_STACK_SIZE"},
    {0x23, "MAX_STACK_SIZE"},
    {0x28, "COOP_GROUP_INSTR_OFFSETS", 1},
    {0x29, "COOP_GROUP_MASK_REGIDS"},
    {0x2b, "WMMA_USED"},
    {0x2e, "ATOM16_EMUL_INSTR_REG_MAP", 2},
    {0x2f, "REGCOUNT"},
    {0x31, "INT_WARP_WIDE_INSTR_OFFSETS", 1},
    {0x34, "INDIRECT_BRANCH_TARGETS"},
    {0x35, "SW2861232_WAR"},
    {0x36, "SW_WAR"},
    {0x37, "CUDA_API_VERSION"},
    {0x38, "NUM_MBARRIERS"},
    {0x39, "MBARRIER_INSTR_OFFSETS", 4},
    {0x3d, "CTA_PER_CLUSTER"},
    {0x3e, "EXPLICIT_CLUSTER"},
    {0x3f, "MAX_CLUSTER_RANK"},
    {0x40, "INSTR_REG_MAP", 3},
    {0x44, "UNUSED_LOAD_BYTE_OFFSET", 2},
    {0x45, "KPARAM_INFO_V2"},
    {0x46, "SYSCALL_OFFSETS", 1},
    {0x4a, "VRC_CTA_INIT_COUNT"},
    {0x4c, "NUM_BARRIERS"},
    {0x50, "SPARSE_MMA_MASK"},
    {0x54, "REG_RECONFIG"},
    {0x55, "ANNOTATIONS", 2, 1},
    {0x5f, "MERCURY_ISA_VERSION"},
    {0x66, "LANGUAGE"},
};

}  // namespace

InfoRecord InfoRecord::of_words(uint8_t attribute, const std::vector<uint32_t>& words) {
  InfoRecord record{Format::sized, attribute};
  for (const uint32_t word : words) append(record.payload, word);
  return record;
}

std::vector<InfoRecord> read_info(ByteView section) {
  std::vector<InfoRecord> records;
  for (uint64_t offset = 0; offset < section.size();) {
    const auto format = load<uint8_t>(section, offset);
    if (format < 1 || format > 4) {
      throw Damaged("an attribute record has the unknown format " + std::to_string(format));
    }
    InfoRecord record{InfoRecord::Format{format}, load<uint8_t>(section, offset + 1),
                      load<uint16_t>(section, offset + 2)};
    offset += 4;
    if (record.format == InfoRecord::Format::sized) {
      append_bytes(record.payload, slice(section, offset, record.value));
      offset += record.value;
      record.value = 0;
    }
    records.push_back(std::move(record));
  }
  return records;
}

Bytes write_info(const std::vector<InfoRecord>& records) {
  Bytes section;
  for (const InfoRecord& record : records) {
    if (record.payload.size() > UINT16_MAX) throw Damaged("an attribute record exceeds 64 KiB");
    const bool sized = record.format == InfoRecord::Format::sized;
    append(section, record.format);
    append(section, record.attribute);
    append(section, sized ? static_cast<uint16_t>(record.payload.size()) : record.value);
    append_bytes(section, record.payload);
  }
  return section;
}

const AttributeKind* attribute_kind(uint8_t id) {
  for (const AttributeKind& kind : kinds) {
    if (kind.id == id) return &kind;
  }
  return nullptr;
}

const AttributeKind* attribute_kind(std::string_view name) {
  for (const AttributeKind& kind : kinds) {
    if (kind.name == name) return &kind;
  }
  return nullptr;
}

}  // namespace warpwright::sass
