// Reuse flags. The cache has an entry for each operand slot and bank; a flag keeps the operand
// there for the next instruction that reads through that entry. Loads and stores do not pass
// through it.
#include "asm/passes/code.hpp"
#include "asm/passes/passes.hpp"

namespace warpwright::sass {
namespace {

// A reader further off than this is likely to find that another warp has run in between.
constexpr int farthest_reader = 8;

bool shares_entry(const Access& a, const Access& b) {
  return a.slot == b.slot &&
         (a.width > 1 || b.width > 1 || bank_of(a.first.index) == bank_of(b.first.index));
}

bool is_read_again(const Code& code, int node, const Access& access) {
  RegisterSet held;
  for (int offset = 0; offset < access.width; ++offset) held.set(cell_of(access.first) + offset);
  const int end = std::min(code.blocks[code.nodes[node].block].end, node + 1 + farthest_reader);
  for (int later = node + 1; later < end; ++later) {
    const Node& passed = code.nodes[later - 1];
    if (overlap(passed.writes, held) || passed.kind.ordered) return false;
    if (code.control(later - 1).yield) return false;
    const Node& reader = code.nodes[later];
    if (!uses_reuse_cache(reader.kind)) continue;
    for (const Access& other : reader.accesses) {
      if (!shares_entry(access, other)) continue;
      // A reader that may be skipped would leave the entry behind, to go stale.
      return other.first == access.first && other.width == access.width && other.reusable &&
             code.instruction(later).guard.always();
    }
  }
  return false;
}

}  // namespace

void assign_reuse(Kernel& kernel, const Isa& isa) {
  const Code code(kernel, isa);
  for (int node = 0; node < code.size(); ++node) {
    Statement& statement = kernel.statements[code.nodes[node].statement];
    if (statement.pinned.reuse || !uses_reuse_cache(code.nodes[node].kind)) continue;
    for (const Access& access : code.nodes[node].accesses) {
      if (!access.reusable || access.slot == SourceSlot::none) continue;
      statement.instruction.operands[access.operand].reuse =
          statement.instruction.guard.always() && is_read_again(code, node, access);
    }
  }
}

}  // namespace warpwright::sass
