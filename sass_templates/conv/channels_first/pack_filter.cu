// Copies a filter to where TMA can read it: for each phase and column, its terms in the order of
// the sum, and zeros up to the pitch. A thread has one term of several columns, whose taps are
// neighbours in the filter of an input gradient.
#include "common/dependent.cuh"
#include "conv/channels_first/window.cuh"
#include "conv/shared/predicated.cuh"

using namespace channels_first;

struct Arguments {
  Layer layer;
  Dense filter;
  Element* packed;
  uint32_t pitch;
  Divisor term_blocks, column_blocks, groups;
};

__global__ __launch_bounds__(THREADS) void KERNEL(KERNEL_PARAMETERS) {
  const Arguments arguments = KERNEL_ARGUMENTS;
  const auto& [layer, filter, packed, pitch, term_blocks, column_blocks, groups] = arguments;
  uint32_t phase = blockIdx.x;
  const uint32_t term = term_blocks.take_from(phase) * THREADS + threadIdx.x;
  const uint32_t first = column_blocks.take_from(phase) * COLUMNS;
  const uint32_t group = groups.take_from(phase);
  const Window window(layer, group, phase);
  const uint32_t offset = filter.offset_of(window, Taps(window, term, 1)[0]);
  Element* const to = packed + ((phase * groups.value + group) * filter.columns + first) * pitch;
  kit::wait_for_previous_kernel().start_if_brief(1);

  kit::Packet<Element, 1> values[COLUMNS];
#pragma unroll
  for (int i = 0; i < COLUMNS; ++i) {
    const bool exists = first + i < filter.columns && term < window.taps();
    values[i] =
        kit::load<1>(filter.data + (filter.offset_of_column(group, first + i) + offset), exists);
  }
#pragma unroll
  for (int i = 0; i < COLUMNS; ++i) {
    conv::store_if(to + (i * pitch + term), values[i], first + i < filter.columns && term < pitch);
  }
}
