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

// For two outputs, which need not exist yet. Either may be empty, and both may be /dev/null.
inline void require_two_files(const std::string& one, const std::string& other) {
  namespace fs = std::filesystem;
  if (one.empty() || other.empty()) return;
  std::error_code ignored;
  const fs::path path = fs::weakly_canonical(fs::absolute(one), ignored);
  if (fs::is_other(path, ignored) || path != fs::weakly_canonical(fs::absolute(other), ignored))
    return;
  throw Error(SourceLocation{one}, "two outputs would go to this file, and one would be lost",
              {"name a file for each"});
}

}  // namespace warpwright::cli
