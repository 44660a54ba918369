// The options of verbs that look into a library, and need no device for it.
#pragma once

#include <warpwright/warpwright.hpp>

#include "cli/options.hpp"

namespace warpwright::cli {

struct LibraryFlags {
  void add_to(Options& options);
  void add_device_to(Options& options);

  // Throws Error. The driver is not opened until the handle needs it.
  ww::Handle open() const;

  std::vector<std::string> catalogs;
  std::vector<std::string> tuning;
  std::string device;
};

}  // namespace warpwright::cli
