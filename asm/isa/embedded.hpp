// The files of asm/isa/tables, which the build puts into the library, the oldest chip first.
#pragma once

#include <span>
#include <string_view>

namespace warpwright::sass {

struct EmbeddedFile {
  std::string_view stem;  // Such as "sm_90a".
  std::string_view text;
};

std::span<const EmbeddedFile> embedded_instruction_tables();
std::span<const EmbeddedFile> embedded_chip_records();
std::span<const EmbeddedFile> embedded_timing_tables();

}  // namespace warpwright::sass
