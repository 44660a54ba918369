// Convolution. _convolution.py has already matched the arrays' shapes and strides.
#include <nanobind/stl/array.h>

#include "python/native/call.hpp"
#include "python/native/module.hpp"

namespace warpwright::python {
namespace {

using namespace nb::literals;
template <std::size_t count>
using Numbers = std::array<std::int64_t, count>;

void* data_of(const View* view) { return view != nullptr ? view->data() : nullptr; }

// The plan that ww_conv() would choose for these arguments.
ww_status plan_for(ww_handle* library, ww_conv_desc desc, const ww_conv_args& args,
                   const ww_plan_options* options, ww_plan** plan) {
  desc.align_input = alignment_of(args.input);
  desc.align_filter = alignment_of(args.filter);
  desc.align_output_gradient = alignment_of(args.output_gradient);
  desc.align_addend = alignment_of(args.addend);
  desc.align_result = alignment_of(args.result);
  desc.align_bias = alignment_of(args.bias);
  return ww_conv_plan(library, &desc, options, plan);
}

class Convolution {
 public:
  Convolution(Numbers<5> input, std::int64_t k, Numbers<3> window, Numbers<3> pad,
              Numbers<3> stride, Numbers<3> dilation, std::int64_t groups, Numbers<3> extra_pad)
      : desc_{sizeof desc_, input[0],  input[1],    k,           input[2],    input[3], input[4],
              window[0],    window[1], window[2],   pad[0],      pad[1],      pad[2],   stride[0],
              stride[1],    stride[2], dilation[0], dilation[1], dilation[2], groups} {
    desc_.type = WW_TYPE_F32;
    desc_.extra_pad_d = extra_pad[0];
    desc_.extra_pad_h = extra_pad[1];
    desc_.extra_pad_w = extra_pad[2];
    check(ww_conv_output_extents(&desc_, output.data()));
  }

  void run(Call& call, int pass, int layout, const View* input, const View* filter,
           const View* output_gradient, const View* addend, const View* bias, const View& result,
           nb::handle given_alpha, nb::handle given_beta, nb::handle activation,
           nb::handle precision, std::int32_t max_error_growth) const {
    ww_conv_desc desc = desc_;
    desc.pass = pass;
    desc.layout = layout;
    const ww_type type = (input != nullptr ? input : filter)->type;
    desc.type = type;
    desc.type_result = result.type;
    desc.type_compute = precision_named(precision, type);
    desc.has_bias = bias != nullptr;
    desc.activation = activation_named(activation);
    desc.max_error_growth = max_error_growth;

    ww_conv_args args =
        ww_conv_args_of(data_of(input), data_of(filter), data_of(output_gradient), result.data());
    args.bias = data_of(bias);
    args.addend = data_of(addend);
    set_factor(call, "alpha", given_alpha, args.alpha, args.alpha_pointer);
    if (addend != nullptr) set_factor(call, "beta", given_beta, args.beta, args.beta_pointer);
    call.require_apart(result, addend);
    // It can be gigabytes, which the runtime's own pool would map anew after every wait.
    const auto plan = [&](ww_handle* library, const ww_plan_options* options, ww_plan** made) {
      return plan_for(library, desc, args, options, made);
    };
    args.workspace = call.workspace(plan, args.workspace_bytes);
    call.run([&](ww_handle* library, CUstream stream) {
      return ww_conv(library, &desc, &args, stream);
    });
  }

  Numbers<4> output;

 private:
  ww_conv_desc desc_;
};

}  // namespace

void bind_convolution(nb::module_& module) {
  using Three = Numbers<3>;
  nb::class_<Convolution>(module, "Convolution")
      .def(nb::init<Numbers<5>, std::int64_t, Three, Three, Three, Three, std::int64_t, Three>(),
           "input"_a, "k"_a, "window"_a, "pad"_a, "stride"_a, "dilation"_a, "groups"_a,
           "extra_pad"_a = Three{})
      .def_ro("output", &Convolution::output)
      .def("run", &Convolution::run, "call"_a, "which"_a, "layout"_a, "input"_a.none(),
           "filter"_a.none(), "output_gradient"_a.none(), "addend"_a.none(), "bias"_a.none(),
           "result"_a, "alpha"_a.none(), "beta"_a.none(), "activation"_a.none(),
           "precision"_a.none(), "max_error_growth"_a);
}

}  // namespace warpwright::python
