#include "lib/launch/arguments.hpp"

namespace warpwright::runtime {
namespace {

std::uint64_t bits_of(const void* pointer) { return reinterpret_cast<std::uint64_t>(pointer); }
std::uint64_t bits_of(float value) { return std::bit_cast<std::uint32_t>(value); }
std::uint64_t bits_of(std::uint64_t value) { return value; }

// The operands are the schema's, in its order.
template <typename Args, typename... Operands>
Binding lay_out(const Args& args, Operands... operands) {
  Binding binding;
  binding.workspace_bytes = args.workspace_bytes;
  std::size_t next = workspace_operand;
  binding.values[next++] = bits_of(args.workspace);
  ((binding.values[next++] = bits_of(operands)), ...);
  return binding;
}

// A pointer that is not even aligned to its elements is left for the binder to reject by name.
std::int64_t alignment_of(const void* pointer, std::int64_t type, bool is_read = true) {
  const std::uint64_t bits = (is_read ? bits_of(pointer) : 0) | max_alignment;
  return std::max(std::int64_t{1} << std::countr_zero(bits), element_bytes(type));
}

template <typename Args>
bool reads_addend(const Args& args) {
  return args.beta != 0 || args.beta_pointer != nullptr;
}

template <typename Item>
std::span<const Item> checked_array(const char* name, const Item* items, std::size_t count,
                                    const Schema& schema, std::size_t most) {
  if (count > most) {
    fail(WW_ERROR_INVALID_ARGUMENT, "there are ", count, " ", name, ", but ", schema.name, " has ",
         most);
  }
  if (count > 0 && items == nullptr) fail(WW_ERROR_INVALID_ARGUMENT, name, " is null");
  return {items, count};
}

std::span<const void* const> tensors_of(const ww_arguments& args, const Schema& schema) {
  return checked_array("tensors", args.tensors, args.tensor_count, schema, schema.tensors.size());
}

}  // namespace

Binding bind(const Plan& plan, const ww_arguments& args) {
  const Schema& schema = *plan.problem().schema;
  Binding binding = lay_out(args);
  const std::span<const void* const> tensors = tensors_of(args, schema);
  const std::vector<Schema::Formulas::Shape>& shapes = schema.formulas().tensors;
  for (std::size_t index = 0; index < shapes.size(); ++index) {
    const void* pointer = index < tensors.size() ? tensors[index] : nullptr;
    const std::optional<std::size_t> flag = shapes[index].flag_field;
    if (pointer != nullptr && flag && plan.problem().values[*flag] == 0) {
      fail(WW_ERROR_INVALID_ARGUMENT, schema.tensors[index].name, " is given, but the problem's ",
           schema.fields[*flag].name, " is 0; set it to 1, or pass null");
    }
    binding.values[first_tensor_operand + index] = bits_of(pointer);
  }
  const auto scalars =
      checked_array("scalars", args.scalars, args.scalar_count, schema, schema.scalars.size());
  for (std::size_t index = 0; index < schema.scalars.size(); ++index) {
    const Scalar& scalar = schema.scalars[index];
    if (index >= scalars.size() && !scalar.has_default) {
      fail(WW_ERROR_INVALID_ARGUMENT, "there are ", scalars.size(), " scalars, but ", scalar.name,
           " has no default");
    }
    const ww_scalar value = index < scalars.size() ? scalars[index] : default_of(scalar);
    binding.values[schema.first_scalar_operand() + index] =
        scalar.type == WW_TYPE_F32 ? bits_of(static_cast<float>(value.real)) : value.integer;
  }
  return binding;
}

Binding bind(const Plan& plan, const ww_gemm_args& args) {
  plan.require_operation("gemm");
  std::array<const void*, max_epilogue_operands> more{};
  if (const std::optional<std::size_t> count = plan.epilogue_operands()) {
    if (args.epilogue_operand_count != *count) {
      fail(WW_ERROR_INVALID_ARGUMENT, "epilogue_operand_count is ", args.epilogue_operand_count,
           ", but the epilogue has ", *count, " operands");
    }
    std::ranges::copy(checked_array("epilogue_operands", args.epilogue_operands, *count,
                                    gemm_schema(), more.size()),
                      more.begin());
  }
  return lay_out(args, args.a, args.b, args.c, args.d, args.bias, args.scale_a, args.scale_b,
                 args.alpha_pointer, args.beta_pointer, args.random_offset_pointer, more[0],
                 more[1], more[2], more[3], more[4], more[5], more[6], more[7], args.alpha,
                 args.beta, args.random_seed, args.random_offset);
}

Binding bind(const Plan& plan, const ww_conv_args& args) {
  plan.require_operation("conv");
  return lay_out(args, args.input, args.filter, args.output_gradient, args.addend, args.result,
                 args.bias, args.alpha_pointer, args.beta_pointer, args.prepared_filter, args.alpha,
                 args.beta);
}

void fit_to_call(Problem& given, const ww_arguments& args) {
  const Schema& schema = *given.schema;
  const std::span<const void* const> tensors = tensors_of(args, schema);
  std::size_t index = 0;
  for (const Schema::Formulas::Shape& shape : schema.formulas().tensors) {
    const void* pointer = index < tensors.size() ? tensors[index] : nullptr;
    ++index;
    if (shape.alignment_field)
      given.values[*shape.alignment_field] = alignment_of(pointer, WW_TYPE_U8);
    if (shape.flag_field && given.values[*shape.flag_field] == unset) {
      given.values[*shape.flag_field] = pointer != nullptr;
    }
  }
  // One call has no plan for which a filter could have been prepared.
  if (&schema == &conv_schema()) given.set("constant_filter", 0);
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

}  // namespace warpwright::runtime
