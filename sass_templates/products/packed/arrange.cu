// Copies x for a product that cannot read it where it lies: each row aligned, gathered, with its
// terms in the weights' order, and with zeros up to a multiple of 8. A block takes one row.
#include "products/packed/rows.cuh"

struct Arguments {
  layer::Groups groups;
  layer::Gathered<uint16_t> x;
  const unsigned* order;  // Or null.
  uint16_t* arranged;
};

__global__ void KERNEL(KERNEL_PARAMETERS) {
  const Arguments a = KERNEL_ARGUMENTS;
  const int row = blockIdx.x, k = a.x.columns, padded = (k + 7) / 8 * 8;
  const int expert = weight_only::row_tile<1>(a.groups, row).expert;
  const int source = a.x.source_of(row, expert >= 0);
#pragma unroll 1
  for (int first = threadIdx.x * 8; first < padded; first += blockDim.x * 8) {
    kit::Packet<uint16_t> packet{};
#pragma unroll
    for (int i = 0; i < packet.size; ++i) {
      const int term = first + i;
      if (source < 0 || term >= k) continue;
      // A buffer that was packed for another problem may hold anything here.
      const unsigned column = a.order == nullptr ? term : a.order[int64_t{expert} * k + term];
      if (column < k) packet[i] = a.x.data[source * a.x.stride + column];
    }
    kit::store(a.arranged + int64_t{row} * padded + first, packet);
  }
}
