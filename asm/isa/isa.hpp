// The instruction set of one target: encoding, decoding, and what each instruction touches.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "asm/isa/chip.hpp"
#include "asm/isa/instruction.hpp"
#include "support/error.hpp"

namespace warpwright::sass {

// An encoded instruction, laid out as in a cubin.
struct Word {
  uint64_t low = 0;
  uint64_t high = 0;

  bool operator==(const Word&) const = default;
};

inline constexpr int instruction_bytes = 16;

// An instruction that the target cannot express. The caller knows the source line, and reports it
// as Error(where, error.message, error.notes).
struct EncodingError : Error {
  explicit EncodingError(std::string what, std::vector<std::string> hints = {}, int culprit = -1)
      : Error(Failure::bad_input, what, hints),
        message(std::move(what)),
        notes(std::move(hints)),
        operand(culprit) {}

  std::string message;
  std::vector<std::string> notes;
  int operand;  // The operand at fault, or -1.
};

// The operand collector's input that a general register passes through. Each has a reuse cache.
enum class SourceSlot : int8_t { none = -1, a, b, c };

// A run of registers that an instruction reads or writes. RZ, URZ, PT and UPT are never listed.
struct Access {
  static constexpr int guard = -1;

  int operand = guard;  // Index into Instruction::operands.
  OperandPart part = OperandPart::base;
  Register first;     // For the keywords PR and UPR: P0 or UP0 and up, one access per predicate.
  int width = 1;      // Consecutive registers.
  int alignment = 1;  // The number of the first must be a multiple of this.
  bool write = false;
  SourceSlot slot = SourceSlot::none;
  bool reusable = false;  // Whether the operand may carry .reuse.
};

enum class Pipe : uint8_t {
  alu,           // Integer, logic, compare, select, move, F2FP.
  fma,           // FFMA, FADD, FMUL.
  fma_heavy,     // IMAD, IDP: the half of the FMA pipe that also multiplies integers.
  half,          // HFMA2 and its kin.
  fp64,          // DFMA and its kin.
  transcendent,  // MUFU, conversions, POPC, FLO, BREV.
  tensor,        // HMMA, IMMA, DMMA, BMMA.
  warpgroup,     // HGMMA and its kin, WARPGROUP: asynchronous, awaited by WARPGROUP.DEPBAR.
  uniform,       // The uniform datapath, ULDC included.
  memory,        // Loads, stores, atomics, LDC, SHFL, SYNCS, TMA, fences.
  texture,
  branch,  // Control flow and convergence.
  other,   // S2R, CS2R, R2UR, BAR, DEPBAR, NOP and the like.
};

// Where execution goes next. A guard or a predicate operand makes any of these conditional.
enum class Flow : uint8_t { next, branch, indirect_branch, call, ret, exit };

// A set of memory spaces, as a bit mask. A generic address may be in any of the first three.
namespace space {
inline constexpr uint8_t global = 1, shared = 2, local = 4, constant = 8;
inline constexpr uint8_t generic = global | shared | local;
}  // namespace space

struct InstructionClass {
  Pipe pipe = Pipe::other;
  bool variable_latency = false;  // Its registers are guarded by scoreboards, not by stalls.
  Flow flow = Flow::next;
  uint8_t loads = 0;   // Spaces read.
  uint8_t stores = 0;  // Spaces written.
  // It synchronizes, or has an effect that registers and spaces do not describe: BAR, DEPBAR,
  // MEMBAR, BSYNC, SYNCS, WARPGROUP, a read of the clock.
  bool ordered = false;
};

class Table;

// Immutable, and safe to share between threads.
class Isa {
 public:
  // By name: "sm_90a". Loads the table on first use. Throws Error for a target without one.
  static const Isa& of(std::string_view target);
  static std::vector<std::string_view> targets();

  // From the text of a table; see docs/isa.md.
  Isa(std::string_view table_text, const Chip& chip);
  ~Isa();

  const Chip& chip() const { return chip_; }

  // `address` is the instruction's offset in its section. All registers must be physical. An
  // integer is accepted for a target, and for a float unless it is hexadecimal. A 32-bit immediate
  // may be given signed or unsigned. Throws EncodingError.
  Word encode(const Instruction& instruction, uint64_t address) const;

  // Nothing unless the table explains every bit: encode() of the result gives `word` back.
  std::optional<Instruction> decode(Word word, uint64_t address) const;

  // Throws what encode() would, except about where named registers and labels end up.
  void validate(const Instruction& instruction) const;

  // In operand order, the guard first. Registers may be named. Throws EncodingError.
  std::vector<Access> accesses(const Instruction& instruction) const;

  // Throws EncodingError for an unknown opcode.
  InstructionClass classify(const Instruction& instruction) const;

 private:
  std::unique_ptr<const Table> table_;
  const Chip& chip_;
};

// The control fields lie in the same bits of every word, whether or not the table knows it.
Control control_of(Word word);
Word with_control(Word word, const Control& control);

}  // namespace warpwright::sass
