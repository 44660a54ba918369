// warpwright new: writes a working folder to start from.
#include <fmt/core.h>

#include "cli/verb.hpp"
#include "generator/stages/scaffold.hpp"
#include "support/error.hpp"

namespace warpwright::cli {
namespace {

int run(Options& options) {
  std::string kind;
  std::string name;
  std::string folder;
  options.positional("KIND", kind, "what to start: operation");
  options.positional("NAME", name, "its name, such as rms_norm");
  options.value("output,o", folder, "DIR", "where its files go; none is replaced").required();
  options.parse();
  if (kind != "operation") {
    throw Error(Failure::bad_input, "KIND is '" + kind + "', but must be 'operation'");
  }
  if (folder.empty()) throw Error(Failure::bad_input, "--output must name a folder");

  const generator::NewOperation made = generator::write_new_operation(name, folder);
  for (const std::string& path : made.paths) fmt::print("wrote {}\n", path);
  if (made.table.empty()) {
    fmt::print("\nIt works as it stands.");
  } else {
    fmt::print(
        "\nAdd this to spec.toml, whose family_folders must include \".\":\n\n{}\nThen it works.",
        made.table);
  }
  fmt::print(
      " In that folder, and with --device emulator if there is no GPU:\n"
      "  warpwright generate spec.toml -o library\n"
      "  warpwright verify {} --catalog library\n",
      name);
  return 0;
}

const Verb verb("new", "Start an operation of your own, from a folder that works",
                "warpwright new operation rms_norm -o mykernels", run);

}  // namespace
}  // namespace warpwright::cli
