// A convolution as catalogs see it. The fields are the output's extents, and those of ww_conv_desc.
#pragma once

#include "lib/operations/fields.hpp"

namespace warpwright::runtime {

// clang-format off
#define WW_CONV_DERIVED_FIELDS(FIELD) FIELD(m) FIELD(p) FIELD(q)

#define WW_CONV_SHAPE_FIELDS(FIELD)                                                            \
  FIELD(n) FIELD(c) FIELD(k) FIELD(d) FIELD(h) FIELD(w) FIELD(t) FIELD(r) FIELD(s)             \
  FIELD(pad_d) FIELD(pad_h) FIELD(pad_w) FIELD(stride_d) FIELD(stride_h) FIELD(stride_w)       \
  FIELD(dilation_d) FIELD(dilation_h) FIELD(dilation_w) FIELD(groups)                          \
  FIELD(align_input) FIELD(align_filter) FIELD(align_output_gradient) FIELD(align_addend)      \
  FIELD(align_result) FIELD(align_bias)

#define WW_CONV_KIND_FIELDS(FIELD)                                                             \
  FIELD(pass) FIELD(layout) FIELD(type) FIELD(type_result) FIELD(type_compute)                 \
  FIELD(has_bias) FIELD(activation) FIELD(direct_only) FIELD(constant_filter)                  \
  FIELD(max_error_growth)

// A new field goes at the end.
#define WW_CONV_FIELDS(FIELD)                                                                  \
  WW_CONV_SHAPE_FIELDS(FIELD) WW_CONV_KIND_FIELDS(FIELD)                                       \
  FIELD(extra_pad_d) FIELD(extra_pad_h) FIELD(extra_pad_w)
// clang-format on

const Schema& conv_schema();

struct ConvProblem {
  static const Schema& schema() { return conv_schema(); }

  WW_CONV_DERIVED_FIELDS(WW_DECLARE_FIELD)
  WW_CONV_FIELDS(WW_DECLARE_FIELD)

  bool reads_input() const { return pass != WW_PASS_INPUT_GRADIENT; }
  bool reads_filter() const { return pass != WW_PASS_FILTER_GRADIENT; }
  bool reads_output_gradient() const { return pass != WW_PASS_FORWARD; }
  bool operator==(const ConvProblem&) const = default;
};

// As for a product.
ConvProblem make_problem(const ww_conv_desc& desc);
ww_conv_desc to_desc(const ConvProblem& problem);

}  // namespace warpwright::runtime
