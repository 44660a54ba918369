// Turns the runtime's statuses into the Errors, and so the exit codes, of the tools.
#pragma once

#include "lib/status.hpp"
#include "support/error.hpp"

namespace warpwright::harness {

inline Failure failure_of(ww_status status) {
  switch (status) {
    case WW_ERROR_INVALID_ARGUMENT:
    case WW_ERROR_UNSUPPORTED:
    case WW_ERROR_BAD_FILE:
      return Failure::bad_input;
    case WW_ERROR_DRIVER:
    case WW_ERROR_INTERNAL:
      return Failure::check;
    default:
      return Failure::missing;
  }
}

inline void require(ww_status status) {
  if (status != WW_SUCCESS) throw Error(failure_of(status), ww_last_error());
}

template <typename Action>
auto reporting_status(const Action& action) {
  try {
    return action();
  } catch (const runtime::StatusError& error) {
    throw Error(failure_of(error.status()), error.what());
  }
}

}  // namespace warpwright::harness
