#include "support/error.hpp"

namespace warpwright {
namespace {

std::string report(const std::string& place, const std::string& message,
                   const std::vector<std::string>& notes) {
  std::string text = (place.empty() ? "" : place + ": ") + "error: " + message;
  for (const std::string& note : notes) text.append("\nnote: ").append(note);
  return text;
}

}  // namespace

std::string to_string(const SourceLocation& where) {
  std::string text = where.file;
  if (where.line > 0) text += ":" + std::to_string(where.line);
  if (where.line > 0 && where.column > 0) text += ":" + std::to_string(where.column);
  return text;
}

Error::Error(Failure failure, const std::string& message, const std::vector<std::string>& notes)
    : std::runtime_error(report("", message, notes)), failure_(failure) {}

Error::Error(const SourceLocation& where, const std::string& message,
             const std::vector<std::string>& notes)
    : std::runtime_error(report(to_string(where), message, notes)), failure_(Failure::bad_input) {}

Error Error::with_note(const std::string& note) const {
  return verbatim(failure_, what() + ("\nnote: " + note));
}

Error Error::verbatim(Failure failure, const std::string& report) { return {report, failure}; }

}  // namespace warpwright
