// Clears the counters of partial_sums.cuh, a thread for each.

#include "common/dependent.cuh"

struct Arguments {
  uint32_t* arrivals;
  uint32_t count;
};

__global__ void KERNEL(KERNEL_PARAMETERS) {
  const Arguments arguments = KERNEL_ARGUMENTS;
  const uint32_t index = blockIdx.x * blockDim.x + threadIdx.x;
  kit::wait_for_previous_kernel().start_if_brief(1);
  if (index < arguments.count) arguments.arrivals[index] = 0;
}
