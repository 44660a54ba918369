// A verb of the warpwright command. Each is one file in cli/verbs/ that defines a Verb:
//
//   int count_lines(Options& options) {
//     std::string input;
//     options.positional("FILE", input, "the file to count");
//     options.parse();
//     ...
//     return 0;
//   }
//   const Verb verb("count", "Count a file's lines", "warpwright count a.sass", count_lines);
#pragma once

#include <vector>

#include "cli/options.hpp"

namespace warpwright::cli {

struct Verb {
  using Function = int (*)(Options&);

  // Adds the verb to the command.
  Verb(const char* name, const char* summary, const char* example, Function run);

  static std::vector<const Verb*>& all();

  const char* name;
  const char* summary;  // One line, with no full stop.
  const char* example;  // One or more command lines.
  Function run;         // Returns the exit code, or throws Error.
};

}  // namespace warpwright::cli
