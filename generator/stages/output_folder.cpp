#include "generator/stages/output_folder.hpp"

#include <algorithm>
#include <filesystem>
#include <vector>

#include "generator/stages/expansion.hpp"
#include "support/error.hpp"
#include "support/files.hpp"

namespace warpwright::generator {
namespace {

namespace fs = std::filesystem;

// Everything that the stages write for a library, in the order that they do.
std::vector<std::string> entries_of(const std::string& name) {
  return {"catalog.json", "sources",   "cubins",       "fatbins",
          name + ".h",    name + ".c", name + ".wwcat"};
}

// Those of the library that an earlier run left in `output`, if there is one.
std::vector<std::string> earlier_entries(const std::string& output) {
  try {
    return entries_of(read_plan(output).name);
  } catch (const Error&) {
    return {};
  }
}

}  // namespace

void check_output_folder(const std::string& output, const std::string& name) {
  fs::path existing = fs::absolute(output);
  std::error_code ignored;
  while (!fs::exists(existing, ignored) && existing.has_relative_path()) {
    existing = existing.parent_path();
  }
  if (!fs::is_directory(existing)) {
    throw Error(Failure::bad_input,
                "cannot write to '" + output + "': '" + existing.string() + "' is not a folder");
  }
  const std::vector<std::string> replaceable = earlier_entries(output);
  for (const std::string& entry : entries_of(name)) {
    const fs::path path = fs::path(output) / entry;
    if (fs::exists(path) && std::ranges::count(replaceable, entry) == 0) {
      throw Error(Failure::bad_input,
                  "'" + path.string() + "' is in the way, and is not part of a generated library",
                  {"move it, or choose another output folder"});
    }
  }
}

void publish(const std::string& finished, const std::string& output) {
  try {
    // Copying can fail half-way, on a full disk say; the renames that follow it hardly can.
    fs::create_directories(output);
    const TemporaryFolder staging(output + "/.generating-");
    fs::copy(finished, staging.path(), fs::copy_options::recursive);
    // catalog.json leaves last and comes first, so after a kill it still claims whatever is there.
    std::vector<std::string> earlier = earlier_entries(output);
    std::ranges::reverse(earlier);
    for (const std::string& entry : earlier) {
      const fs::path old = fs::path(output) / entry;
      if (fs::exists(old)) fs::rename(old, staging / ("old-" + entry));
    }
    for (const std::string& entry : entries_of(read_plan(finished).name)) {
      if (fs::exists(staging / entry)) fs::rename(staging / entry, fs::path(output) / entry);
    }
  } catch (const fs::filesystem_error& error) {
    throw Error(Failure::bad_input, "cannot write to '" + output + "': " + error.code().message());
  }
}

}  // namespace warpwright::generator
