// Adds up the pieces of the tiles that blocks have shared, and finishes them. One kernel serves
// every tile size: a block takes ROWS by COLUMNS outputs, four to a thread.

#include "common/epilogue.cuh"
#include "common/tile_order.cuh"

constexpr int threads = ROWS * COLUMNS / 4;

struct Arguments {
  const VALUE* partials;
  uint32_t tile_rows, tile_columns;
  kit::TileOrder order;
  kit::Partition partition;
  kit::OutputLayout layout;
  kit::Epilogue epilogue;
};

__global__ void __launch_bounds__(threads) KERNEL(KERNEL_PARAMETERS) {
  Arguments arguments = KERNEL_ARGUMENTS;
  auto& [partials, tile_rows, tile_columns, order, partition, layout, epilogue] = arguments;
  const uint32_t index = blockIdx.z, down = blockIdx.y * ROWS, right = blockIdx.x * COLUMNS;
  const auto tile = order[partition.whole + index];
  const kit::MatrixPlace place(layout, tile.matrix, int64_t{tile.row} * tile_rows + down,
                               int64_t{tile.column} * tile_columns + right, ROWS,
                               min(COLUMNS, tile_columns - right));
  const uint32_t slot = partition.first_slot(index), elements = tile_rows * tile_columns;
  const kit::PartialSums<VALUE, ROWS, COLUMNS, threads> sums{
      partials + int64_t{slot} * elements + down * tile_columns + right,
      partition.last_slot(index) - slot + 1, tile_columns, elements};
  epilogue.read_scalars(true);
  kit::finish_band<1>(sums, epilogue, place);
}
