#include "tests/emulator/fixture.hpp"

#include <filesystem>

#include "emulator/driver/environment.hpp"
#include "support/error.hpp"
#include "support/files.hpp"

namespace warpwright::emulator {
namespace {

const runtime::Driver& fresh_driver(bool anywhere) {
  const char* device = std::getenv("WARPWRIGHT_DEVICE");
  if (anywhere && device != nullptr && std::string_view(device) == "gpu") {
    static const Session keeps_context_alive(runtime::open_driver(device));
    return runtime::open_driver(device);
  }
  reset({.chip = &tested_chip()});
  return driver();
}

}  // namespace

const sass::Chip& tested_chip() { return *configuration_from_environment().chip; }

std::string program_folder() {
  const auto folder =
      std::filesystem::read_symlink("/proc/self/exe").parent_path() / "../emulator/programs";
  return &tested_chip() == Configuration().chip ? folder : folder / tested_chip().name;
}

std::string report_of(const std::function<void()>& action) {
  try {
    action();
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

EmulatorTest::EmulatorTest(bool anywhere) : session(fresh_driver(anywhere)) {}

void EmulatorTest::run(const std::string& program, const Launch& shape,
                       std::vector<Argument> arguments) {
  const size_t dot = program.find('.');
  const sass::Bytes cubin = read_bytes(program_folder() + "/" + program.substr(0, dot) + ".cubin");
  session.launch(session.load(cubin, program.substr(dot + 1)), shape, std::move(arguments));
}

}  // namespace warpwright::emulator
