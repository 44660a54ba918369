// Expressions. _fusion.py has already told the outputs from the inputs.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <warpwright/tensor.h>

#include "python/native/call.hpp"
#include "python/native/module.hpp"

namespace warpwright::python {
namespace {

using namespace nb::literals;

// The names and views stay with the dictionary, whose values are the call's views, or numbers.
std::vector<ww_operand> describe(const nb::dict& operands) {
  std::vector<ww_operand> described;
  for (const auto [key, value] : operands) {
    const char* name = nb::cast<const char*>(key);
    if (nb::isinstance<View>(value)) {
      const View& view = nb::cast<const View&>(value);
      const auto rank = static_cast<std::int32_t>(view.shape.size());
      described.push_back(ww_tensor_operand(
          name, {view.data(), view.type, rank, view.shape.data(), view.strides.data()}));
    } else if (nb::isinstance<nb::int_>(value)) {
      described.push_back(ww_integer_operand(name, nb::cast<std::int64_t>(value)));
    } else {
      described.push_back(ww_real_operand(name, nb::cast<double>(value)));
    }
  }
  return described;
}

std::pair<nb::tuple, const char*> infer(const char* text, const nb::dict& operands,
                                        const char* name) {
  const std::vector<ww_operand> described = describe(operands);
  ww_handle* const library = handle();
  ww_result_info result;
  {
    const nb::gil_scoped_release unlocked;
    check(ww_infer(library, text, described.data(), described.size(), name, &result));
  }
  return {to_tuple({result.shape, result.shape + result.rank}),
          dtype_name(static_cast<ww_type>(result.type))};
}

void evaluate(Call& call, const char* text, const nb::dict& operands, nb::handle seed,
              nb::handle offset) {
  const std::vector<ww_operand> described = describe(operands);
  ww_evaluate_options options{.size = sizeof options};
  set_random(call, seed, offset, options.random_seed, options.random_offset,
             options.random_offset_pointer);
  call.run([&](ww_handle* library, CUstream stream) {
    return ww_evaluate(library, text, described.data(), described.size(), &options, stream);
  });
}

}  // namespace

void bind_fusion(nb::module_& module) {
  module.def("infer", infer);
  module.def("evaluate", evaluate, "call"_a, "text"_a, "operands"_a, "random_seed"_a.none(),
             "random_offset"_a.none());
}

}  // namespace warpwright::python
