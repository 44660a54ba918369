#include "python/native/autograd.hpp"

namespace warpwright::python {
namespace {

// These are never released, since they may outlive the interpreter.
struct Torch {
  nb::handle tensor_type, is_grad_enabled, increment_version, forward_ad;
};

nb::handle interned(const char* text) { return PyUnicode_InternFromString(text); }

// Empty until the program has imported PyTorch. The GIL guards it.
const Torch& torch() {
  static const nb::handle name = interned("torch.autograd");
  static Torch found;
  if (!found.tensor_type && PyDict_GetItem(PyImport_GetModuleDict(), name.ptr()) != nullptr) {
    const nb::object module = nb::module_::import_("torch");
    const auto keep = [](nb::object value) { return value.release(); };
    found = {keep(module.attr("Tensor")), keep(module.attr("is_grad_enabled")),
             keep(module.attr("autograd").attr("graph").attr("increment_version")),
             keep(module.attr("autograd").attr("forward_ad"))};
  }
  return found;
}

}  // namespace

bool is_torch_tensor(nb::handle array) {
  const nb::handle type = torch().tensor_type;
  return type && PyObject_TypeCheck(array.ptr(), reinterpret_cast<PyTypeObject*>(type.ptr()));
}

void refuse_derivatives(std::string_view name, nb::handle tensor) {
  static const nb::handle requires_grad = interned("requires_grad");
  static const nb::handle level = interned("_current_level");
  const nb::handle yes = Py_True;
  if (nb::getattr(tensor, requires_grad).is(yes) && torch().is_grad_enabled().is(yes)) {
    wrong_value(name, " requires a gradient, but autograd does not see this function; use ",
                "warpwright.torch, whose functions have gradients, or else torch.no_grad() or ",
                name, ".detach()");
  }
  const nb::handle forward_ad = torch().forward_ad;
  if (nb::cast<int>(nb::getattr(forward_ad, level)) >= 0 &&
      !forward_ad.attr("unpack_dual")(tensor).attr("tangent").is_none()) {
    wrong_value(name, " has a tangent, but this function has no forward-mode derivative; use ",
                "warpwright.torch, or to drop the tangent, pass ", name, ".detach()");
  }
}

void mark_written(nb::handle tensor) { torch().increment_version(tensor); }

}  // namespace warpwright::python
