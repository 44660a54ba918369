#include <fmt/core.h>

#include "emulator/instructions/decoder.hpp"

namespace warpwright::emulator {
namespace {

Opcodes all_opcodes() {
  Opcodes all;
  for (const auto family :
       {atomic_opcodes, barrier_opcodes, bit_opcodes, control_opcodes, conversion_opcodes,
        extremum_opcodes, floating_opcodes, half_opcodes, integer_opcodes, load_store_opcodes,
        mbarrier_opcodes, mma_opcodes, move_opcodes, predicate_opcodes, tma_opcodes,
        warp_wide_opcodes, wgmma_opcodes}) {
    for (const Opcode& opcode : family()) all.push_back(opcode);
  }
  return all;
}

}  // namespace

Handler bind(const sass::Instruction& instruction) {
  static const Opcodes opcodes = all_opcodes();
  Decoder decoder(instruction);
  const auto opcode = std::ranges::find(opcodes, decoder.opcode(), &Opcode::name);
  if (opcode == opcodes.end()) {
    throw Fault{Kind::unsupported,
                fmt::format("the emulator does not know the instruction {}", decoder.opcode()),
                {{"docs/emulator.md lists those it knows, and says how to add one"}}};
  }
  Handler handler = opcode->bind(decoder);
  decoder.finish();
  return handler;
}

}  // namespace warpwright::emulator
