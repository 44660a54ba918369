// What the driver puts in constant bank 0, at the offsets that the chip's record gives.
#pragma once

#include "emulator/core/machine.hpp"

namespace warpwright::emulator {

void fill_bank_zero(const Grid& grid);

}  // namespace warpwright::emulator
