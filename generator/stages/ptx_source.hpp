// Generated PTX, whose lines end in a comment "// @file:line" that names their template.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace warpwright::generator {

class PtxSource {
 public:
  // `name` stands for the file in reports about lines that name no template.
  PtxSource(std::string_view text, const std::string& name);

  // Without comments, indentation and blank lines, so editing those keeps a kernel cached.
  const std::string& code() const { return code_; }

  // The same lines, with directives from which ptxas records each statement's place in the cubin.
  std::string code_with_places() const;

  // Rewrites what ptxas said about code() as "file:line: error: message", a line for each.
  std::string translate(std::string_view messages) const;

 private:
  struct Line {
    std::string place;
    std::string text;
  };

  std::string translate_line(std::string_view message) const;

  std::string name_;
  std::string code_;
  std::vector<Line> lines_;  // Of code().
};

}  // namespace warpwright::generator
