// The C API: the typed front of attention, which sass_templates/attention/operation.py declares.
#include <warpwright/attention.h>

#include "lib/api/calls.hpp"

namespace warpwright::runtime {

template <>
inline constexpr std::size_t first_size<ww_attention_args> = 344;

}  // namespace warpwright::runtime

using namespace warpwright::runtime;

namespace {

void set_strides(Problem& problem, const std::string& tensor, const ww_attention_strides* strides) {
  if (strides == nullptr) return;
  problem.set(tensor + "_stride_0", strides->batch);
  problem.set(tensor + "_stride_1", strides->head);
  if (!tensor.ends_with("lse")) {
    problem.set(tensor + "_stride_2", strides->row);
  } else if (strides->row != 1) {
    reject_field("lse_strides->row", strides->row, "it must be 1");
  }
}

void set_mask(Problem& problem, const ww_attention_args& args) {
  problem.set("mask_type", args.mask_type);
  const std::int64_t* strides = args.mask_strides;
  if (strides == nullptr) return;
  const ww_attention_strides outer = {strides[0], strides[1], strides[2]};
  set_strides(problem, "mask", &outer);
  if (strides[3] == 0) {
    problem.set("mask_columns", 1);
  } else if (strides[3] != 1) {
    reject_field("mask_strides[3]", strides[3], "it must be 0 or 1");
  }
}

Problem problem_of(const ww_handle& handle, const ww_attention_args& args, bool is_backward) {
  Problem problem(require_schema(handle.schemas(), "attention"));
  const ww_field fields[] = {{"batch", args.batch},
                             {"heads", args.heads},
                             {"kv_heads", args.kv_heads},
                             {"q_len", args.q_len},
                             {"kv_len", args.kv_len},
                             {"head_dim", args.head_dim},
                             {"window_left", args.window_left},
                             {"window_right", args.window_right},
                             {"pass", is_backward},
                             {"causal", args.causal},
                             {"has_softcap", args.softcap != 0},
                             {"type", args.type}};
  for (const ww_field& field : fields) problem.set(field.name, field.value);
  if (args.window_diagonal != WW_DIAGONAL_NONE) problem.set("diagonal", args.window_diagonal);
  if (args.mask != nullptr) set_mask(problem, args);
  if (args.page_table != nullptr) {
    problem.set("pages", args.pages);
    problem.set("page_size", args.page_size);
    if (args.page_table_stride != nullptr) {
      problem.set("page_table_stride_0", *args.page_table_stride);
    }
  }
  set_strides(problem, "q", args.q_strides);
  set_strides(problem, "k", args.k_strides);
  set_strides(problem, "v", args.v_strides);
  set_strides(problem, is_backward ? "saved_o" : "o", args.o_strides);
  set_strides(problem, is_backward ? "saved_lse" : "lse", args.lse_strides);
  if (is_backward) {
    set_strides(problem, "o_gradient", args.o_gradient_strides);
    set_strides(problem, "dq", args.dq_strides);
    set_strides(problem, "dk", args.dk_strides);
    set_strides(problem, "dv", args.dv_strides);
  }
  return problem;
}

ww_status attend(ww_handle* handle, const ww_attention_args* given, bool is_backward,
                 ww_stream stream) {
  return guarded([&] {
    const ww_attention_args args = read_struct(given, "args");
    const bool can_divide = args.softcap >= 1e-30F && args.softcap <= 1e30F;  // In f32.
    if (args.softcap != 0 && !can_divide) {
      fail(WW_ERROR_INVALID_ARGUMENT, "softcap is ", std::to_string(args.softcap),
           ", but it must be from 1e-30 to 1e30, or 0 for none");
    }
    // In the declaration's order. A pass ignores the tensors of the other.
    // clang-format off
    const void* const tensors[] = {
        args.q_offsets, args.kv_offsets, args.kv_lengths, args.page_table,
        args.q, args.k, args.v, args.sinks, args.mask,
        args.o, is_backward ? nullptr : args.lse,
        args.o, args.lse, args.o_gradient, args.dq, args.dk, args.dv, args.dsinks};
    // clang-format on
    const ww_scalar scalars[] = {{.real = args.scale}, {.real = args.softcap}};
    const ww_arguments general{sizeof general,     tensors,        std::size(tensors),  scalars,
                               std::size(scalars), args.workspace, args.workspace_bytes};
    Problem problem = problem_of(required(handle, "handle"), args, is_backward);
    fit_to_call(problem, general);
    call(*handle, problem, general, stream);
  });
}

}  // namespace

ww_status ww_attention(ww_handle* handle, const ww_attention_args* args, ww_stream stream) {
  return attend(handle, args, false, stream);
}

ww_status ww_attention_gradient(ww_handle* handle, const ww_attention_args* args,
                                ww_stream stream) {
  return attend(handle, args, true, stream);
}
