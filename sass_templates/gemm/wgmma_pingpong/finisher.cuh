// The epilogue of a warp's rows of a tile: 16 from each of `Halves` halves. C, D and the bias have
// one type.
//
// A scheduler may have no other warp to run, so nothing here waits for global memory: the bias is
// loaded before the main loop, each piece of D that leaves makes room for a later one of C, and TMA
// moves both. The main loop asks for nothing, since a lone warpgroup's pauses idle the tensor
// cores. The arithmetic stays in wgmma's layout, where a piece gives a lane 32 independent values.
// All pieces share one copy of the code.
#pragma once

#include "gemm/pipelined/pipeline.cuh"
#include "gemm/wgmma_pingpong/custom.cuh"

struct Output {
  const kit::TensorMap *c_map, *d_map;
  uint32_t c_is_batched;
  kit::OutputLayout layout;
  kit::Epilogue epilogue;
};

// The tile that a warp finishes, and its next one.
struct Tiles {
  pipelined::Corner current, next;
  bool has_next;
};

template <class Element, int Width, int Halves, class Slots>
class Finisher {
 public:
  using Sums = kit::Fragment<Width>;
  static constexpr int strips = Width / piece_columns, pieces = Halves * strips;

  // Make it after the wait for the previous kernel.
  __device__ Finisher(const Output& output, Slots slots)
      : output_(output), epilogue_(output.epilogue), slots_(slots) {
    epilogue_.read_scalars(true);
#ifdef IS_CUSTOM
    custom_.read_offset();
#endif
  }

  __device__ bool has_c() const { return epilogue_.beta != 0; }

  // If there is a C, call it once, for the warp's first tile. A corner is that of its first row.
  __device__ void request_first_c(pipelined::Corner corner) const {
#pragma unroll 1
    for (int piece = 0; piece < pieces; ++piece) {
      piece < Slots::count ? slots_.request(piece, output_.c_map, place_in_c(corner, piece))
                           : Slots::prefetch(output_.c_map, place_in_c(corner, piece));
    }
  }

  // Before each tile's main loop.
  __device__ void load_bias(pipelined::Corner corner) {
    const auto* const bias = static_cast<const uint32_t*>(epilogue_.bias);
#pragma unroll
    for (int strip = 0; strip < strips; ++strip) {
      const uint32_t column = corner.second + strip * piece_columns + 2 * kit::lane_index();
      const bool has_bias = epilogue_.bias_axis != 0 && column < uint32_t(output_.layout.n);
      biases_[strip] = has_bias ? bias[column / 2] : 0;
    }
  }

  __device__ __forceinline__ void finish(const Sums (&sums)[Halves], const Tiles& tiles) {
#pragma unroll 1
    for (int piece = 0; piece < pieces; ++piece) {
      const int3 at = place_of(tiles.current, piece);
      Values values;
      // With an alpha of 0, even a NaN in A or B must not reach D.
      scale<0, pieces + 1>(values, sums, epilogue_.alpha == 0 ? pieces : piece);
      if (epilogue_.bias_axis != 0) add_bias(values, piece);
      if (has_c() && !epilogue_.c_after_activation) add_c(values, tiles, piece);
      activate(values);
      if (has_c() && epilogue_.c_after_activation) add_c(values, tiles, piece);
#ifdef EPILOGUE_CODE
      custom_.evaluate(values, output_.layout, at);
#endif
      [[maybe_unused]] auto& slot = slots_.claim();
#ifdef ROUNDS_STOCHASTICALLY
      custom_.round(values, output_.layout, at, &slot);
#endif
      slots_.store(kit::as_operand<Element>(values), output_.d_map, at);
    }
    if (has_c()) refill(tiles, pieces - 1);
  }

  __device__ void end() const { slots_.drain(); }

 private:
  using Values = kit::Fragment<piece_columns>;

  // As TMA's coordinates.
  __device__ static int3 place_of(pipelined::Corner corner, uint32_t piece) {
    const int strip = piece / Halves, half = piece % Halves;
    return {corner.second + strip * piece_columns, corner.first + 64 * half, corner.matrix};
  }

