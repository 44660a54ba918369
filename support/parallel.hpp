// Independent tasks on several threads.
#pragma once

#include <cstddef>
#include <functional>

namespace warpwright {

// The processors that this process may use.
int processor_count();

// Calls task(0) to task(count - 1). After an exception no further task starts, and that of the
// lowest index is rethrown, so a failure is reported the same way for any number of threads.
void parallel_for(size_t count, int threads, const std::function<void(size_t)>& task);

}  // namespace warpwright
