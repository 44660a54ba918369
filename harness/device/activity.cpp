#include "harness/device/activity.hpp"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdio>
#include <mutex>

namespace warpwright::harness {
namespace {

std::mutex writing;
char message[2048];
std::atomic<size_t> message_length;

extern "C" void report_and_stop(int number) {
  [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, message, message_length);
  std::signal(number, SIG_DFL);
  std::raise(number);
}

}  // namespace

void report_activity_when_stopped() {
  for (const int number : {SIGINT, SIGTERM}) std::signal(number, report_and_stop);
}

void set_activity(const std::string& text) {
  const std::lock_guard lock(writing);
  message_length = 0;
  message_length = std::snprintf(message, sizeof message, "\nstopped at %.2000s\n", text.c_str());
}

}  // namespace warpwright::harness
