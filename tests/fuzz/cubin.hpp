// What must hold for any cubin, fatbin or host file, down to its tables of source lines.
#pragma once

#include "emulator/reports/line_table.hpp"
#include "tests/asm/listing/survive.hpp"

namespace warpwright::sass {

inline void survive_cubin(ByteView input) {
  survive_binary(input);
  may_refuse([&] {
    const Cubin cubin = read_cubin(input, "input");
    for (const CubinKernel& kernel : cubin.kernels) emulator::LineTable(cubin.elf, kernel).at(0);
  });
}

}  // namespace warpwright::sass
