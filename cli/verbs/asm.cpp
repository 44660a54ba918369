#include "asm/assemble.hpp"
#include "cli/outputs.hpp"
#include "cli/verb.hpp"
#include "support/files.hpp"

namespace warpwright::cli {
namespace {

int assemble(Options& options) {
  std::string input;
  std::string output;
  bool reschedule = false;
  bool strip = false;
  bool unchecked = false;
  options.positional("IN.sass", input, "kernels written by hand, or a listing from disasm");
  options.value("output,o", output, "OUT.cubin", "the cubin to write").required();
  options.flag("reschedule", reschedule, "compute every control field afresh");
  options.flag("strip", strip, "leave out the tables of source lines and register names");
  options.flag("unchecked", unchecked, "write the cubin even if the code has hazards");
  options.parse();
  require_other_file(output, input);

  const sass::AssembleOptions chosen{
      .debug_tables = !strip, .reschedule = reschedule, .check = !unchecked};
  write_file(output, sass::assemble(read_text(input), input, chosen));
  return 0;
}

const Verb verb("asm", "Assemble SASS text into a cubin",
                "warpwright asm scale.sass -o scale.cubin", assemble);

}  // namespace
}  // namespace warpwright::cli
