// A pooling as catalogs see it. The fields are the output's extents, and those of ww_pool_desc.
#pragma once

#include "lib/operations/fields.hpp"

namespace warpwright::runtime {

// clang-format off
#define WW_POOL_DERIVED_FIELDS(FIELD) FIELD(k) FIELD(m) FIELD(p) FIELD(q)

#define WW_POOL_SHAPE_FIELDS(FIELD)                                                            \
  FIELD(n) FIELD(c) FIELD(d) FIELD(h) FIELD(w) FIELD(j) FIELD(t) FIELD(r) FIELD(s)             \
  FIELD(pad_c) FIELD(pad_d) FIELD(pad_h) FIELD(pad_w)                                          \
  FIELD(stride_c) FIELD(stride_d) FIELD(stride_h) FIELD(stride_w)                              \
  FIELD(align_input) FIELD(align_output_gradient) FIELD(align_result)

#define WW_POOL_KIND_FIELDS(FIELD) FIELD(pass) FIELD(layout) FIELD(mode) FIELD(type)
// clang-format on

#define WW_POOL_FIELDS(FIELD) WW_POOL_SHAPE_FIELDS(FIELD) WW_POOL_KIND_FIELDS(FIELD)

struct PoolProblem {
  WW_POOL_DERIVED_FIELDS(WW_DECLARE_FIELD)
  WW_POOL_FIELDS(WW_DECLARE_FIELD)

  bool reads_input() const {
    return pass == WW_PASS_FORWARD || mode == WW_POOL_MAX || mode == WW_POOL_L2;
  }
  bool reads_output_gradient() const { return pass != WW_PASS_FORWARD; }
  bool operator==(const PoolProblem&) const = default;
};

// As for a product.
PoolProblem make_problem(const ww_pool_desc& desc);
ww_pool_desc to_desc(const PoolProblem& problem);
PoolProblem defaults_for(const PoolProblem& problem);

}  // namespace warpwright::runtime
