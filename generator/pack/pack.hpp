// The last stage of generating a library: catalog.json and its fatbins become one binary catalog,
// a header, and a C source that embeds the catalog (docs/catalog.md).
#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace warpwright::pack {

struct PackOptions {
  std::vector<std::filesystem::path> tuning_files;  // Compiled in; later files win.
  bool only_winners = false;  // Keep only tuned variants, and fallbacks for other shapes.
  bool is_narrowed = false;   // Variants were left out on purpose, so their winners need no notice.
};

struct PackSummary {
  std::string name;
  std::size_t variants = 0;
  std::size_t kernels = 0;
  std::size_t tuned_entries = 0;
  std::size_t bytes = 0;
  std::vector<std::string> notices;  // For the user, such as stale tuning entries.
};

// Reads folder/catalog.json, and writes <name>.wwcat, <name>.h and <name>.c beside it. Throws
// Error, having written nothing, if the catalog or a tuning file is wrong.
PackSummary pack_library(const std::filesystem::path& folder, const PackOptions& options = {});

}  // namespace warpwright::pack
