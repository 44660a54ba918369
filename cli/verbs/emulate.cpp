#include "cli/inspecting/inspection_flags.hpp"
#include "cli/stand_ins.hpp"
#include "cli/verb.hpp"
#include "support/error.hpp"

namespace warpwright::cli {
namespace {

int emulate(Options& options) {
  StandIns program;
  InspectionFlags flags;
  program.add_to(options);
  flags.add_to(options);
  options.parse();
  const emulator::Inspection inspection(flags.checked(options, program.command()));
  program.use_emulator();
  const int code = program.run();
  const bool clean = inspection.finish();
  return code == 0 && !clean ? static_cast<int>(Failure::check) : code;
}

const Verb verb("emulate", "Run a CUDA program with no GPU",
                "warpwright emulate -- ./app --size 100", emulate);

}  // namespace
}  // namespace warpwright::cli
