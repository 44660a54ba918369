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

std::size_t File::size() const {
  struct stat status = {};
  if (fstat(descriptor_, &status) != 0) reject("read");
  return status.st_size;
}

void File::truncate(std::size_t size) const {
  if (ftruncate(descriptor_, static_cast<off_t>(size)) != 0) reject("write");
}

std::string File::read_rest(std::size_t start) const {
  if (start > 0 && lseek(descriptor_, static_cast<off_t>(start), SEEK_SET) < 0) reject("read");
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
