// The little file handling that the runtime needs. Every failure is a StatusError with the path.
#pragma once

#include <string>
#include <string_view>

namespace warpwright::runtime {

class File {
 public:
  // `flags` are those of open(2).
  File(std::string path, int flags);
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  // Waits until no other File, in any process, has it locked. Closing releases the lock.
  void lock() const;
  // Whether the path still leads to this file, which is not so once it has been replaced.
  bool is_current() const;
  std::size_t size() const;
  std::string read_rest(std::size_t start = 0) const;
  void truncate(std::size_t size) const;
  void write(std::string_view text) const;
  void flush() const;

 private:
  [[noreturn]] void reject(const char* action) const;

  std::string path_;
  int descriptor_;
};

}  // namespace warpwright::runtime
