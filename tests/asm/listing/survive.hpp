// What must hold for any input at all. The fuzzer searches for exceptions; the tests replay them.
#pragma once

#include <stdexcept>

#include "asm/assemble.hpp"
#include "asm/cubin/cubin.hpp"
#include "asm/cubin/fatbin.hpp"

namespace warpwright::sass {

// Lets only an Error pass for a refusal.
template <class Action>
void may_refuse(Action action) {
  try {
    action();
  } catch (const Error&) {
    return;
  }
}

inline void survive_text(ByteView input) {
  const std::string_view text(reinterpret_cast<const char*>(input.data()), input.size());
  may_refuse([&] { read_cubin(assemble(text, "input"), "output"); });
}

inline void require_same_contents(const Elf& before, const Elf& after) {
  for (size_t index = 1; index < before.sections.size(); ++index) {
    const Section& section = before.sections[index];
    // Names that were stored as the tails of others are added to the string tables.
    if (section.type == section_type::strtab || section.type == section_type::symtab) continue;
    if (section.data != after.sections.at(index).data) {
      throw std::logic_error("a round trip changed " + section.name);
    }
  }
}

inline void survive_binary(ByteView input) {
  may_refuse([&] {
    for (const EmbeddedCubin& embedded : list_cubins(input, "input")) {
      const Bytes cubin = unpack(embedded, "input");
      may_refuse([&] { decode_module(cubin, "input"); });
      const Bytes again = assemble(disassemble(cubin, "input"), "listing");
      require_same_contents(read_elf(cubin, "input"), read_elf(again, "output"));
    }
  });
}

}  // namespace warpwright::sass
