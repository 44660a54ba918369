// How failures travel inside the runtime. The C API turns them into a status and a message.
#pragma once

#include <warpwright/warpwright.h>

#include <stdexcept>
#include <string>
#include <string_view>
#include <type_traits>

namespace warpwright::runtime {

class StatusError : public std::runtime_error {
 public:
  StatusError(ww_status status, const std::string& message)
      : std::runtime_error(message), status_(status) {}

  ww_status status() const { return status_; }

 private:
  ww_status status_;
};

// Joins strings and integers. The runtime does without fmt, so that its users need not link it.
template <typename... Parts>
std::string concat(const Parts&... parts) {
  std::string text;
  const auto append = [&text]<typename Part>(const Part& part) {
    if constexpr (std::is_integral_v<Part>) {
      text += std::to_string(part);
    } else {
      text += part;
    }
  };
  (append(parts), ...);
  return text;
}

template <typename... Parts>
StatusError make_error(ww_status status, const Parts&... parts) {
  return {status, concat(parts...)};
}

template <typename... Parts>
[[noreturn, gnu::cold, gnu::noinline]] void fail(ww_status status, const Parts&... parts) {
  throw make_error(status, parts...);
}

}  // namespace warpwright::runtime
