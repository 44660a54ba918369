#include "lib/operations/conv.hpp"

#include "lib/operations/window.hpp"

namespace warpwright::runtime {
namespace {

void set_channels(ConvProblem& p, const ww_conv_desc& desc) {
  p.n = tensor_extent("n", desc.n);
  p.c = tensor_extent("c", desc.c);
  p.k = tensor_extent("k", desc.k);
  p.groups = tensor_extent("groups", or_default(desc.groups, 1));
  if (p.c % p.groups != 0 || p.k % p.groups != 0) {
    reject_field("groups", p.groups, "it must divide both c = ", p.c, " and k = ", p.k);
  }
}

void set_axes(ConvProblem& p, const ww_conv_desc& desc) {
  p.m = count_windows("dt", {p.d = desc.d, p.t = desc.t, p.pad_d = desc.pad_d,
                             p.stride_d = or_default(desc.stride_d, 1),
                             p.dilation_d = or_default(desc.dilation_d, 1)});
  p.p = count_windows("hr", {p.h = desc.h, p.r = desc.r, p.pad_h = desc.pad_h,
                             p.stride_h = or_default(desc.stride_h, 1),
                             p.dilation_h = or_default(desc.dilation_h, 1)});
  p.q = count_windows("ws", {p.w = desc.w, p.s = desc.s, p.pad_w = desc.pad_w,
                             p.stride_w = or_default(desc.stride_w, 1),
                             p.dilation_w = or_default(desc.dilation_w, 1)});
  if (p.t == 1) p.dilation_d = 1;
  if (p.r == 1) p.dilation_h = 1;
  if (p.s == 1) p.dilation_w = 1;
  check_tensor_size("input", {p.n, p.c, p.d, p.h, p.w});
  check_tensor_size("filter", {p.k, p.c / p.groups, p.t, p.r, p.s});
  check_tensor_size("output", {p.n, p.k, p.m, p.p, p.q});
}

void set_types(ConvProblem& p, const ww_conv_desc& desc) {
  p.type = tensor_type(desc.type);
  p.type_result = or_default(desc.type_result, p.type);
  if (p.type_result != p.type && p.type_result != WW_TYPE_F32) {
    reject_field("type_result", p.type_result, "it must be WW_TYPE_F32, or the same as type, ",
                 p.type);
  }
  p.type_compute = or_default(desc.type_compute, WW_TYPE_F32);
  const bool is_reduced = p.type_compute == WW_TYPE_TF32 || p.type_compute == WW_TYPE_F32_SPLIT;
  if (p.type_compute != WW_TYPE_F32 && !(is_reduced && p.type == WW_TYPE_F32)) {
    reject_field("type_compute", p.type_compute,
                 "it must be WW_TYPE_F32 or, for f32 tensors, WW_TYPE_TF32 or WW_TYPE_F32_SPLIT");
  }
}

void set_modes(ConvProblem& p, const ww_conv_desc& desc) {
  p.pass = enumerated("pass", desc.pass, WW_PASS_FILTER_GRADIENT, "ww_pass");
  p.layout = enumerated("layout", desc.layout, WW_LAYOUT_BATCH_LAST, "ww_layout");
  p.has_bias = desc.has_bias != 0;
  p.activation = enumerated("activation", desc.activation, WW_ACTIVATION_SILU, "ww_activation");
  if (desc.max_error_growth < 0) {
    reject_field("max_error_growth", desc.max_error_growth, "it must be at least 1, or 0 for 1");
  }
  p.max_error_growth = desc.direct_only != 0 ? 1 : or_default(desc.max_error_growth, 1);
  p.direct_only = p.max_error_growth == 1;
  p.constant_filter = desc.constant_filter != 0 && p.reads_filter();
  if (p.pass == WW_PASS_FILTER_GRADIENT && (p.has_bias || p.activation)) {
    reject_field(p.has_bias ? "has_bias" : "activation", p.has_bias ? desc.has_bias : p.activation,
                 "the filter gradient takes neither a bias nor an activation");
  }
  if (desc.reserved != 0) reject_field("reserved", desc.reserved, "it must be 0");
  if (desc.reserved_2 != 0) reject_field("reserved_2", desc.reserved_2, "it must be 0");
}

void set_alignment(ConvProblem& p, const ww_conv_desc& desc) {
  p.align_input = alignment("align_input", p.reads_input() ? desc.align_input : 0, p.type);
  p.align_filter = alignment("align_filter", p.reads_filter() ? desc.align_filter : 0, p.type);
  p.align_output_gradient = alignment(
      "align_output_gradient", p.reads_output_gradient() ? desc.align_output_gradient : 0, p.type);
  p.align_addend = alignment("align_addend", desc.align_addend, p.type_result);
  p.align_result = alignment("align_result", desc.align_result, p.type_result);
  p.align_bias = alignment("align_bias", p.has_bias ? desc.align_bias : 0, p.type_result);
}

}  // namespace

ConvProblem make_problem(const ww_conv_desc& desc) {
  ConvProblem problem;
  set_channels(problem, desc);
  set_axes(problem, desc);
  set_types(problem, desc);
  set_modes(problem, desc);
  set_alignment(problem, desc);
  return problem;
}

ww_conv_desc to_desc(const ConvProblem& problem) {
  ww_conv_desc desc{.size = sizeof desc};
  WW_CONV_FIELDS(WW_COPY_FIELD_TO_DESC)
  desc.direct_only = 0;  // The bound says it.
  return desc;
}

ConvProblem defaults_for(const ConvProblem& problem) {
  ConvProblem defaults = make_problem(ww_conv_desc_of(WW_TYPE_F32, 1, 1, 1, 1, 1, 1, 1));
  defaults.type_result = problem.type;
  defaults.direct_only = problem.direct_only;
  defaults.n = defaults.c = defaults.k = defaults.pass = defaults.type = -1;
  return defaults;
}

}  // namespace warpwright::runtime
