// Calls to the functions that the driver supplies: printf, a failed assert, malloc and free.
#pragma once

#include "emulator/instructions/decoder.hpp"

namespace warpwright::emulator {

// Binds CALL.ABS.
Handler system_call(Decoder& decoder);

}  // namespace warpwright::emulator
