// Interned names: opcodes, modifiers, suffixes and keywords compare as small integers.
#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

namespace warpwright::sass {

// Making a Symbol looks its text up, so hot code keeps one: `static const Symbol wide("WIDE")`.
// Safe to use from several threads.
class Symbol {
 public:
  Symbol() = default;  // The empty name.
  explicit Symbol(std::string_view text);

  std::string_view text() const;
  uint32_t id() const { return id_; }  // Dense, but not stable from run to run.
  bool empty() const { return id_ == 0; }

  bool operator==(const Symbol&) const = default;
  bool operator==(std::string_view other) const { return text() == other; }

 private:
  uint32_t id_ = 0;
};

}  // namespace warpwright::sass

template <>
struct std::hash<warpwright::sass::Symbol> {
  size_t operator()(warpwright::sass::Symbol symbol) const noexcept { return symbol.id(); }
};
