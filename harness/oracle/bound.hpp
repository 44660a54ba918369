// How far a computed element may be from its float64 value.
//
// With P the sum of the products and R the root of the sum of their squares, no partial sum is
// likely to be much above 4 R + |P|, and each addition rounds at that size:
//
//   error     = summation * (4 R + |P|) * |alpha * scales|
//             + epilogue * (|alpha * scales * P| + |beta * C| + |bias|)
//   error     = 1.25 * error + gate * |x|                  after GELU or SiLU of x
//   tolerance = error + relative * (|D| + error) + absolute
//
// The worst-case bound, k u sum|a b|, would hide a whole dropped term from k = 4096 on.
#pragma once

#include "harness/problem.hpp"

namespace warpwright::harness {

struct Bound {
  double summation = 0;
  double epilogue = 0;
  double gate = 0;
  double relative = 0;
  double absolute = 0;
  double limit = 0;  // Where D's type saturates.
};

Bound bound_of(const Problem& problem);

// Whether the operands should be cut to tf32, so that the bound need not allow for the cut.
bool has_tf32_operands(const Problem& problem);

}  // namespace warpwright::harness
