// The one export of libwarpwright_emulator.so.
#include "emulator/emulator.hpp"

extern "C" const warpwright::runtime::Driver* warpwright_emulator_driver(std::size_t table_bytes) {
  if (table_bytes != sizeof(warpwright::runtime::Driver)) return nullptr;
  return &warpwright::emulator::driver();
}
