// Keeps a tuning file in step with the kernels that it was measured on.
#pragma once

#include "lib/catalog/variant_set.hpp"

namespace warpwright::runtime {

// Removes the winners whose variant has changed or is gone. Returns a notice that names them and
// `origin`, or "" if there are none.
std::string drop_stale_winners(TuningFile& tuning, const VariantSet& variants,
                               std::string_view origin);

}  // namespace warpwright::runtime
