// How a stand-in library tells the command of a failure. The program's exit code cannot be trusted
// with that: it may check no call, or run under a script that drops the code.
#pragma once

#include <string>

namespace warpwright::stand_in {

// Names a file, to which each failure appends its exit code as a line.
inline constexpr const char* verdict_variable = "WARPWRIGHT_VERDICT";
// If this is set, the errors that a GPU would give too are left to the program.
inline constexpr const char* allow_errors_variable = "WARPWRIGHT_ALLOW_ERRORS";

// Prints `text`, and fails the run unless such errors are allowed. The program goes on.
void note_program_error(const std::string& text);

}  // namespace warpwright::stand_in
