#include "support/files.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <filesystem>

#include "support/error.hpp"

namespace warpwright {
namespace {

namespace fs = std::filesystem;

[[noreturn]] void fail(const char* action, const std::string& path, int cause) {
  throw Error(Failure::bad_input, std::string("cannot ") + action + " '" + path +
                                      "': " + std::generic_category().message(cause));
}

std::string read_all(const std::string& path) {
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) fail("read", path, errno);
  std::string content;
  std::array<char, 65536> block;
  ssize_t count = 0;
  while ((count = read(file, block.data(), block.size())) > 0) content.append(block.data(), count);
  const int cause = errno;
  close(file);
  if (count < 0) fail("read", path, cause);
  return content;
}

// Returns 0 or the errno of the failure.
int write_all(const std::string& path, std::string_view content) {
  const int file = open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  if (file < 0) return errno;
  int cause = 0;
  while (!content.empty() && cause == 0) {
    const ssize_t count = write(file, content.data(), content.size());
    if (count >= 0) {
      content.remove_prefix(count);
    } else if (errno != EINTR) {
      cause = errno;
    }
  }
  if (close(file) != 0 && cause == 0) cause = errno;
  return cause;
}

fs::path folder_for_temporaries() {
  std::error_code error;
  fs::path folder = fs::temp_directory_path(error);
  if (error) {
    throw Error(Failure::bad_input, "cannot use the folder for temporary files: " + error.message(),
                {"set TMPDIR to a folder that you may write to"});
  }
  return folder;
}

}  // namespace

std::vector<std::uint8_t> read_bytes(const std::string& path) {
  const std::string content = read_all(path);
  return {content.begin(), content.end()};
}

std::string read_text(const std::string& path) {
  std::string text = read_all(path);
  if (text.find('\0') != std::string::npos) {
    throw Error(SourceLocation{path}, "this is not UTF-8 text",
                {"check the file's name, or save it as UTF-8"});
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  size_t kept = std::min(text.find('\r'), text.size());
  for (size_t i = kept; i < text.size(); ++i) {
    if (text[i] != '\r') {
      text[kept++] = text[i];
    } else if (text[i + 1] != '\n') {
      text[kept++] = '\n';
    }
  }
  text.resize(kept);
  return text;
}

void write_file(const std::string& path, std::string_view content) {
  std::error_code error;
  const fs::file_status old = fs::status(path, error);
  if (fs::exists(old) && !fs::is_regular_file(old)) {
    if (const int cause = write_all(path, content)) fail("write", path, cause);
    return;
  }
  // Renaming over a symbolic link would replace the link instead of the file behind it.
  const fs::path target = fs::exists(old) ? fs::canonical(path, error) : fs::path(path);
  if (target.has_parent_path()) {
    fs::create_directories(target.parent_path(), error);
    if (error) fail("write", path, error.value());
  }

  static std::atomic<unsigned> serial = 0;
  const std::string draft =
      target.string() + "." + std::to_string(getpid()) + "." + std::to_string(serial++) + ".part";
  int cause = write_all(draft, content);
  if (cause == 0 && fs::exists(old)) fs::permissions(draft, old.permissions(), error);
  if (cause == 0 && rename(draft.c_str(), target.c_str()) != 0) cause = errno;
  if (cause != 0) {
    unlink(draft.c_str());
    fail("write", path, cause);
  }
}

void write_file(const std::string& path, std::span<const std::uint8_t> content) {
  write_file(path, std::string_view(reinterpret_cast<const char*>(content.data()), content.size()));
}

TemporaryFolder::TemporaryFolder() : TemporaryFolder(folder_for_temporaries() / "warpwright-") {}

TemporaryFolder::TemporaryFolder(const std::string& prefix) : path_(prefix + "XXXXXX") {
  if (mkdtemp(path_.data()) == nullptr) fail("make the folder", path_, errno);
}

TemporaryFolder::~TemporaryFolder() {
  std::error_code ignored;
  fs::remove_all(path_, ignored);
}

}  // namespace warpwright
