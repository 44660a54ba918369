// What the project's own tools use beyond the public API.
#pragma once

#include <warpwright/warpwright.h>

#include "lib/driver.hpp"

namespace warpwright::runtime {

// ww_create_from() on a given driver, which must outlive the handle and its plans.
ww_status create_on_driver(const Driver& driver, const ww_options* options, ww_handle** handle);

// The catalog of the library generated into `folder`, or of the default library (libwarpwright.so,
// in ../lib from the running program) when `folder` is empty. It lives until the program ends.
// Throws StatusError.
const ww_catalog* open_catalog(const std::string& folder);

}  // namespace warpwright::runtime
