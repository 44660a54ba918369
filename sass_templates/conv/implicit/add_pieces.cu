// Finishes the tiles whose sums were shared among blocks, adding their pieces in a fixed order.
// A block takes a square of one tile, and turns it in shared memory for a result that lies so.
#include "common/bands.cuh"
#include "common/tile_order.cuh"
#include "conv/implicit/result.cuh"

namespace {

using namespace implicit;

using Index = INDEX;
constexpr int side = SIDE, threads = side * side / 4;
using Square = kit::Band<float, side, side, 1, threads>;
using SquareWriter = Writer<Index, side, side, threads, kit::f32, kit::f16, kit::bf16>;

struct Arguments {
  Tiles<Index> tiles;
  Result<Index> result;
  kit::Partition partition;
  const float* pieces;
  uint32_t tile_rows, tile_columns;
};

}  // namespace

__global__ __launch_bounds__(threads) void KERNEL(KERNEL_PARAMETERS) {
  const Arguments arguments = KERNEL_ARGUMENTS;
  const auto& [tiles, result, partition, pieces, tile_rows, tile_columns] = arguments;
  Tile<Index> tile = tiles.at(partition.whole + blockIdx.z, tile_rows, tile_columns);
  const int down = blockIdx.y * side, right = blockIdx.x * side;
  tile = {tile.first_row + down, tile.first_column + right, tile.rows - down, tile.columns - right,
          tile.matrix};
  if (tile.rows <= 0 || tile.columns <= 0) return;

  __shared__ SquareWriter::Table table;
  __shared__ __align__(16) float sums[side * Square::pitch];
  const SquareWriter writer(result, tiles, tile, table);
  const Square square{static_cast<uint32_t>(__cvta_generic_to_shared(sums)), 0};

  const uint32_t slot = partition.first_slot(blockIdx.z), elements = tile_rows * tile_columns;
  const kit::PartialSums<float, side, side, threads> partial{
      pieces + uint64_t{slot} * elements + down * tile_columns + right,
      partition.last_slot(blockIdx.z) - slot + 1, tile_columns, elements};
  const int row = threadIdx.x / (side / 4), column = threadIdx.x % (side / 4) * 4;
  kit::Packet<float, 4> quad{};
  if (row < tile.rows) quad = partial.read<4>(row, column);
  kit::store(square.at(0, row, column), quad);
  __syncthreads();
  writer.write(square);
}
