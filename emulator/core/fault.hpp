// A broken rule, as the part that notices it sees it. The reporter adds kernel, place and thread.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

namespace warpwright::emulator {

// A launch can go on after the kinds before `deadlock`.
enum class Kind : uint8_t {
  out_of_bounds,
  misaligned,
  uninitialized,
  race,
  missing_fence,
  missing_wait,
  early_access,
  early_signal,
  deadlock,
  trap,
  illegal,
  unsupported
};

struct Fault {
  struct Note {
    std::string text;
    std::optional<uint32_t> offset;  // Of another instruction, whose place ends the note.
  };

  Fault(Kind kind, std::string message, std::vector<Note> notes = {})
      : kind(kind), message(std::move(message)), notes(std::move(notes)) {}
  explicit Fault(std::string message, std::vector<Note> notes = {})
      : Fault(Kind::illegal, std::move(message), std::move(notes)) {}

  Kind kind;
  std::string message;
  std::vector<Note> notes;
};

}  // namespace warpwright::emulator
