#include "asm/passes/reuse_cache.hpp"

namespace warpwright::sass {

ReuseCache::Fetch ReuseCache::run(const Code& code, int node) {
  const Node& current = code.nodes[node];
  const Instruction& instruction = code.instruction(node);
  Fetch fetch;
  RegisterSet fetched;
  for (const Access& access : current.accesses) {
    if (access.slot == SourceSlot::none || !uses_reuse_cache(current.kind)) continue;
    for (int offset = 0; offset < access.width; ++offset) {
      const Register reg = Register::physical(RegisterFile::general, access.first.index + offset);
      const int bank = bank_of(reg.index);
      std::optional<Entry>& entry = entries_[static_cast<int>(access.slot)][bank];
      if (entry && entry->reg == reg) {
        if (entry->overwritten) fetch.stale = entry;
      } else if (!fetched[reg.index]) {
        ++fetch.bank_reads[bank];
        fetched.set(reg.index);
      }
      entry.reset();
      if (instruction.operands[access.operand].reuse) entry = Entry{reg, node};
    }
  }
  for (auto& slot : entries_) {
    for (std::optional<Entry>& entry : slot) {
      if (entry && current.writes[entry->reg.index]) entry->overwritten = true;
      if (instruction.control.yield) entry.reset();
    }
  }
  return fetch;
}

}  // namespace warpwright::sass
