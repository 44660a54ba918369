// How an operation may grow from release to release, and what keeps older variants right.
#pragma once

#include <set>

#include "lib/schema/declaration.hpp"

namespace warpwright::runtime {

// Why `later` is more than `earlier` with added fields that have defaults, values and optional
// tensors. Empty if it is no more.
std::string conflict_between(const Declaration& earlier, const Declaration& later);

// What has been added since a catalog was generated.
struct Growth {
  Growth() = default;
  Growth(const Declaration& known, const Declaration& present);

  std::vector<Rule> guards;                  // They rule the catalog's variants out for all of it.
  std::set<std::string, std::less<>> names;  // Those variants may have their own use for these.
};

}  // namespace warpwright::runtime
