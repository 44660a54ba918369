// The persistent product of OPERANDS, with its tiles in ORDER.
#if IS_SCALED
#include "products/persistent/scaled.cuh"
#else
#include "products/persistent/plain.cuh"
#endif
#if IS_UPRIGHT
#include "products/persistent/upright.cuh"
#endif

using namespace persistent;

__global__ __launch_bounds__(threads, blocks_per_sm) void KERNEL(KERNEL_PARAMETERS) {
  const Product<OPERANDS, ORDER, CONSUMER> product = KERNEL_ARGUMENTS;
  product.run();
}
