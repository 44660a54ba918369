// A pooling's fields by name, for as long as the harness treats it as a product.
#pragma once

#include "lib/catalog/release_0_1.hpp"
#include "lib/operations/conv.hpp"
#include "lib/operations/gemm.hpp"

namespace warpwright::runtime {

struct PoolProblem {
  static const Schema& schema() { return require_schema(basic_schemas(), "pool"); }

  std::int64_t n, c, d, h, w, j, t, r, s, pad_c, pad_d, pad_h, pad_w;
  std::int64_t stride_c, k, stride_d, m, stride_h, p, stride_w, q;
  std::int64_t align_input, align_output_gradient, align_result, pass, layout, mode, type;

  bool reads_input() const { return pass == 0 || mode == WW_POOL_MAX || mode == WW_POOL_L2; }
  bool reads_output_gradient() const { return pass != 0; }
};

inline ww_pool_desc to_desc(const PoolProblem& p) {
  const auto narrow = [](std::int64_t value) { return static_cast<std::int32_t>(value); };
  return {sizeof(ww_pool_desc),
          p.n,
          p.c,
          p.d,
          p.h,
          p.w,
          p.j,
          p.t,
          p.r,
          p.s,
          p.pad_c,
          p.pad_d,
          p.pad_h,
          p.pad_w,
          p.stride_c,
          p.stride_d,
          p.stride_h,
          p.stride_w,
          narrow(p.pass),
          narrow(p.layout),
          narrow(p.mode),
          narrow(p.type),
          narrow(p.align_input),
          narrow(p.align_output_gradient),
          narrow(p.align_result)};
}

inline std::span<const std::string_view> value_names(std::string_view field) {
  static constexpr std::string_view modes[] = {"max", "average", "average_with_padding", "l2"};
  if (field.starts_with("type")) return std::span(type_names).first(WW_TYPE_F64);
  if (field == "activation") return activation_names;
  if (field == "pass") return pass_names;
  if (field == "layout") return layout_names;
  if (field == "mode") return modes;
  return {};
}

}  // namespace warpwright::runtime
