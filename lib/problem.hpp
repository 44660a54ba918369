// A product as catalogs see it: checked, with defaults filled in, and in one canonical form.
#pragma once

#include <warpwright/warpwright.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace warpwright::runtime {

// clang-format off
// What changes from call to call.
#define WW_SHAPE_FIELDS(FIELD)                                                                 \
  FIELD(m) FIELD(n) FIELD(k) FIELD(batch) FIELD(lda) FIELD(ldb) FIELD(ldc) FIELD(ldd)          \
  FIELD(stride_a) FIELD(stride_b) FIELD(stride_c) FIELD(stride_d)                              \
  FIELD(align_a) FIELD(align_b) FIELD(align_c) FIELD(align_d) FIELD(align_bias)

// A problem's kind. A program uses few kinds, so selection is specialised for each.
#define WW_KIND_FIELDS(FIELD)                                                                  \
  FIELD(transpose_a) FIELD(transpose_b) FIELD(type_a) FIELD(type_b) FIELD(type_c)              \
  FIELD(type_d) FIELD(type_bias) FIELD(type_compute) FIELD(bias_axis) FIELD(activation)        \
  FIELD(c_after_activation) FIELD(sum_batch) FIELD(scale_mode_a) FIELD(scale_mode_b)           \
  FIELD(batch_invariant) FIELD(fast_accumulation)
// clang-format on

#define WW_PROBLEM_FIELDS(FIELD) WW_SHAPE_FIELDS(FIELD) WW_KIND_FIELDS(FIELD)

// The fields are those of ww_gemm_desc.
struct Problem {
#define WW_DECLARE(name) std::int64_t name = 0;
  WW_PROBLEM_FIELDS(WW_DECLARE)
#undef WW_DECLARE

  bool empty() const { return m == 0 || n == 0 || batch == 0; }
  bool operator==(const Problem&) const = default;
};

inline constexpr std::int64_t max_alignment = 16;

// The names of the values of the public enumerations.
inline constexpr std::string_view type_names[] = {"default", "f32", "f16", "bf16", "e4m3",
                                                  "e5m2",    "i8",  "i32", "tf32", "f32_split"};
inline constexpr std::string_view activation_names[] = {"none", "relu", "gelu", "silu"};
inline constexpr std::string_view bias_axis_names[] = {"none", "per_column", "per_row"};
inline constexpr std::string_view scale_mode_names[] = {"none", "per_tensor", "per_row"};

constexpr std::int64_t element_bytes(std::int64_t type) {
  if (type == WW_TYPE_F16 || type == WW_TYPE_BF16) return 2;
  return type == WW_TYPE_E4M3 || type == WW_TYPE_E5M2 || type == WW_TYPE_I8 ? 1 : 4;
}

// Throws StatusError naming the field, its value and the rule.
Problem make_problem(const ww_gemm_desc& desc);
ww_gemm_desc to_desc(const Problem& problem);

// "gemm m=8 n=16 k=32 transpose_b=1 type_a=f16": the extents, and each field that differs from its
// default. Equal problems have equal text, which is how tuning files name them.
std::string to_text(const Problem& problem);
Problem parse_problem(std::string_view text);

// Every field's name and value.
std::vector<std::pair<std::string_view, std::string>> field_texts(const Problem& problem);

// "transpose_b = 1, type_d = f32": the fields in which `changed` differs from `original`.
std::string describe_difference(const Problem& original, const Problem& changed);

std::size_t hash_words(std::span<const std::int64_t> words);

}  // namespace warpwright::runtime
