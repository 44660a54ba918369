#include "lib/operations/conv.hpp"

#include <tuple>

#include "lib/operations/slide.hpp"

namespace warpwright::runtime {
namespace {

constexpr std::int64_t or_default(std::int64_t value, std::int64_t fallback) {
  return value != 0 ? value : fallback;
}

std::int64_t tensor_extent(std::string_view field, std::int64_t value) {
  return check_range(field, value, 1, max_window_extent);
}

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
  const auto slide_along = [&](Slide slide) {
    slide.settle(desc.padding);
    return std::tuple{slide.count_windows(), slide.pad, slide.least_extra_pad()};
  };
  std::tie(p.m, p.pad_d, p.extra_pad_d) = slide_along(
      {"dt", p.d = desc.d, p.t = desc.t, desc.pad_d, desc.extra_pad_d,
       p.stride_d = or_default(desc.stride_d, 1), p.dilation_d = or_default(desc.dilation_d, 1)});
  std::tie(p.p, p.pad_h, p.extra_pad_h) = slide_along(
      {"hr", p.h = desc.h, p.r = desc.r, desc.pad_h, desc.extra_pad_h,
       p.stride_h = or_default(desc.stride_h, 1), p.dilation_h = or_default(desc.dilation_h, 1)});
  std::tie(p.q, p.pad_w, p.extra_pad_w) = slide_along(
      {"ws", p.w = desc.w, p.s = desc.s, desc.pad_w, desc.extra_pad_w,
       p.stride_w = or_default(desc.stride_w, 1), p.dilation_w = or_default(desc.dilation_w, 1)});
  if (p.t == 1) p.dilation_d = 1;
  if (p.r == 1) p.dilation_h = 1;
  if (p.s == 1) p.dilation_w = 1;
  check_tensor_size("input", std::array{p.n, p.c, p.d, p.h, p.w});
  check_tensor_size("filter", std::array{p.k, p.c / p.groups, p.t, p.r, p.s});
  check_tensor_size("output", std::array{p.n, p.k, p.m, p.p, p.q});
}

void set_types(ConvProblem& p, const ww_conv_desc& desc) {
  p.type = desc.type;
  if (p.type < WW_TYPE_F32 || p.type > WW_TYPE_BF16) {
    reject_field("type", p.type, "it must be WW_TYPE_F32, WW_TYPE_F16 or WW_TYPE_BF16");
  }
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
  p.pass = enumerated("pass", desc.pass, pass_names, "ww_pass");
  p.layout = enumerated("layout", desc.layout, layout_names, "ww_layout");
  p.has_bias = desc.has_bias != 0;
  p.activation = enumerated("activation", desc.activation, activation_names, "ww_activation");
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
  if (desc.reserved_3 != 0) reject_field("reserved_3", desc.reserved_3, "it must be 0");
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

void declare_fields(Declaration& conv) {
  for (const auto& [output, axis, side] :
       {std::array{"m", "d", "t"}, {"p", "h", "r"}, {"q", "w", "s"}}) {
    add_fields(
        conv, output,
        {.role = WW_FIELD_DERIVED,
         .value = concat("(", axis, " + 2 * pad_", axis, " + extra_pad_", axis, " - dilation_",
                         axis, " * (", side, " - 1) - 1) / stride_", axis, " + 1")});
  }
  const Field one{.value = "1", .least = 1, .most = max_window_extent};
  add_fields(conv, "n c k", {.least = 1, .most = max_window_extent});
  add_fields(conv, "d h w t r s", one);
  add_fields(conv, "pad_d pad_h pad_w", {.value = "0", .most = max_window_extent});
  add_fields(conv, "stride_d stride_h stride_w dilation_d dilation_h dilation_w groups", one);
  add_fields(conv,
             "align_input align_filter align_output_gradient align_addend align_result align_bias",
             alignment_field());
  add_fields(conv, "pass", always_shown(mode_of(pass_names)));
  add_fields(conv, "layout", mode_of(layout_names));
  add_fields(conv, "type", type_of({WW_TYPE_F32, WW_TYPE_F16, WW_TYPE_BF16}));
  add_fields(conv, "type_result", type_of({WW_TYPE_F32, WW_TYPE_F16, WW_TYPE_BF16}, "type"));
  add_fields(conv, "type_compute", type_of({WW_TYPE_F32, WW_TYPE_TF32, WW_TYPE_F32_SPLIT}, "f32"));
  add_fields(conv, "has_bias", flag());
  add_fields(conv, "activation", mode_of(activation_names));
  add_fields(conv, "direct_only", flag());
  conv.fields.back().shown = Field::Shown::never;  // max_error_growth says it.
  add_fields(conv, "constant_filter", flag());
  // The last in a problem's text, where the selector looks for it.
  add_fields(conv, "max_error_growth",
             {.role = WW_FIELD_MODE, .value = "1", .least = 1, .most = INT32_MAX});
  add_fields(conv, "extra_pad_d extra_pad_h extra_pad_w",
             {.value = "0", .least = -max_window_extent, .most = max_window_extent});
}

// In the order in which lib/launch/arguments.cpp lays them out.
Declaration declare_conv() {
  Declaration conv{.name = "conv", .work = "2 * n * k * m * p * q * (c / groups) * t * r * s"};
  declare_fields(conv);
  const std::vector<Formula> input = {"n", "c", "d", "h", "w"}, output = {"n", "k", "m", "p", "q"},
                             filter = {"k", "c / groups", "t", "r", "s"};
  std::vector<Formula> result;
  for (std::size_t axis = 0; axis < input.size(); ++axis) {
    result.push_back(concat("pass == forward ? ", output[axis], " : pass == input_gradient ? ",
                            input[axis], " : ", filter[axis]));
  }
  conv.tensors = {dense_tensor("input", "type", input, "pass != input_gradient"),
                  dense_tensor("filter", "type", filter, "pass != filter_gradient"),
                  dense_tensor("output_gradient", "type", output, "pass != forward"),
                  dense_tensor("addend", "type_result", result),
                  dense_tensor("result", "type_result", result),
                  {"bias", WW_READ, "type_result", {result[1]}, {"1"}, "align_bias", "has_bias"},
                  device_scalar("alpha_pointer"),
                  device_scalar("beta_pointer"),
                  {"prepared_filter", WW_READ, "u8", {}, {}, "256", "0"}};  // A plan may use it.
  conv.tensors[3].may_be_null = true;
  conv.tensors[4].access = WW_WRITE;
  conv.tensors[4].may_be = {"addend"};
  conv.scalars = {{"alpha", WW_TYPE_F32, true, 1}, {"beta", WW_TYPE_F32, true}};
  return conv;
}

}  // namespace

const Schema& conv_schema() {
  static const Schema& schema = Schema::of(declare_conv(), [](const Problem& given) -> Problem {
    const ConvProblem fields = given.as<ConvProblem>().value();
    ww_conv_desc desc = to_desc(fields);
    desc.direct_only = fields.direct_only != 0;
    return make_problem(desc);
  });
  return schema;
}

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

}  // namespace warpwright::runtime
