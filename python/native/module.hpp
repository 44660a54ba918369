// The parts of warpwright._native. _native.pyi declares what they bind.
#pragma once

#include <nanobind/nanobind.h>

namespace warpwright::python {

void bind_views(nanobind::module_& module);
void bind_devices(nanobind::module_& module);
void bind_calls(nanobind::module_& module);
void bind_matmul(nanobind::module_& module);
void bind_operations(nanobind::module_& module);
void bind_convolution(nanobind::module_& module);
void bind_xla(nanobind::module_& module);
void bind_fusion(nanobind::module_& module);
void bind_kernels(nanobind::module_& module);
void bind_pytorch(nanobind::module_& module);

}  // namespace warpwright::python
