#include "lib/tuning/file.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>

#include "lib/status.hpp"

namespace warpwright::runtime {

File::File(std::string path, int flags)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), flags | O_CLOEXEC, 0666)) {
  if (descriptor_ < 0) reject("open");
}

File::~File() { close(descriptor_); }

void File::reject(const char* action) const {
  fail(WW_ERROR_BAD_FILE, "could not ", action, " ", path_, ": ",
       std::generic_category().message(errno));
}

void File::lock() const {
  while (flock(descriptor_, LOCK_EX) != 0) {
    if (errno != EINTR) reject("lock");
  }
}

bool File::is_current() const {
  struct stat opened = {}, named = {};
  return fstat(descriptor_, &opened) == 0 && stat(path_.c_str(), &named) == 0 &&
         opened.st_dev == named.st_dev && opened.st_ino == named.st_ino;
}

std::string File::read_rest() const {
  std::string text;
  char buffer[16384];
  while (const ssize_t count = read(descriptor_, buffer, sizeof buffer)) {
    if (count < 0 && errno != EINTR) reject("read");
    if (count > 0) text.append(buffer, count);
  }
  return text;
}

void File::write(std::string_view text) const {
  while (!text.empty()) {
    const ssize_t count = ::write(descriptor_, text.data(), text.size());
    if (count < 0 && errno != EINTR) reject("write");
    if (count > 0) text.remove_prefix(count);
  }
}

void File::flush() const {
  if (fsync(descriptor_) != 0) reject("write");
}

}  // namespace warpwright::runtime
