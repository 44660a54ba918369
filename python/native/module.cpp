#include "python/native/module.hpp"

#include "lib/status.hpp"

namespace warpwright::python {
namespace {

PyObject* exception_for(ww_status status) {
  switch (status) {
    case WW_ERROR_INVALID_ARGUMENT:
      return PyExc_ValueError;
    case WW_ERROR_UNSUPPORTED:
      return PyExc_NotImplementedError;
    case WW_ERROR_OUT_OF_MEMORY:
      return PyExc_MemoryError;
    case WW_ERROR_BAD_FILE:
      return PyExc_OSError;
    default:
      return PyExc_RuntimeError;
  }
}

void translate(const std::exception_ptr& thrown, void*) {
  try {
    std::rethrow_exception(thrown);
  } catch (const runtime::StatusError& error) {
    PyErr_SetString(exception_for(error.status()), error.what());
  }
}

}  // namespace

NB_MODULE(_native, module) {
  // Other libraries may hold our arrays past the interpreter's end.
  nanobind::set_leak_warnings(false);
  nanobind::register_exception_translator(translate);
  module.def("version", ww_version);
  bind_views(module);
  bind_devices(module);
  bind_calls(module);
  bind_matmul(module);
  bind_operations(module);
  bind_convolution(module);
  bind_xla(module);
  bind_fusion(module);
  bind_kernels(module);
  bind_pytorch(module);
}

}  // namespace warpwright::python
