// A broken rule, as the part that notices it sees it. The scheduler adds kernel, place and thread.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace warpwright::emulator {

struct Fault {
  struct Note {
    std::string text;
    std::optional<uint32_t> offset;  // Of another instruction, whose place ends the note.
  };

  std::string message;
  std::vector<Note> notes;
};

}  // namespace warpwright::emulator
