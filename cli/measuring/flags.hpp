// The options that verify, bench and tune share.
#pragma once

#include <cstddef>
#include <limits>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "cli/options.hpp"
#include "harness/device/rig.hpp"
#include "harness/shapes/shape_file.hpp"

namespace warpwright::cli {

// Which problems: shape files, or one shape from flags, in each of the types.
struct ShapeFlags {
  void add_to(Options& options);

  // After parsing. Throws Error unless the operation is one of those in the catalogs.
  void find_operation(const std::vector<std::string>& catalogs);

  // Whether any option but --dtype was.
  bool given() const;
  // Whether --set has this one of the harness's own settings.
  bool sets(const std::string& name) const;
  std::vector<std::string> dtypes() const;
  // As check_writable(), and also fails if `path` is one of the shape files.
  void check_output(const std::string& path) const;
  // Throws Error if there are none. Without an operation, they are products. `data` is the default.
  std::vector<harness::Shape> read(int data = harness::data_bounded) const;

  std::string operation;
  std::vector<const harness::Schema*> operations;  // The one that was named, or else all.
  std::vector<std::string> files;
  std::vector<std::string> dtype_lists;
  std::map<std::string, std::optional<std::string>> named;  // The options that are one setting.
  std::optional<std::string> image, filter;
  std::vector<std::string> settings;
};

// Which device, library and variants.
struct RigFlags : harness::RigOptions {
  void add_to(Options& options);
  void add_device_to(Options& options);  // Only those that say which device and catalogs.

  // Those that a command must repeat to use the same device and library, each after a space.
  std::string as_flags() const;
  void check_output(const std::string& path) const;  // It must not be a tuning file that is read.
};

// "i/n": the i-th of n parts of the work, from 0.
struct Shard {
  size_t index = 0;
  size_t count = 1;

  bool has(size_t item) const { return item % count == index; }
};

void convert(const std::string& text, Shard& shard);

struct Seconds {
  double value = std::numeric_limits<double>::infinity();
};

// A positive number, with s, m or h after it if wanted.
void convert(const std::string& text, Seconds& seconds);

// Fails now, rather than after the measurements, if `path` cannot be written.
void check_writable(const std::string& path);

}  // namespace warpwright::cli
