// The persistent product of OPERANDS, with its tiles in ORDER.
#if IS_SCALED
#include "products/persistent/scaled.cuh"
#else
#include "products/persistent/plain.cuh"
#endif

using namespace persistent;

__global__ __launch_bounds__(threads, blocks_per_sm) void KERNEL(KERNEL_PARAMETERS) {
  const Product<OPERANDS, ORDER> product = KERNEL_ARGUMENTS;
  product.run();
}
