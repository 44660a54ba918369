// Reading and writing whole files. Every failure is an Error that names the path and the cause.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace warpwright {

std::vector<std::uint8_t> read_bytes(const std::string& path);

// The text of a file with LF line ends and no byte-order mark, whichever editor saved it.
std::string read_text(const std::string& path);

// Writes all or nothing: readers, and a crash, see either the old file or the new one. Makes
// missing folders. A path that is not a regular file, such as /dev/stdout, is written in place.
void write_file(const std::string& path, std::string_view content);
void write_file(const std::string& path, std::span<const std::uint8_t> content);

// A new, empty folder that is removed, with all it holds, when this goes out of scope.
class TemporaryFolder {
 public:
  TemporaryFolder();  // Under $TMPDIR.
  explicit TemporaryFolder(const std::string& prefix);
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;
  ~TemporaryFolder();

  const std::string& path() const { return path_; }
  std::string operator/(const std::string& name) const { return path_ + "/" + name; }

 private:
  std::string path_;
};

}  // namespace warpwright
