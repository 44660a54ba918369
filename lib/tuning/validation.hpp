// Keeps a tuning file in step with the kernels that it was measured on.
#pragma once

#include "lib/catalog/variant_set.hpp"

namespace warpwright::runtime {

// Checking the knobs and the problems' text takes milliseconds. Packing has done it for the tuning
// in a current catalog.
enum class Knobs : bool { trust, check };

// Removes the winners whose variant has changed, is gone or lacks their knobs, and names and
// places the others' problems as to_text() and place_of() do. Returns a notice that names those
// removed and `origin`, or "" if there are none.
std::string drop_stale_winners(TuningFile& tuning, const VariantSet& variants,
                               std::string_view origin, Knobs knobs);

}  // namespace warpwright::runtime
