#include "tests/emulator/fixture.hpp"

#include "support/files.hpp"

namespace warpwright::emulator {
namespace {

const runtime::Driver& fresh_driver(const Configuration& configuration) {
  reset(configuration);
  return driver();
}

}  // namespace

std::string program_path(const std::string& file) { return WW_PROGRAM_DIR "/" + file + ".cubin"; }

EmulatorTest::EmulatorTest(const Configuration& configuration)
    : session(fresh_driver(configuration)) {}

void EmulatorTest::run(const std::string& program, const Launch& shape,
                       std::vector<Argument> arguments) {
  const size_t dot = program.find('.');
  const sass::Bytes cubin = read_bytes(program_path(program.substr(0, dot)));
  session.launch(session.load(cubin, program.substr(dot + 1)), shape, std::move(arguments));
}

}  // namespace warpwright::emulator
