#include "lib/operations/gemm.hpp"

#include "lib/operations/epilogue_name.hpp"

namespace warpwright::runtime {
namespace {

inline std::int64_t extent(const char* field, std::int64_t value) {
  return check_range(field, value, 0, max_elements);
}

inline std::int64_t storage_type(const char* field, std::int64_t value, std::int64_t fallback) {
  if (value == WW_TYPE_DEFAULT) value = fallback;
  if (value < WW_TYPE_F32 || value > WW_TYPE_I32) {
    reject_field(field, value, "it must be a ww_type from WW_TYPE_F32 to WW_TYPE_I32",
                 " (tf32 and f32_split are values of type_compute, for f32 operands)");
  }
  return value;
}

void set_types(GemmProblem& problem, const ww_gemm_desc& desc) {
  const std::int64_t a = problem.type_a = storage_type("type_a", desc.type_a, WW_TYPE_DEFAULT);
  const bool integer = a == WW_TYPE_I8 || a == WW_TYPE_I32;
  std::int64_t output = a;
  if (element_bytes(a) == 1) output = integer ? WW_TYPE_I32 : WW_TYPE_BF16;
  problem.type_b = storage_type("type_b", desc.type_b, a);
  problem.type_d = storage_type("type_d", desc.type_d, output);
  problem.type_c = storage_type("type_c", desc.type_c, problem.type_d);
  problem.type_bias = storage_type("type_bias", desc.bias_axis != WW_BIAS_NONE ? desc.type_bias : 0,
                                   problem.type_d);

  std::int64_t compute = desc.type_compute;
  if (compute == WW_TYPE_DEFAULT) compute = integer ? WW_TYPE_I32 : WW_TYPE_F32;
  if (compute != WW_TYPE_F32 && (compute < WW_TYPE_I32 || compute > WW_TYPE_F32_SPLIT)) {
    reject_field("type_compute", compute,
                 "it must be WW_TYPE_F32, WW_TYPE_TF32, WW_TYPE_F32_SPLIT or WW_TYPE_I32");
  }
  problem.type_compute = compute;
}

void set_modes(GemmProblem& problem, const ww_gemm_desc& desc) {
  problem.transpose_a = desc.transpose_a != 0;
  problem.transpose_b = desc.transpose_b != 0;
  problem.bias_axis = enumerated("bias_axis", desc.bias_axis, bias_axis_names, "ww_bias_axis");
  problem.activation = enumerated("activation", desc.activation, activation_names, "ww_activation");
  problem.scale_mode_a =
      enumerated("scale_mode_a", desc.scale_mode_a, scale_mode_names, "ww_scale_mode");
  problem.scale_mode_b =
      enumerated("scale_mode_b", desc.scale_mode_b, scale_mode_names, "ww_scale_mode");
  problem.c_after_activation = desc.c_after_activation != 0;
  problem.sum_batch = desc.sum_batch != 0;
  problem.batch_invariant = desc.batch_invariant != 0;
  problem.fast_accumulation = desc.fast_accumulation != 0;
  problem.broadcast_c =
      enumerated("broadcast_c", desc.broadcast_c, broadcast_names, "ww_broadcast");
  if (desc.reserved != 0) reject_field("reserved", desc.reserved, "it must be 0");
  if (desc.reserved_2 != 0) reject_field("reserved_2", desc.reserved_2, "it must be 0");
}

void set_rounding(GemmProblem& problem, const ww_gemm_desc& desc) {
  problem.rounding = enumerated("rounding", desc.rounding, rounding_names, "ww_rounding");
  if (problem.rounding == WW_ROUND_NEAREST) {
    if (desc.mantissa_bits == 0) return;
    reject_field("mantissa_bits", desc.mantissa_bits, "only stochastic rounding takes it");
  }
  const std::int64_t type = problem.type_d;
  if (type > WW_TYPE_BF16) {
    fail(WW_ERROR_INVALID_ARGUMENT, "type_d is ", type_names[type],
         ", but for stochastic rounding D must be f32, f16 or bf16");
  }
  if (problem.batch_invariant) {
    reject_field("batch_invariant", 1, "stochastic rounding draws by a row's number");
  }
  const int all_bits = element_types[type].mantissa_bits;
  if (desc.mantissa_bits < 0 || desc.mantissa_bits > all_bits) {
    reject_field("mantissa_bits", desc.mantissa_bits, "it must be from 1 to the ", all_bits, " of ",
                 type_names[type], ", or 0 for all of them");
  }
  problem.mantissa_bits = desc.mantissa_bits % all_bits;
}

// The leading dimension of `batch` stored matrices of `rows` by `columns`.
inline std::int64_t leading(const char* field, std::int64_t value, std::int64_t rows,
                            std::int64_t columns, std::int64_t batch, std::int64_t stride,
                            const GemmTerms& terms) {
  if (value == 0 && (terms.zero_is_packed || columns == 0))
    value = std::max<std::int64_t>(columns, 1);
  if (value < columns) {
    reject_field(field, value, "it must be at least the ", columns, " elements of a stored ",
                 terms.row, " (matrices are ", terms.row, "-major)");
  }
  const std::int64_t span =
      saturating_add(saturating_multiply(rows, value), saturating_multiply(batch, stride));
  if (span > max_elements) {
    reject_field(field, value, "with ", rows, " ", terms.row, "s and a batch stride of ", stride,
                 " the operand would span more than 2^48 elements");
  }
  return value;
}

// The results of a batch may interleave, as attention's heads do, but must not meet.
bool results_overlap(const GemmProblem& p) {
  if (p.stride_d >= p.n && (p.batch - 1) * p.stride_d + p.n <= p.ldd) return false;
  const std::int64_t span = (p.m - 1) * p.ldd + p.n;
  for (std::int64_t item = 1; item < p.batch && item * p.stride_d < span; ++item) {
    const std::int64_t column = item * p.stride_d % p.ldd;
    if (column < p.n || column + p.n > p.ldd) return true;
  }
  return false;
}

// 0 if all the rows of C are the same memory.
std::int64_t leading_of_c(const GemmProblem& p, std::int64_t given, const GemmTerms& terms) {
  const auto checked = [&](std::int64_t value, std::int64_t rows, std::int64_t columns) {
    return leading("ldc", value, rows, columns, p.batch, p.stride_c, terms);
  };
  if (p.broadcast_c == WW_BROADCAST_NONE) return checked(given != 0 ? given : p.ldd, p.m, p.n);
  if (p.broadcast_c == WW_BROADCAST_PER_ROW) return checked(given, p.m, 1);
  checked(0, 1, p.n);
  return 0;
}

void set_layout(GemmProblem& p, const ww_gemm_desc& desc, const GemmTerms& terms) {
  if (p.batch > 1) {
    p.stride_a = extent(terms.stride_a, desc.stride_a);
    p.stride_b = extent(terms.stride_b, desc.stride_b);
  }
  if (p.batch > 1 && !p.sum_batch) {
    p.stride_c = extent("stride_c", desc.stride_c);
    p.stride_d = extent(terms.stride_d, desc.stride_d);
    if (p.stride_d == 0 && !p.empty()) {
      reject_field(terms.stride_d, 0, "the ", p.batch,
                   " results of a batch cannot share one matrix; ", terms.against_sharing);
    }
  }
  p.lda = leading(terms.lda, desc.lda, p.transpose_a ? p.k : p.m, p.transpose_a ? p.m : p.k,
                  p.batch, p.stride_a, terms);
  p.ldb = leading(terms.ldb, desc.ldb, p.transpose_b ? p.n : p.k, p.transpose_b ? p.k : p.n,
                  p.batch, p.stride_b, terms);
  p.ldd = leading(terms.ldd, desc.ldd, p.m, p.n, p.batch, p.stride_d, terms);
  if (p.stride_d != 0 && !p.empty() && results_overlap(p)) {
    reject_field(terms.stride_d, p.stride_d, "the results of a batch would overlap, as each has ",
                 p.m, " stored ", terms.row, "s of ", p.n, " elements, ", p.ldd, " apart");
  }
  p.ldc = leading_of_c(p, desc.ldc, terms);
  p.align_a = alignment("align_a", desc.align_a, p.type_a);
  p.align_b = alignment("align_b", desc.align_b, p.type_b);
  p.align_c = alignment("align_c", desc.align_c, p.type_c);
  p.align_d = alignment("align_d", desc.align_d, p.type_d);
  p.align_bias = alignment("align_bias", p.bias_axis ? desc.align_bias : 0, p.type_bias);
}

// Each product of two i8 is at most 2^14, and i32 holds less than 2^31.
void check_integer_sum(const GemmProblem& p) {
  constexpr std::int64_t most_terms = (1 << 17) - 1;
  const std::int64_t terms = saturating_multiply(p.k, p.sum_batch ? p.batch : 1);
  if (p.type_compute == WW_TYPE_I32 && terms > most_terms && !p.empty()) {
    fail(WW_ERROR_UNSUPPORTED, p.sum_batch ? "k times batch" : "k", " is ", terms,
         ", but a sum of more than ", most_terms,
         " products of i8 could wrap in i32; divide it among calls, and add the parts in a wider "
         "type");
  }
}

void declare_gemm_fields(Declaration& gemm) {
  const auto stride = [](Formula value) {
    return Field{.role = WW_FIELD_STRIDE, .value = std::move(value)};
  };
  const auto stored = [](Formula value) {
    return type_of({WW_TYPE_F32, WW_TYPE_F16, WW_TYPE_BF16, WW_TYPE_E4M3, WW_TYPE_E5M2, WW_TYPE_I8,
                    WW_TYPE_I32},
                   std::move(value));
  };
  add_fields(gemm, "m n k", {});
  add_fields(gemm, "batch", {.value = "1"});
  add_fields(gemm, "lda", stride("max(transpose_a ? m : k, 1)"));
  add_fields(gemm, "ldb", stride("max(transpose_b ? k : n, 1)"));
  add_fields(gemm, "ldc", stride("broadcast_c == none ? ldd : broadcast_c == per_row"));
  add_fields(gemm, "ldd", stride("max(n, 1)"));
  add_fields(gemm, "stride_a stride_b stride_c stride_d", stride("0"));
  add_fields(gemm, "align_a align_b align_c align_d align_bias", alignment_field());
  add_fields(gemm, "transpose_a transpose_b", flag());
  add_fields(gemm, "type_a", stored(""));
  add_fields(gemm, "type_b", stored("type_a"));
  add_fields(gemm, "type_c", stored("type_d"));
  add_fields(gemm, "type_d", stored("type_a == i8 ? i32 : size_of(type_a) == 1 ? bf16 : type_a"));
  add_fields(gemm, "type_bias", stored("type_d"));
  add_fields(gemm, "type_compute",
             type_of({WW_TYPE_F32, WW_TYPE_I32, WW_TYPE_TF32, WW_TYPE_F32_SPLIT},
                     "type_a == i8 || type_a == i32 ? i32 : f32"));
  add_fields(gemm, "bias_axis", mode_of(bias_axis_names));
  add_fields(gemm, "activation", mode_of(activation_names));
  add_fields(gemm, "c_after_activation sum_batch", flag());
  add_fields(gemm, "scale_mode_a scale_mode_b", mode_of(scale_mode_names));
  add_fields(gemm, "batch_invariant fast_accumulation", flag());
  add_fields(gemm, "rounding", mode_of(rounding_names));
  add_fields(gemm, "mantissa_bits epilogue", mode_of({}));
  add_fields(gemm, "broadcast_c", mode_of(broadcast_names));
}

// In the order in which lib/launch/arguments.cpp lays them out.
Declaration declare_gemm() {
  const Formula results = "sum_batch ? 1 : batch", is_stochastic = "rounding == stochastic";
  Declaration gemm{.name = "gemm", .work = "2 * batch * m * n * k"};
  declare_gemm_fields(gemm);
  gemm.tensors = {{"a",
                   WW_READ,
                   "type_a",
                   {"batch", "m", "k"},
                   {"stride_a", "transpose_a ? 1 : lda", "transpose_a ? lda : 1"},
                   "align_a",
                   "k > 0"},
                  {"b",
                   WW_READ,
                   "type_b",
                   {"batch", "k", "n"},
                   {"stride_b", "transpose_b ? 1 : ldb", "transpose_b ? ldb : 1"},
                   "align_b",
                   "k > 0"},
                  {"c",
                   WW_READ,
                   "type_c",
                   {results, "m", "n"},
                   {"stride_c", "ldc", "broadcast_c <= per_column"},
                   "align_c"},
                  {"d",
                   WW_WRITE,
                   "type_d",
                   {results, "m", "n"},
                   {"stride_d", "ldd", "1"},
                   "align_d",
                   "1",
                   {"c"}},
                  {"bias",
                   WW_READ,
                   "type_bias",
                   {"bias_axis == per_row ? m : n"},
                   {"1"},
                   "align_bias",
                   "bias_axis != none"},
                  {"scale_a",
                   WW_READ,
                   "f32",
                   {"scale_mode_a == per_row ? m : 1"},
                   {"1"},
                   "4",
                   "scale_mode_a != none"},
                  {"scale_b",
                   WW_READ,
                   "f32",
                   {"scale_mode_b == per_row ? n : 1"},
                   {"1"},
                   "4",
                   "scale_mode_b != none"},
                  device_scalar("alpha_pointer", "f32", "k > 0"),
                  device_scalar("beta_pointer"),
                  device_scalar("random_offset_pointer", "u64", is_stochastic)};
  gemm.tensors[2].may_be_null = true;
  for (std::size_t index = 0; index < max_epilogue_operands; ++index) {
    // A plan knows which of these its epilogue uses.
    gemm.tensors.push_back({concat("epilogue_operand_", index), WW_READ, "f32", {}, {}, "16", "0"});
  }
  gemm.scalars = {{"alpha", WW_TYPE_F32, true, 1},
                  {"beta", WW_TYPE_F32, true},
                  {"random_seed", WW_TYPE_I64, true},
                  {"random_offset", WW_TYPE_I64, true}};
  return gemm;
}

}  // namespace

const Schema& gemm_schema() {
  static const Schema& schema = Schema::of(declare_gemm(), [](const Problem& given) -> Problem {
    return make_problem(to_desc(given.as<GemmProblem>().value()));
  });
  return schema;
}

GemmProblem make_problem(const ww_gemm_desc& desc, const GemmTerms& terms) {
  GemmProblem problem;
  problem.m = extent(terms.m, desc.m);
  problem.n = extent(terms.n, desc.n);
  problem.k = extent("k", desc.k);
  problem.batch = extent("batch", desc.batch);
  set_modes(problem, desc);
  set_types(problem, desc);
  set_rounding(problem, desc);
  if (desc.epilogue != nullptr) problem.epilogue = epilogue_number(desc.epilogue);
  if (problem.sum_batch && problem.batch == 0) {  // The sum is empty, but D is still written.
    problem.batch = 1;
    problem.k = 0;
  }
  if (problem.k == 0) problem.drop_sum();
  set_layout(problem, desc, terms);
  check_integer_sum(problem);
  return problem;
}

ww_gemm_desc to_desc(const GemmProblem& problem) {
  ww_gemm_desc desc{.size = sizeof desc};
  WW_GEMM_FIELDS(WW_COPY_FIELD_TO_DESC)
  WW_COPY_FIELD_TO_DESC(broadcast_c)
  if (problem.epilogue == 0) return desc;
  desc.epilogue = epilogue_name(problem.epilogue);
  if (desc.epilogue == nullptr) {
    reject_field("epilogue", problem.epilogue,
                 "that is no name's number; use ww_gemm_desc.epilogue");
  }
  return desc;
}

ww_tensor_shape epilogue_operand_shape(const GemmProblem& p, std::string_view shape,
                                       std::int32_t type) {
  if (shape == "matrix") {
    return {
        {p.sum_batch ? 1 : p.batch, p.m, p.n}, {p.stride_d, p.ldd, 1}, 3, type, max_alignment, 1};
  }
  return {
      {shape == "per_row" ? p.m : shape == "per_column" ? p.n : 1}, {1}, 1, type, max_alignment, 1};
}

}  // namespace warpwright::runtime
