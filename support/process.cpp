#include "support/process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <sstream>
#include <system_error>

#include "support/error.hpp"

namespace warpwright {
namespace {

// A file in memory that takes one of a child's streams. Unlike a pipe it never fills up.
class Capture {
 public:
  Capture() : file_(memfd_create("capture", MFD_CLOEXEC)) {
    if (file_ < 0) throw std::system_error(errno, std::generic_category(), "memfd_create");
  }
  Capture(const Capture&) = delete;
  Capture& operator=(const Capture&) = delete;
  ~Capture() { close(file_); }

  int file() const { return file_; }

  std::string text() const {
    std::string text(lseek(file_, 0, SEEK_END), '\0');
    const ssize_t count = pread(file_, text.data(), text.size(), 0);
    text.resize(count < 0 ? 0 : count);
    return text;
  }

 private:
  int file_;
};

}  // namespace

ProcessResult run_process(const std::vector<std::string>& command) {
  std::vector<char*> words;
  words.reserve(command.size() + 1);
  for (const std::string& word : command) words.push_back(const_cast<char*>(word.c_str()));
  words.push_back(nullptr);

  const Capture output;
  const Capture errors;
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_adddup2(&actions, output.file(), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, errors.file(), STDERR_FILENO);
  pid_t child = 0;
  const int cause = posix_spawnp(&child, words[0], &actions, nullptr, words.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (cause != 0) {
    throw Error(Failure::missing,
                "cannot run '" + command[0] + "': " + std::generic_category().message(cause));
  }

  int status = 0;
  while (waitpid(child, &status, 0) < 0 && errno == EINTR) {
  }
  return {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status), output.text(),
          errors.text()};
}

std::optional<std::string> find_program(const std::string& name) {
  std::string folders;
  if (const char* path = std::getenv("PATH")) folders = path;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH"}) {
    if (const char* toolkit = std::getenv(variable)) folders.append(":").append(toolkit) += "/bin";
  }
  std::istringstream list(folders + ":/usr/local/cuda/bin");
  for (std::string path; std::getline(list, path, ':');) {
    if (!path.empty() && access(path.append("/").append(name).c_str(), X_OK) == 0) return path;
  }
  return std::nullopt;
}

}  // namespace warpwright
