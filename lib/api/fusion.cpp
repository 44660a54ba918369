// The C API: expressions.
#include "lib/api/boundary.hpp"
#include "lib/api/handle.hpp"
#include "lib/fusion/evaluator.hpp"

namespace warpwright::runtime {

template <>
inline constexpr std::size_t first_size<ww_evaluate_options> = 48;

fusion::Evaluator& Handle::evaluator() {
  return *evaluator_.get([] { return std::make_shared<fusion::Evaluator>(); });
}

}  // namespace warpwright::runtime

using namespace warpwright::runtime;
using warpwright::fusion::Call;

namespace {

template <typename Element>
std::span<const Element> read_array(const Element* first, std::size_t count, const char* name) {
  if (count > 0) required(first, name);
  return {first, count};
}

Call read_call(const ww_operand* operands, std::size_t count, const ww_evaluate_options* options,
               ww_stream stream) {
  const Call call{read_array(operands, count, "operands"),
                  options != nullptr ? read_struct(options, "options") : ww_evaluate_options{},
                  stream};
  const auto check_alignment = [](const void* pointer, const char* name, std::size_t bytes) {
    if (reinterpret_cast<std::uintptr_t>(pointer) % bytes != 0) {
      fail(WW_ERROR_INVALID_ARGUMENT, name, " is not aligned to ", bytes, " bytes");
    }
  };
  check_alignment(call.options.workspace, "workspace", 256);
  check_alignment(call.options.random_offset_pointer, "random_offset_pointer", 8);
  return call;
}

}  // namespace

ww_status ww_evaluate(ww_handle* handle, const char* expression, const ww_operand* operands,
                      size_t operand_count, const ww_evaluate_options* options, ww_stream stream) {
  return guarded([&] {
    const Call call = read_call(operands, operand_count, options, stream);
    Session& session = *required(handle, "handle").session();
    handle->evaluator().evaluate(session, &required(expression, "expression"), call);
  });
}

ww_status ww_infer(ww_handle* handle, const char* expression, const ww_operand* operands,
                   size_t operand_count, const char* name, ww_result_info* result) {
  return guarded([&] {
    auto& evaluator = required(handle, "handle").evaluator();
    required(result, "result") =
        evaluator.infer(&required(expression, "expression"),
                        read_array(operands, operand_count, "operands"), &required(name, "name"));
  });
}

ww_status ww_evaluate_prebuilt(ww_handle* handle, const ww_prebuilt* choices, size_t choice_count,
                               const ww_operand* operands, size_t operand_count,
                               const ww_evaluate_options* options, ww_stream stream) {
  return guarded([&] {
    const Call call = read_call(operands, operand_count, options, stream);
    Session& session = *required(handle, "handle").session();
    handle->evaluator().evaluate(session, read_array(choices, choice_count, "choices"), call);
  });
}
