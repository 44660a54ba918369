// A kernel that hangs leaves no message, so whoever stops the program is told what was running.
#pragma once

#include <string>

namespace warpwright::harness {

// From now on, SIGINT and SIGTERM print the latest activity before they end the program.
void report_activity_when_stopped();

void set_activity(const std::string& text);

}  // namespace warpwright::harness
