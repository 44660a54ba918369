// Which variants a library keeps when it is cut down to its tuning.
#pragma once

#include <set>

#include "lib/catalog/variant_set.hpp"

namespace warpwright::pack {

// The tuned winners, and for each kind of problem that was tuned, enough other variants that any
// shape of that kind which the whole library runs still runs.
std::set<std::string_view> winners_and_fallbacks(
    const std::shared_ptr<const runtime::VariantSet>& variants, const runtime::TuningFile& tuning);

}  // namespace warpwright::pack
