#include "tests/emulator/silicon/probe.hpp"

#include <fmt/core.h>

#include <cmath>

#include "asm/assemble.hpp"
#include "emulator/instructions/number.hpp"
#include "support/files.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

namespace warpwright::emulator::silicon {
namespace {

constexpr int sample_count = 256;

void expand(const std::string& line, const std::vector<std::string>& heading,
            std::vector<Probe>& probes) {
  const size_t open = line.find('{'), close = line.find('}');
  if (open == std::string::npos) return probes.push_back({heading, line});
  for (const std::string& choice : split(line.substr(open + 1, close - open - 1), ',')) {
    expand(line.substr(0, open).append(choice).append(line.substr(close + 1)), heading, probes);
  }
}

// The longest stall everywhere keeps the recording independent of the assembler's timing table.
std::string unhurried(const std::string& source) {
  std::string pinned;
  for (const std::string& line : split(source, '\n')) {
    if (!line.ends_with(';')) {
      pinned += line + "\n";
      continue;
    }
    for (const std::string& instruction : split(line, ';')) {
      if (instruction.empty()) continue;
      const size_t start = instruction.find(':') + 1;  // After a label, if there is one.
      pinned +=
          instruction.substr(0, start) + "\n{stall=15 yield} " + instruction.substr(start) + ";\n";
    }
  }
  return pinned;
}

// The bounds that docs/emulator.md gives for MUFU.
bool is_close(const Probe& probe, uint32_t recorded, uint32_t emulated) {
  const bool upper_word = probe.heading[0] == "f64";
  const bool narrow = probe.heading[0].ends_with("f16");
  const Format format = probe.heading[0] == "f16" ? f16 : bf16;
  const auto value = [&](uint64_t bits) {
    if (narrow) return decode(bits, format);
    return upper_word ? as_double(bits << 32) : double{as_float(bits)};
  };
  const double real = value(recorded), ours = value(emulated);
  if (!std::isfinite(real) || !std::isfinite(ours)) return recorded == emulated;
  if (narrow) return std::abs(int64_t{recorded} - emulated) <= 1;  // In the last place.
  const auto is = [&](const char* function) {
    return probe.form.find(function) != std::string::npos;
  };
  const double relative = is("TANH") ? 0x1p-11 : upper_word ? 0x1p-19 : 0x1p-22;
  const double absolute = is("LG2") || is("SIN") || is("COS") ? 0x1p-21 : 0;
  return std::abs(real - ours) <= relative * std::abs(ours) + absolute;
}

}  // namespace

std::string Probe::name() const { return heading[0] + ": " + form; }

Bench::Bench(const std::string& folder, std::string programs)
    : frame_(read_text(folder + "/frame.sass")), programs_(std::move(programs)) {
  std::vector<std::string> heading;
  for (const std::string& line : split(read_text(folder + "/forms.txt"), '\n')) {
    if (line.starts_with('[')) {
      heading = split(line.substr(1, line.size() - 2), ' ');
    } else if (!line.empty() && !line.starts_with('#')) {
      expand(line, heading, probes_);
    }
  }
}

Rows Bench::run(const Probe& probe, const runtime::Driver& driver) const {
  constexpr std::string_view program = "program ", placeholder = "$FORM";
  constexpr uint64_t constant = 0xc00921fbbf9df3b6;  // Ordinary, and negative, at every width.
  constexpr int c_word = 8, slot_word = 12;
  Session session(driver);
  CUkernel kernel = nullptr;
  const bool is_program = probe.form.starts_with(program);
  if (is_program) {
    const std::vector<std::string> names = split(probe.form.substr(program.size()), '.');
    kernel = session.load(read_bytes(programs_ + "/" + names[0] + ".cubin"), names[1]);
  } else {
    std::string source = frame_;
    source.replace(source.find(placeholder), placeholder.size(), probe.form + " ;");
    kernel = session.load(sass::assemble(unhurried(source), "frame.sass"), "probe");
  }

  const Rows& inputs = inputs_for(probe);
  Rows initial(thread_count);
  for (int thread = 0; thread < thread_count; ++thread) {
    std::copy_n(&inputs[thread][c_word], 4, initial[thread].begin());
    std::copy_n(&inputs[thread][c_word], 4, &initial[thread][slot_word]);
  }
  const CUdeviceptr results = session.upload(initial);
  std::vector<Argument> arguments{session.upload(inputs), results};
  if (!is_program) arguments.emplace_back(constant);
  session.launch(kernel, {.grid = {thread_count / 128, 1, 1}, .block = {128, 1, 1}}, arguments);

  Rows outputs = session.download<Row>(results, thread_count);
  uint32_t* words = outputs[0].data();
  const uint32_t* before = initial[0].data();
  for (size_t i = 0; i < thread_count * Row().size(); ++i) words[i] ^= before[i];
  return outputs;
}

Recording read_recording(const std::string& path) {
  Recording recording;
  for (const std::string& line : split(read_text(path), '\n')) {
    const size_t space = line.find(' ');
    if (!line.empty() && line[0] != '#') recording[line.substr(space + 1)] = line.substr(0, space);
  }
  return recording;
}

std::string summarize(const Probe& probe, const Rows& outputs) {
  if (!probe.is_approximate()) {
    return content_hash(std::string_view(reinterpret_cast<const char*>(outputs.data()),
                                         outputs.size() * sizeof(Row)))
        .substr(0, 16);
  }
  std::string samples;
  for (int i = 0; i < sample_count; ++i) samples += fmt::format("{:08x}", outputs[i][result_word]);
  return samples;
}

std::string disagreement(const Probe& probe, const std::string& recorded, const Rows& emulated) {
  if (recorded == faulted) return "it faults on silicon";
  if (!probe.is_approximate()) {
    return summarize(probe, emulated) == recorded ? "" : "the outputs differ";
  }
  for (int i = 0; i < sample_count; ++i) {
    const uint32_t real = std::stoul(recorded.substr(8 * i, 8), nullptr, 16);
    if (is_close(probe, real, emulated[i][result_word])) continue;
    return fmt::format("for {:08x} {:08x}, silicon gives {:08x} and the emulator {:08x}",
                       inputs_for(probe)[i][0], inputs_for(probe)[i][1], real,
                       emulated[i][result_word]);
  }
  return "";
}

}  // namespace warpwright::emulator::silicon
