// Any pass of a convolution, as a product of matrices that are gathered from its tensors:
//
//     result[row, column] = sum over terms of A[row, term] * B[column, term]
//
// A is the tensor under the sliding window, and may reach into its padding. passes.py says what the
// rows, columns and terms stand for. With BY_PACKETS the operands are channels-last, and indices
// have 32 bits. Otherwise they are gathered element by element, and one kernel serves all passes.
#include "common/bands.cuh"
#include "common/tile_order.cuh"
#include "conv/implicit/redo.cuh"
#include "conv/implicit/result.cuh"
#include "products/fma/main_loop.cuh"
#include "products/mma/main_loop.cuh"

namespace {

using namespace implicit;

using Tiling = TILING;
using Element = ELEMENT;
using Index = std::conditional_t<BY_PACKETS, uint32_t, uint64_t>;
using TileWriter = Writer<Index, Tiling::rows, Tiling::columns, Tiling::threads, RESULT_TYPES>;

using ViewA = View<BoundedPlace<Index>>;
using ViewB = View<Place<Index, Unbounded>>;
using PanelA = Panel<ViewA, Index, false>;
// Only a phase leaves out some of B's taps.
using PanelB = Panel<ViewB, Index, !HAS_PHASES>;

#if ON_TENSOR_CORES
namespace loop = mma;
using StageA = mma::Stage<Element, Tiling::rows, Tiling::depth, A_IS_K_MAJOR>;
using StageB = mma::Stage<Element, Tiling::columns, Tiling::depth, B_IS_K_MAJOR>;
#else
namespace loop = simt;
using StageA = simt::Stage<Tiling::rows, Tiling::depth>;
using StageB = simt::Stage<Tiling::columns, Tiling::depth>;
#endif

// After the main loop the bands take the ring's start, and the writer's table its end.
struct Sums : loop::Sums<Tiling> {
  static constexpr int spare_bytes = SHARED_BYTES - sizeof(TileWriter::Table);
};
static_assert(Sums::layers == 1 && 4 * Sums::group_rows * (Sums::columns + 8) <= Sums::spare_bytes);

struct Arguments {
  Operand<ViewA> a;
  Operand<ViewB> b;
  uint32_t type, has_zeros;
  Axis<Index> depth;
  Phases<Index> w, h, d;
  Tiles<Index> tiles;
  Result<Index> result;
  kit::Partition partition;
  float* pieces;
};

// What a block multiplies for its piece of one tile's sum.
struct Factors {
  PanelA a;
  PanelB b;
  int steps;
};

__device__ Factors factors_of(const Arguments& arguments, const Tile<Index>& tile,
                              const kit::Partition::Piece& piece) {
  Terms<Index> terms{arguments.depth, tile.matrix, tile.matrix};
  uint32_t steps = piece.steps;
  if (HAS_PHASES) {
    terms = terms_of_phase(arguments.depth, tile.matrix, arguments.w, arguments.h, arguments.d);
    // The pieces were cut for the longest phase.
    const uint32_t all_steps = (terms.depth.count + Tiling::depth - 1) / Tiling::depth;
    steps = min(steps, all_steps - min(all_steps, piece.first_step));
  }
  const Index first_term = Index{piece.first_step} * Tiling::depth;
  const auto origin_a = arguments.a.view.origin_of(terms.matrix_a);
  const auto origin_b = arguments.b.view.origin_of(terms.matrix_b);
  return {{arguments.a, arguments.tiles.rows, terms.depth, origin_a, tile.first_row, tile.rows,
           first_term},
          {arguments.b, arguments.tiles.columns, terms.depth, origin_b, tile.first_column,
           tile.columns, first_term},
          static_cast<int>(steps)};
}

__device__ void add_products(Sums& sums, const Factors& factors, uint32_t type) {
#if BY_PACKETS
  const PacketLoader<StageA, Tiling::threads, A_IS_K_MAJOR, PanelA> a(factors.a);
  const PacketLoader<StageB, Tiling::threads, B_IS_K_MAJOR, PanelB> b(factors.b);
#else
  using LoaderA = ElementLoader<StageA, Tiling::threads, PanelA, OPERAND_TYPES>;
  using LoaderB = ElementLoader<StageB, Tiling::threads, PanelB, OPERAND_TYPES>;
  __shared__ LoaderA::Table table_a;
  __shared__ LoaderB::Table table_b;
  const LoaderA a(factors.a, type, table_a);
  const LoaderB b(factors.b, type, table_b);
#endif
  loop::multiply<Tiling>(sums, kit::dynamic_shared_address(), a, b, factors.steps);
}

}  // namespace

__global__ __launch_bounds__(Tiling::threads, BLOCKS_PER_SM) void KERNEL(KERNEL_PARAMETERS) {
  const Arguments arguments = KERNEL_ARGUMENTS;
  arguments.partition.for_each_piece([&](const kit::Partition::Piece& piece) {
    // Each step below decodes the tile afresh, so that the main loop need keep only its number.
    const auto decode_tile = [&] {
      return arguments.tiles.at(kit::fresh<Index>(piece.tile), Tiling::rows, Tiling::columns);
    };
    Sums sums{};
    add_products(sums, factors_of(arguments, decode_tile(), piece), arguments.type);

    const Tile<Index> tile = decode_tile();
    const uint32_t shared = kit::dynamic_shared_address();
    auto& table = *kit::in_shared<TileWriter::Table>(shared + Sums::spare_bytes);
    const TileWriter writer(arguments.result, arguments.tiles, tile, table);
    kit::for_each_band(sums, shared, [&](const auto& band) {
      if (BY_PACKETS && A_IS_K_MAJOR && arguments.has_zeros != 0) {
        const Factors factors = factors_of(arguments, decode_tile(), piece);
        redo_spoiled_sums<Element>(band, factors.a, factors.b, factors.steps * Tiling::depth);
      }
      if (piece.slot < 0) return writer.write(band);
      const int64_t slot = int64_t{piece.slot} * Tiling::rows * Tiling::columns;
      kit::save_band(band, arguments.pieces + slot, tile.rows);
    });
  });
}
