// Which form of kernel a call can use, and which it would like.
#pragma once

#include "lib/fusion/geometry.hpp"

namespace warpwright::fusion {

// The views whose packets are aligned vectors in that form.
Mask vector_views(const Work& work, const LoopForm& form);

bool can_run(const Work& work, const LoopForm& form);

// Gives the layout that form's schedule. Throws StatusError if no kernel's arguments can hold it.
LoopForm best_form(Work& work);

}  // namespace warpwright::fusion
