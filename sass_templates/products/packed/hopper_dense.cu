// The kernel of hopper.cu, for `linear` alone, in the order that cuts up its last wave.
#include "products/persistent/dense_tiles.cuh"
#include "products/persistent/rows.cuh"

#define GroupedRows DenseTiles
#include "products/packed/hopper.cu"
