#include "lib/launch/binding.hpp"

#include <cstdio>

#include "lib/catalog/variant.hpp"

namespace warpwright::runtime {
namespace {

std::uint64_t bits_of(const void* pointer) { return reinterpret_cast<std::uint64_t>(pointer); }

[[noreturn]] void reject_pointer(const char* name, const void* pointer, std::int64_t alignment,
                                 const char* why_needed) {
  if (pointer == nullptr) fail(WW_ERROR_INVALID_ARGUMENT, name, " is null, but ", why_needed);
  char text[32];
  std::snprintf(text, sizeof text, "%p", pointer);
  fail(WW_ERROR_INVALID_ARGUMENT, name, " is ", text, ", but it must be a multiple of ", alignment,
       alignment == workspace_alignment ? " bytes"
                                        : " bytes (a plan allows less, down to an element, if the "
                                          "descriptor's align_ fields do)");
}

// The address of an operand that is needed, else 0.
inline std::uint64_t address(const char* name, const void* pointer, std::int64_t alignment,
                             bool needed, const char* why_needed) {
  if (!needed) return 0;
  const std::uint64_t bits = bits_of(pointer);
  if (bits == 0 || (bits & (alignment - 1)) != 0)
    reject_pointer(name, pointer, alignment, why_needed);
  return bits;
}

// A pointer that is not even aligned to its elements is left for bind() to reject by name.
std::int64_t alignment_of(const void* pointer, std::int64_t type, bool is_read = true) {
  const std::uint64_t bits = (is_read ? bits_of(pointer) : 0) | max_alignment;
  return std::max(std::int64_t{1} << std::countr_zero(bits), element_bytes(type));
}

constexpr const char* because_of_beta = "beta is not 0, or is on the device";
constexpr const char* because_of_pass = "this pass needs it";

template <typename Args>
bool reads_addend(const Args& args) {
  return args.beta != 0 || args.beta_pointer != nullptr;
}

template <typename Args>
Binding bind_workspace(const Args& args) {
  Binding binding{.workspace_bytes = args.workspace_bytes};
  binding[Operand::workspace] = bits_of(args.workspace);
  return binding;
}

template <typename Args>
void bind_scalars(const Args& args, Binding& binding) {
  binding[Operand::alpha] = std::bit_cast<std::uint32_t>(args.alpha);
  binding[Operand::beta] = std::bit_cast<std::uint32_t>(args.beta);
  binding[Operand::alpha_pointer] =
      address("alpha_pointer", args.alpha_pointer, 4, args.alpha_pointer != nullptr, "");
  binding[Operand::beta_pointer] =
      address("beta_pointer", args.beta_pointer, 4, args.beta_pointer != nullptr, "");
}

// What convolution and pooling have in common.
template <typename Fields, typename Args>
Binding bind_tensors(const Fields& p, const Args& args) {
  Binding binding = bind_workspace(args);
  binding[Operand::input] =
      address("input", args.input, p.align_input, p.reads_input(), because_of_pass);
  binding[Operand::output_gradient] =
      address("output_gradient", args.output_gradient, p.align_output_gradient,
              p.reads_output_gradient(), because_of_pass);
  binding[Operand::d] = address("result", args.result, p.align_result, true, because_of_pass);
  return binding;
}

void bind_epilogue(const ww_gemm_args& args, std::size_t count, Binding& binding) {
  if (args.epilogue_operand_count != count) {
    fail(WW_ERROR_INVALID_ARGUMENT, "epilogue_operand_count is ", args.epilogue_operand_count,
         ", but the epilogue has ", count, " operands");
  }
  const char* const why = "the epilogue reads it";
  address("epilogue_operands", static_cast<const void*>(args.epilogue_operands), 1, count > 0, why);
  for (std::size_t index = 0; index < count; ++index) {
    const std::uint64_t bits = bits_of(args.epilogue_operands[index]);
    if (bits == 0 || bits % max_alignment != 0) {
      fail(WW_ERROR_INVALID_ARGUMENT, "epilogue_operands[", index, "] ",
           bits == 0 ? concat("is null, but ", why) : "must be a multiple of 16 bytes");
    }
    binding[epilogue_operand(index)] = bits;
  }
}

}  // namespace

Binding bind(const GemmProblem& p, const ww_gemm_args& args, std::size_t epilogue_operands) {
  using enum Operand;
  const bool reads_c = reads_addend(args);
  if (reads_c && args.c == args.d &&
      (p.ldc != p.ldd || p.stride_c != p.stride_d ||
       element_bytes(p.type_c) != element_bytes(p.type_d))) {
    fail(WW_ERROR_INVALID_ARGUMENT, "c is d, so they must be laid out alike, but ldc is ", p.ldc,
         ", ldd ", p.ldd, ", stride_c ", p.stride_c, ", stride_d ", p.stride_d, ", type_c ",
         type_names[p.type_c], " and type_d ", type_names[p.type_d]);
  }
  Binding binding = bind_workspace(args);
  binding[a] = address("a", args.a, p.align_a, p.k > 0, "k is not 0");
  binding[b] = address("b", args.b, p.align_b, p.k > 0, "k is not 0");
  binding[c] = address("c", args.c, p.align_c, reads_c, because_of_beta);
  binding[d] = address("d", args.d, p.align_d, true, "the product is not empty");
  binding[bias] = address("bias", args.bias, p.align_bias, p.bias_axis != 0, "bias_axis is set");
  binding[scale_a] =
      address("scale_a", args.scale_a, 4, p.scale_mode_a != 0, "scale_mode_a is set");
  binding[scale_b] =
      address("scale_b", args.scale_b, 4, p.scale_mode_b != 0, "scale_mode_b is set");
  bind_scalars(args, binding);
  // An empty sum stays 0 whatever alpha is.
  if (p.k == 0) binding[alpha] = binding[alpha_pointer] = 0;
  if (p.epilogue != 0) bind_epilogue(args, epilogue_operands, binding);
  if (p.rounding == WW_ROUND_STOCHASTIC) {
    const std::uint64_t* offset = args.random_offset_pointer;
    binding[random_seed] = args.random_seed;
    binding[random_offset] = args.random_offset;
    binding[random_offset_pointer] =
        address("random_offset_pointer", offset, sizeof *offset, offset != nullptr, "");
  }
  return binding;
}

Binding bind(const ConvProblem& p, const ww_conv_args& args, bool filter_is_prepared) {
  using enum Operand;
  Binding binding = bind_tensors(p, args);
  binding[filter] = address("filter", args.filter, p.align_filter,
                            p.reads_filter() && !filter_is_prepared, because_of_pass);
  binding[prepared_filter] =
      address("prepared_filter", args.prepared_filter, workspace_alignment, filter_is_prepared,
              "the plan takes its filter from ww_conv_prepare_filter()");
  binding[c] = address("addend", args.addend, p.align_addend, reads_addend(args), because_of_beta);
  binding[bias] = address("bias", args.bias, p.align_bias, p.has_bias != 0, "has_bias is set");
  bind_scalars(args, binding);
  return binding;
}

Binding bind(const PoolProblem& problem, const ww_pool_args& args) {
  return bind_tensors(problem, args);
}

Binding bind(const ConvProblem& problem, const void* filter, void* prepared_filter) {
  const char* const why = "the plan transforms its filter";
  Binding binding;
  binding[Operand::filter] = address("filter", filter, problem.align_filter, true, why);
  binding[Operand::prepared_filter] =
      address("prepared_filter", prepared_filter, workspace_alignment, true, why);
  return binding;
}

void check_workspace(const Binding& binding, std::size_t bytes_needed) {
  if (binding.workspace_bytes < bytes_needed) {
    fail(WW_ERROR_INVALID_ARGUMENT, "workspace_bytes is ", binding.workspace_bytes,
         ", but the plan needs ", bytes_needed, "; pass that much, or plan with a workspace limit");
  }
  address("workspace", reinterpret_cast<const void*>(binding[Operand::workspace]),
          workspace_alignment, bytes_needed > 0, "the plan needs one");
}

GemmProblem problem_of_call(ww_gemm_desc desc, const ww_gemm_args& args) {
  desc.align_a = desc.align_b = desc.align_c = desc.align_d = desc.align_bias = 0;
  GemmProblem p = make_problem(desc);
  if (args.alpha == 0 && args.alpha_pointer == nullptr) p.drop_sum();
  p.align_a = alignment_of(args.a, p.type_a, p.k > 0);
  p.align_b = alignment_of(args.b, p.type_b, p.k > 0);
  p.align_c = alignment_of(args.c, p.type_c, reads_addend(args));
  p.align_d = alignment_of(args.d, p.type_d);
  p.align_bias = alignment_of(args.bias, p.type_bias, p.bias_axis != 0);
  return p;
}

ConvProblem problem_of_call(ww_conv_desc desc, const ww_conv_args& args) {
  desc.align_input = desc.align_filter = desc.align_output_gradient = 0;
  desc.align_addend = desc.align_result = desc.align_bias = desc.constant_filter = 0;
  ConvProblem p = make_problem(desc);
  p.align_input = alignment_of(args.input, p.type, p.reads_input());
  p.align_filter = alignment_of(args.filter, p.type, p.reads_filter());
  p.align_output_gradient = alignment_of(args.output_gradient, p.type, p.reads_output_gradient());
  p.align_addend = alignment_of(args.addend, p.type_result, reads_addend(args));
  p.align_result = alignment_of(args.result, p.type_result);
  p.align_bias = alignment_of(args.bias, p.type_result, p.has_bias != 0);
  return p;
}

PoolProblem problem_of_call(ww_pool_desc desc, const ww_pool_args& args) {
  desc.align_input = desc.align_output_gradient = desc.align_result = 0;
  PoolProblem p = make_problem(desc);
  p.align_input = alignment_of(args.input, p.type, p.reads_input());
  p.align_output_gradient = alignment_of(args.output_gradient, p.type, p.reads_output_gradient());
  p.align_result = alignment_of(args.result, p.type);
  return p;
}

}  // namespace warpwright::runtime