  __device__ int3 place_in_c(pipelined::Corner corner, int piece) const {
    if (!output_.c_is_batched) corner.matrix = 0;
    return place_of(corner, piece);
  }

  // Gives the slot of the piece that was stored last to the first piece that has none.
  __device__ void refill(const Tiles& tiles, int stored) const {
    const int piece = stored + Slots::count;
    const bool is_in_next = pieces == Slots::count || piece >= pieces;
    if (is_in_next && !tiles.has_next) return;
    const int3 at =
        is_in_next ? place_in_c(tiles.next, piece - pieces) : place_in_c(tiles.current, piece);
    slots_.request(Slots::count - 1, output_.c_map, at);
    if (pieces > Slots::count && stored >= Slots::count && tiles.has_next)
      Slots::prefetch(output_.c_map, place_in_c(tiles.next, stored));
  }

  __device__ static float widen(uint32_t pair, int index) {
    return kit::widen(kit::bit_cast<kit::Packet<Element, 2>>(pair)[index]);
  }

  // Registers cannot be indexed, so each piece has its own code. One past the last is all zeros.
  template <int Begin, int End>
  __device__ __forceinline__ void scale(Values& values, const Sums (&sums)[Halves],
                                        int piece) const {
    if constexpr (constexpr int middle = (Begin + End) / 2; middle > Begin) {
      piece < middle ? scale<Begin, middle>(values, sums, piece)
                     : scale<middle, End>(values, sums, piece);
    } else {
#pragma unroll
      for (int i = 0; i < values.size; ++i) {
        float sum = 0;
        if constexpr (Begin < pieces) sum = sums[Begin % Halves][Begin / Halves * values.size + i];
        // The number in the comment keeps the compiler from merging the pieces behind moves.
        asm volatile("mul.rn.f32 %0, %1, %2;  // %3"
                     : "=f"(values[i])
                     : "f"(sum), "f"(epilogue_.alpha), "n"(Begin));
      }
    }
  }

  __device__ __forceinline__ void add_bias(Values& values, int piece) const {
    uint32_t of_strip = biases_[0];
    for (int strip = 1; strip < strips; ++strip)
      of_strip = piece >= strip * Halves ? biases_[strip] : of_strip;
#pragma unroll
    for (int first = 0; first < values.size; first += 4) {
      const uint32_t pair = __shfl_sync(~0U, of_strip, first + kit::lane_index() % 4);
      for (int i = 0; i < 4; ++i) values[first + i] += widen(pair, i % 2);
    }
  }

  __device__ __forceinline__ void add_c(Values& values, const Tiles& tiles, int piece) const {
    if (piece > 0) refill(tiles, piece - 1);  // Its store has had time to read the slot.
    const auto c = slots_.read();
#pragma unroll
    for (int i = 0; i < values.size; ++i)
      values[i] = fmaf(epilogue_.beta, widen(c.words[i / 2], i % 2), values[i]);
  }

  // One MUFU, where kit::gelu() has two. Its error of up to 2^-12 |x| suits only a 16-bit D.
  // The floor keeps -Inf from meeting a factor of 0.
  __device__ static float gelu(float x) {
    constexpr double linear = 0.7978845608028654, cubic = linear * 0.044715;
    float tanh;
    asm("tanh.approx.f32 %0, %1;" : "=f"(tanh) : "f"(x * fmaf(x * x, cubic, linear)));
    return kit::detail::at_least(x, -1000) * fmaf(tanh, 0.5F, 0.5F);
  }

  __device__ __forceinline__ void activate(Values& values) const {
    const auto apply = [&](auto function) {
      values.for_each([&](float& x, int, int) { x = function(x); });
    };
    if (epilogue_.activation == 0) return;
    if (epilogue_.activation == ACTIVATION_GELU) return apply([](float x) { return gelu(x); });
    kit::with_activation(epilogue_.activation, apply);
  }

  const Output& output_;
  kit::Epilogue epilogue_;
#ifdef IS_CUSTOM
  PieceCustom custom_{epilogue_.custom};
#endif
  Slots slots_;
  uint32_t biases_[strips];  // A lane has two columns of each strip of 64.
};
