// Checks that a warp waits for instructions of variable latency before it touches their registers.
// The emulator completes every instruction at once, so it tracks what silicon may not have.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "asm/passes/traits.hpp"
#include "emulator/core/registers.hpp"
#include "emulator/memory/clock.hpp"

namespace warpwright::emulator {

// Instructions in one queue pass a stage in order, so waiting for one covers those before it.
using sass::Queue;

// What the scoreboards need to know about an instruction.
struct Dependencies {
  static constexpr uint8_t none = sass::Control::no_scoreboard;

  std::vector<Slot> reads;
  std::vector<Slot> writes;
  bool variable_latency = false;
  bool reads_uniforms_late = false;
  bool sets_predicate_early = false;  // As it reads its operands.
  Queue read_queue = Queue::none;
  Queue write_queue = Queue::none;
  uint8_t read_scoreboard = none;
  uint8_t write_scoreboard = none;
  uint8_t wait_mask = 0;
};

class Scoreboard {
 public:
  // Retires all but the last `outstanding` instructions on a scoreboard. `clock` sees the
  // asynchronous work that they stand for.
  void wait(int scoreboard, size_t outstanding, Clock& clock);

  // Throws a Fault if an earlier instruction may still be using one of the registers.
  void check(const Dependencies& instruction, LaneMask lanes) const;
  void check_read(Slot slot, LaneMask lanes, Queue queue = Queue::none) const;

  void issue(const Dependencies& instruction, LaneMask lanes, uint32_t offset,
             std::optional<Moment> completes);

 private:
  static constexpr int scoreboard_count = 7;

  // A register that an instruction has yet to read or write.
  struct Pending {
    LaneMask lanes = 0;
    uint32_t serial = 0;
    uint32_t offset = 0;
    Queue queue = Queue::none;
    std::array<uint8_t, 2> scoreboards{};  // Either will do.
  };
  struct Raised {
    uint32_t serial;
    Queue read_queue;
    Queue write_queue;
    std::optional<Moment> completes;
    bool follows_copies;
  };
  using QueueSerials = std::array<uint32_t, 32>;  // By Queue.

  bool blocks(const Pending& pending, const QueueSerials& finished, LaneMask lanes,
              Queue queue) const;
  [[noreturn]] static void report(const Pending& pending, Slot slot, const char* use,
                                  const char* earlier_use);

  uint32_t serial_ = 0;
  std::array<Pending, Slot::count> writes_;
  std::array<Pending, Slot::count> reads_;
  std::array<std::deque<Raised>, scoreboard_count> raised_;
  std::array<uint32_t, scoreboard_count + 1> retired_{};  // The last is for "none".
  QueueSerials read_through_{};
  QueueSerials written_through_{};
};

}  // namespace warpwright::emulator
