#include "asm/isa/classes.hpp"

#include <unordered_map>

#include "support/text.hpp"

namespace warpwright::sass {
namespace {

using namespace space;

constexpr bool variable = true, fixed = false, ordered = true;

constexpr InstructionClass computes(Pipe pipe, bool latency = fixed) { return {pipe, latency}; }
constexpr InstructionClass orders(Pipe pipe, bool latency = fixed) {
  return {.pipe = pipe, .variable_latency = latency, .ordered = true};
}
constexpr InstructionClass moves(uint8_t from, uint8_t to, bool in_order = false) {
  return {Pipe::memory, variable, Flow::next, from, to, in_order};
}
constexpr InstructionClass transfers(Flow flow) {
  return {.pipe = Pipe::branch, .flow = flow, .ordered = true};
}

constexpr InstructionClass cautious{Pipe::other, variable, Flow::next, generic, generic, ordered};

constexpr std::pair<InstructionClass, std::string_view> classes[] = {
    {computes(Pipe::alu),
     "BMSK F2FP F2IP FMNMX FMNMX3 FSEL FSET FSETP I2FP I2I I2IP IABS IADD IADD3 IMNMX ISETP LEA "
     "LOP3 MOV P2R PLOP3 PRMT R2P SEL SGXT SHF VABSDIFF VABSDIFF4 VHMNMX VIADDMNMX VIMNMX VIMNMX3 "
     "VOTE"},
    {computes(Pipe::fma), "FADD FADD2 FFMA FFMA2 FHADD FHFMA FMUL FMUL2 FSWZADD"},
    {computes(Pipe::fma_heavy), "IDP IMAD IMUL VIADD"},
    {computes(Pipe::half), "HADD2 HFMA2 HMNMX2 HMUL2 HSET2 HSETP2"},
    {computes(Pipe::fp64), "DADD DFMA DMUL DSETP"},
    {computes(Pipe::transcendent, variable), "BREV F2F F2I FCHK FLO FRND I2F MUFU POPC"},
    {computes(Pipe::tensor), "BMMA HMMA IMMA OMMA QMMA"},
    {computes(Pipe::tensor, variable), "DMMA"},
    {{Pipe::warpgroup, variable, Flow::next, shared, 0, ordered}, "BGMMA HGMMA IGMMA QGMMA"},
    {orders(Pipe::warpgroup), "WARPGROUP WARPGROUPSET"},
    {computes(Pipe::uniform),
     "UBMSK UBREV UCLEA UF2F UF2FP UF2I UF2IP UFADD UFFMA UFHADD UFHFMA UFLO UFMNMX UFMUL UFRND "
     "UFSEL UFSET "
     "UFSETP UI2F "
     "UI2FP UI2I UI2IP UIABS UIADD3 UIMAD UIMNMX UISETP ULEA ULEPC ULOP3 UMOV UP2UR UPLOP3 UPOPC "
     "UPRMT "
     "UR2UP USEL USGXT USHF UVIADD UVIMNMX VOTEU"},
    {{.pipe = Pipe::uniform, .loads = constant}, "ULDC"},
    {computes(Pipe::other), "CREDUX CS2R CS2UR LEPC NOP R2UR"},
    {computes(Pipe::other, variable), "REDUX S2R S2UR"},
    {orders(Pipe::other), "ACQBULK DEPBAR PMTRIG PREEXIT RPCMOV"},
    {orders(Pipe::other, variable),
     "B2R BAR BMOV R2B UCGABAR_ARV UCGABAR_WAIT USETMAXREG USETSHMSZ"},

    {moves(0, 0), "MATCH MOVM QSPC SHFL"},
    {moves(constant, 0), "LDC LDCU"},
    {moves(global, 0), "LDG LDGMC"},
    {moves(shared, 0), "LDS LDSM"},
    {moves(local, 0), "LDL"},
    {moves(generic, 0), "LD"},
    {moves(0, global), "STG"},
    {moves(0, shared), "STS STSM"},
    {moves(0, local), "STL"},
    {moves(0, generic), "ST"},
    {moves(global, shared), "LDGSTS"},
    {moves(global, global), "ATOMG REDG"},
    {moves(shared, shared), "ATOMS"},
    {moves(generic, generic), "ATOM RED"},
    {moves(0, 0, ordered), "CCTL CCTLL LDGDEPBAR UBLKPF UCCTL UTMACCTL UTMACMDFLUSH UTMAPF"},
    {moves(shared, shared, ordered), "ARRIVES REDAS STAS SYNCS"},
    {moves(global, shared, ordered), "UTMALDG"},
    {moves(global | shared, global, ordered), "UTMAREDG UTMASTG"},
    {moves(global | shared, global | shared, ordered), "UBLKCP UBLKRED"},
    {moves(generic, generic, ordered), "CGAERRBAR ERRBAR FENCE MEMBAR"},
    {{Pipe::texture, variable, Flow::next, global}, "SULD SUQUERY TEX TLD TLD4 TMML TXD TXQ"},
    {{Pipe::texture, variable, Flow::next, global, global}, "SUATOM SURED SUST"},

    {transfers(Flow::next), "BPT BREAK BSSY BSYNC ELECT ENDCOLLECTIVE NANOSLEEP WARPSYNC YIELD"},
    {transfers(Flow::branch), "BRA JMP"},
    {transfers(Flow::indirect_branch), "BRX BRXU JMX JMXU"},
    {transfers(Flow::call), "CALL"},
    {transfers(Flow::ret), "RET RTT"},
    {transfers(Flow::exit), "EXIT KILL"},
};

std::unordered_map<Symbol, InstructionClass> classes_by_opcode() {
  std::unordered_map<Symbol, InstructionClass> result;
  for (const auto& [kind, opcodes] : classes) {
    for (const std::string& opcode : split(opcodes, ' ')) result.emplace(Symbol(opcode), kind);
  }
  return result;
}

bool reads_clock(const Operand& operand) {
  const std::string_view name = operand.name.text();
  return operand.kind == OperandKind::keyword &&
         (name.starts_with("SR_CLOCK") || name.starts_with("SR_GLOBALTIMER") ||
          name.starts_with("SR_PM"));
}

}  // namespace

InstructionClass class_of(const Instruction& instruction) {
  static const auto by_opcode = classes_by_opcode();
  const auto found = by_opcode.find(instruction.opcode);
  InstructionClass result = found == by_opcode.end() ? cautious : found->second;
  if (result.pipe == Pipe::other)
    result.ordered |= std::ranges::any_of(instruction.operands, reads_clock);
  return result;
}

}  // namespace warpwright::sass
