// Runs one instruction form on seeded inputs, on any device, for recording and for replay.
#pragma once

#include <array>
#include <map>
#include <string>
#include <vector>

#include "emulator/host/session.hpp"

namespace warpwright::emulator::silicon {

inline constexpr int thread_count = 4096;
using Row = std::array<uint32_t, 16>;  // One thread's words; frame.sass describes them.
using Rows = std::vector<Row>;
inline constexpr int result_word = 4;  // Where d is in an output.

struct Probe {
  std::vector<std::string> heading;
  std::string form;

  bool is_approximate() const { return heading.back() == "approximate"; }
  std::string name() const;
};

class Bench {
 public:
  // `folder` holds forms.txt and frame.sass, and `programs` the compiled tests/emulator/programs.
  Bench(const std::string& folder, std::string programs);

  const std::vector<Probe>& probes() const { return probes_; }
  // Words that the form has left alone come back as zeros.
  Rows run(const Probe& probe, const runtime::Driver& driver) const;

 private:
  std::vector<Probe> probes_;
  std::string frame_;
  std::string programs_;
};

const Rows& inputs_for(const Probe& probe);

using Recording = std::map<std::string, std::string>;  // A summary for each probe's name.
Recording read_recording(const std::string& path);
inline constexpr const char* faulted = "fault";  // The summary of a form that silicon refuses.

// What the recording keeps: a hash of all outputs or, for an approximate unit, a sample of d.
std::string summarize(const Probe& probe, const Rows& outputs);
// Empty if the emulator's summary agrees with the recorded one.
std::string disagreement(const Probe& probe, const std::string& recorded, const Rows& emulated);

}  // namespace warpwright::emulator::silicon
