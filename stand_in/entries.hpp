// How a stand-in library answers a call. It exports every function that NVIDIA's library has
// (exports.cpp), each of which goes to dispatch(), which looks it up in a table.
#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <tuple>

#include "support/error.hpp"

namespace warpwright::stand_in {

// CUDA's functions take only integers, pointers and structures of those, which the calling
// convention passes as a run of words. So one signature forwards them all. The longest takes 15.
using Word = std::uintptr_t;
using Arguments = std::array<Word, 16>;
using Function = Word (*)(Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word, Word,
                          Word, Word, Word, Word);

// Each library defines this.
Word dispatch(std::string_view name, const Arguments& arguments);

// Ends the program, with the error's exit code.
[[noreturn]] void stop(const Error& error);
[[noreturn]] void stop_at_unsupported(std::string_view what);

// A function's twin for per-thread default streams has a suffix, which this takes off.
std::string_view without_stream_suffix(std::string_view name);

class Table {
 public:
  // Takes only a function with the right signature.
  template <typename Signature>
  struct Slot {
    // NOLINTNEXTLINE(misc-unconventional-assign-operator)
    void operator=(Signature* implementation) const {
      function = reinterpret_cast<Function>(reinterpret_cast<void (*)()>(implementation));
    }
    Function& function;
  };

  template <typename Signature>
  Slot<Signature> slot(std::string_view name) {
    return {functions_[name]};
  }

  // Stops the program if the table lacks the function.
  Function operator[](std::string_view name) const;

 private:
  std::map<std::string_view, Function> functions_;
};

// The place in `table` of a CUDA function, under the name that the header's macros give it.
#define WW_ENTRY(function) WW_EXPANDED_ENTRY(function)
#define WW_EXPANDED_ENTRY(function) table.slot<decltype(::function)>(#function)

}  // namespace warpwright::stand_in
