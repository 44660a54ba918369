#include "stand_in/entries.hpp"

#include <cstdio>
#include <cstdlib>
#include <fstream>

#include "stand_in/verdict.hpp"

namespace warpwright::stand_in {
namespace {

void record(Failure failure) {
  if (const char* path = std::getenv(verdict_variable)) {
    std::ofstream(path, std::ios::app) << static_cast<int>(failure) << '\n';
  }
}

}  // namespace

void note_program_error(const std::string& text) {
  std::fprintf(stderr, "%s\n", text.c_str());
  if (std::getenv(allow_errors_variable) == nullptr) record(Failure::check);
}

// The program's exit handlers are skipped, since they would call CUDA again.
void stop(const Error& error) {
  std::fflush(nullptr);
  std::fprintf(stderr, "%s\n", error.what());
  record(error.failure());
  std::_Exit(static_cast<int>(error.failure()));
}

void stop_at_unsupported(std::string_view what) {
  stop(Error(Failure::missing, "the emulator does not support " + std::string(what),
             {"docs/emulate.md says what it covers"}));
}

std::string_view without_stream_suffix(std::string_view name) {
  const bool has_one = name.ends_with("_ptsz") || name.ends_with("_ptds");
  return has_one ? name.substr(0, name.rfind('_')) : name;
}

Function Table::operator[](std::string_view name) const {
  const auto found = functions_.find(without_stream_suffix(name));
  if (found == functions_.end()) stop_at_unsupported(name);
  return found->second;
}

}  // namespace warpwright::stand_in
