// From a kernel whose registers and control fields are settled to its bytes.
#pragma once

#include "asm/cubin/bytes.hpp"
#include "asm/program.hpp"

namespace warpwright::sass {

struct EncodedKernel {
  Bytes code;
  std::vector<int64_t> addresses;  // Of each label and tag; -1 for one that a pass removed.
};

// Throws, with its place, at the first instruction that the target or the passes cannot take.
void validate(const Kernel& kernel, const Isa& isa);

// `isa` may be null for a kernel of raw words.
EncodedKernel encode(const Kernel& kernel, const Isa* isa);

// Instruction fetch runs ahead, so like ptxas we end the code in a branch to itself and NOPs.
void append_closing(Bytes& code, const Isa& isa);
void pad_with_nops(Bytes& code, uint64_t size);

// The immediate of BRX is relative to the next instruction, though it is not printed as a target.
bool adds_to_program_counter(const Instruction& instruction);

// What the code needs the cubin to declare.
struct Resources {
  int registers = 0;  // With the two hidden ones.
  int barriers = 0;
  int reconfigured_registers = 0;  // The most that a USETMAXREG asks for.
  std::vector<uint32_t> exits;
};

Resources measure(const Kernel& kernel, const Isa& isa);

// Throws if a block of `threads` cannot have `registers` each.
void require_registers_fit(const Kernel& kernel, int registers, int threads, const Chip& chip);

}  // namespace warpwright::sass
