#include "lib/operations/pool.hpp"

#include "lib/operations/window.hpp"

namespace warpwright::runtime {
namespace {

std::int64_t count_filled_windows(const char* names, const Slide& slide) {
  const std::int64_t count = count_windows(names, slide);
  if (slide.pad >= slide.window) {
    reject_field(concat("pad_", std::string_view(names, 1)), slide.pad, "it must be less than ",
                 names + 1, " = ", slide.window, ", or a window would hold nothing but padding");
  }
  return count;
}

void set_axes(PoolProblem& p, const ww_pool_desc& desc) {
  p.n = tensor_extent("n", desc.n);
  p.k = count_filled_windows("cj", {p.c = desc.c, p.j = desc.j, p.pad_c = desc.pad_c,
                                    p.stride_c = or_default(desc.stride_c, desc.j)});
  p.m = count_filled_windows("dt", {p.d = desc.d, p.t = desc.t, p.pad_d = desc.pad_d,
                                    p.stride_d = or_default(desc.stride_d, desc.t)});
  p.p = count_filled_windows("hr", {p.h = desc.h, p.r = desc.r, p.pad_h = desc.pad_h,
                                    p.stride_h = or_default(desc.stride_h, desc.r)});
  p.q = count_filled_windows("ws", {p.w = desc.w, p.s = desc.s, p.pad_w = desc.pad_w,
                                    p.stride_w = or_default(desc.stride_w, desc.s)});
  check_tensor_size("input", {p.n, p.c, p.d, p.h, p.w});
  check_tensor_size("window", {p.j, p.t, p.r, p.s});
  check_tensor_size("output", {p.n, p.k, p.m, p.p, p.q});
}

}  // namespace

PoolProblem make_problem(const ww_pool_desc& desc) {
  PoolProblem p;
  set_axes(p, desc);
  p.pass = enumerated("pass", desc.pass, WW_PASS_INPUT_GRADIENT,
                      "pass of a pooling: WW_PASS_FORWARD or WW_PASS_INPUT_GRADIENT");
  p.layout = enumerated("layout", desc.layout, WW_LAYOUT_BATCH_LAST, "ww_layout");
  p.mode = enumerated("mode", desc.mode, WW_POOL_L2, "ww_pool_mode");
  p.type = tensor_type(desc.type);
  p.align_input = alignment("align_input", p.reads_input() ? desc.align_input : 0, p.type);
  p.align_output_gradient = alignment(
      "align_output_gradient", p.reads_output_gradient() ? desc.align_output_gradient : 0, p.type);
  p.align_result = alignment("align_result", desc.align_result, p.type);
  if (desc.reserved != 0) reject_field("reserved", desc.reserved, "it must be 0");
  return p;
}

ww_pool_desc to_desc(const PoolProblem& problem) {
  ww_pool_desc desc{.size = sizeof desc};
  WW_POOL_FIELDS(WW_COPY_FIELD_TO_DESC)
  return desc;
}

PoolProblem defaults_for(const PoolProblem& problem) {
  PoolProblem defaults = make_problem(ww_pool_desc_of(WW_TYPE_F32, WW_POOL_MAX, 1, 1, 1, 1, 1, 1));
  defaults.stride_c = problem.j;
  defaults.stride_d = problem.t;
  defaults.stride_h = problem.r;
  defaults.stride_w = problem.s;
  defaults.n = defaults.c = defaults.pass = defaults.mode = defaults.type = -1;
  return defaults;
}

}  // namespace warpwright::runtime
