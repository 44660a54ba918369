// Compiled kernels, stored under a hash of everything that decides their bytes.
#pragma once

#include <optional>
#include <string>

namespace warpwright {

struct Compiled {
  std::string cubin;
  std::string messages;  // The compiler's warnings, so that a cached build repeats them.
};

// Any number of threads and processes may share a folder. A cache that is damaged, full or
// read-only costs time but never changes a result. It holds about
// $WARPWRIGHT_CACHE_MEGABYTES, by default 1024, and drops what was used least recently.
class Cache {
 public:
  // With an empty `folder` it holds nothing.
  explicit Cache(std::string folder) : folder_(std::move(folder)) {}

  // $WARPWRIGHT_CACHE, else warpwright/kernels in the user's cache folder.
  static std::string default_folder();

  std::optional<Compiled> find(const std::string& key) const;
  void store(const std::string& key, const Compiled& compiled) const;

 private:
  std::string path(const std::string& key) const;

  std::string folder_;
};

}  // namespace warpwright
