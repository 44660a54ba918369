// What the verbs ask of the files that they are about to write.
#pragma once

#include <filesystem>
#include <string>

#include "support/error.hpp"

namespace warpwright::cli {

// For a verb that writes another format than it reads, and so would destroy its input.
inline void require_other_file(const std::string& output, const std::string& input) {
  std::error_code absent;
  if (!std::filesystem::is_regular_file(input, absent)) return;
  if (!std::filesystem::equivalent(output, input, absent)) return;
  throw Error(SourceLocation{output}, "this is the input too, which would be lost",
              {"name another file for the output"});
}

}  // namespace warpwright::cli
