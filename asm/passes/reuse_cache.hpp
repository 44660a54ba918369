// A model of operand fetch: the reuse cache, and the banks that supply what it does not.
#pragma once

#include <array>
#include <optional>

#include "asm/passes/code.hpp"

namespace warpwright::sass {

class ReuseCache {
 public:
  struct Entry {
    Register reg;
    int keeper = 0;  // The node whose flag put it here.
    bool overwritten = false;
  };

  struct Fetch {
    std::array<int, bank_count> bank_reads{};  // Registers that the cache did not supply.
    std::optional<Entry> stale;                // One that it did, but no longer holds the value of.
  };

  // Takes the next instruction of a warp that runs alone.
  Fetch run(const Code& code, int node);

 private:
  std::array<std::array<std::optional<Entry>, bank_count>, 3> entries_;  // By slot and bank.
};

}  // namespace warpwright::sass
