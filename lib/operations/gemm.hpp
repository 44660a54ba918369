// A product as catalogs see it. The fields are those of ww_gemm_desc.
#pragma once

#include "lib/operations/fields.hpp"

namespace warpwright::runtime {

// clang-format off
#define WW_GEMM_SHAPE_FIELDS(FIELD)                                                            \
  FIELD(m) FIELD(n) FIELD(k) FIELD(batch) FIELD(lda) FIELD(ldb) FIELD(ldc) FIELD(ldd)          \
  FIELD(stride_a) FIELD(stride_b) FIELD(stride_c) FIELD(stride_d)                              \
  FIELD(align_a) FIELD(align_b) FIELD(align_c) FIELD(align_d) FIELD(align_bias)

#define WW_GEMM_KIND_FIELDS(FIELD)                                                             \
  FIELD(transpose_a) FIELD(transpose_b) FIELD(type_a) FIELD(type_b) FIELD(type_c)              \
  FIELD(type_d) FIELD(type_bias) FIELD(type_compute) FIELD(bias_axis) FIELD(activation)        \
  FIELD(c_after_activation) FIELD(sum_batch) FIELD(scale_mode_a) FIELD(scale_mode_b)           \
  FIELD(batch_invariant) FIELD(fast_accumulation) FIELD(rounding) FIELD(mantissa_bits)
// clang-format on

#define WW_GEMM_FIELDS(FIELD) WW_GEMM_SHAPE_FIELDS(FIELD) WW_GEMM_KIND_FIELDS(FIELD)

const Schema& gemm_schema();

inline constexpr std::size_t max_epilogue_operands = 8;

struct GemmProblem {
  static const Schema& schema() { return gemm_schema(); }

  WW_GEMM_FIELDS(WW_DECLARE_FIELD)
  std::int64_t epilogue = 0;  // Of the kind too. See epilogue_name.hpp.
  std::int64_t broadcast_c = 0;

  // Without the product, whose factors then need not be finite.
  void drop_sum() { k = scale_mode_a = scale_mode_b = 0; }

  bool empty() const { return m == 0 || n == 0 || batch == 0; }
  bool operator==(const GemmProblem&) const = default;
};

// What an interface calls the sizes of ww_gemm_desc, so that a refusal uses its caller's words.
struct GemmTerms {
  const char *m = "m", *n = "n", *lda = "lda", *ldb = "ldb", *ldd = "ldd";
  const char *stride_a = "stride_a", *stride_b = "stride_b", *stride_d = "stride_d";
  const char* row = "row";
  const char* against_sharing = "set stride_d, or sum_batch to add them up";
  bool zero_is_packed = true;  // For a leading dimension.
};
inline constexpr GemmTerms own_terms;

// Throws StatusError naming the field, its value and the rule.
GemmProblem make_problem(const ww_gemm_desc& desc, const GemmTerms& terms = own_terms);
ww_gemm_desc to_desc(const GemmProblem& problem);
// Of a named epilogue's operand, whose shape is "matrix", "per_row", "per_column" or "scalar".
ww_tensor_shape epilogue_operand_shape(const GemmProblem& problem, std::string_view shape,
                                       std::int32_t type);

}  // namespace warpwright::runtime
