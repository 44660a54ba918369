// Which form of kernel a call can use, and which it would like.
#pragma once

#include "lib/tensor/geometry.hpp"

namespace warpwright::tensor {

// The views whose packets are aligned vectors in that form.
Mask vector_views(const Work& work, const Form& form);

bool can_run(const Work& work, const Form& form);

// Throws StatusError if no kernel's arguments can hold the layout.
Form best_form(const Work& work);

}  // namespace warpwright::tensor
