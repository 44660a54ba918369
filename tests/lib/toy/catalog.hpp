// A small library whose choices are easy to work out by hand.
//
//   plain    any f32 product; 30 ns for each term of a sum, in each wave of rows
//   aligned  needs an aligned A; 20 ns
//   skinny   needs m <= 2; 10 ns; another family, so another summation
//   mapped   f16 nt: a tensor map, a cluster and a dependent launch, but no arithmetic
//
// The first three have the knobs `split`, which adds a second launch of 1000 ns, and `warps`.
#pragma once

#include <string>

namespace warpwright::runtime {

std::string toy_catalog_json();

}  // namespace warpwright::runtime
