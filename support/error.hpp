// The error that every tool throws. The runtime library returns statuses instead.
#pragma once

#include <stdexcept>
#include <string>
#include <vector>

namespace warpwright {

// What went wrong; the values are the command's exit codes.
enum class Failure { check = 1, bad_input = 2, missing = 3 };

struct SourceLocation {
  std::string file;
  int line = 0;    // From 1; 0 when unknown.
  int column = 0;  // Likewise.
};

// "file:line:column", without the parts that are unknown.
std::string to_string(const SourceLocation& where);

// what() is the whole report: "file:line:column: error: message", then a line for each note.
class Error : public std::runtime_error {
 public:
  Error(Failure failure, const std::string& message, const std::vector<std::string>& notes = {});
  Error(const SourceLocation& where, const std::string& message,
        const std::vector<std::string>& notes = {});

  Failure failure() const { return failure_; }

  // The same error with one more note, for a caller that knows more of the context.
  Error with_note(const std::string& note) const;

  // An error whose report was written elsewhere, such as by another program.
  static Error verbatim(Failure failure, const std::string& report);

 private:
  Error(const std::string& report, Failure failure)
      : std::runtime_error(report), failure_(failure) {}

  Failure failure_;
};

}  // namespace warpwright
