// What a call owes to PyTorch's autograd, which does not see it. Other arrays need none of this.
#pragma once

#include "python/native/view.hpp"

namespace warpwright::python {

bool is_torch_tensor(nb::handle array);

// Throws ValueError if autograd would expect the call to pass a derivative on.
void refuse_derivatives(std::string_view name, nb::handle tensor);

// Makes a backward pass that saved the tensor raise, as it does after PyTorch's own writes.
void mark_written(nb::handle tensor);

}  // namespace warpwright::python
