// The epilogue of a warp's 32 rows of a tile: 16 from each half. C, D and the bias have one type.
//
// It is a short loop over chunks of 8 rows by 64 columns. A chunk's sums turn through shared
// memory, so that a lane has 8 neighbours in each of two rows, and a warp's accesses cover whole
// lines.
#pragma once

#include "common/dependent.cuh"
#include "common/epilogue.cuh"
#include "gemm/pipelined/pipeline.cuh"
#include "gemm/pipelined/store.cuh"

// The gap in the middle of a row, and the padding after it, keep both sides free of bank conflicts.
struct alignas(16) Chunk {
  __device__ float* at(int row, int column) { return &values[row][column + column / 32 * 4]; }

  float values[8][72];
};

template <class Element, int Width>
struct Finisher {
  using Sums = kit::Fragment<Width>;
  using Packet = kit::Packet<uint32_t, 4>;  // Eight elements. As such they would be repacked.
  static constexpr int chunks = Width / 16;

  // Asks L2 for a lane's row of C at one step of the main loop. On an H100, asking for a whole tile
  // at once delays the operands.
  struct Warming {
    __device__ void operator()(int step) const {
      if (step != due) return;
#pragma unroll 1
      for (int column = 0; column < columns; column += 32) kit::prefetch(row + column);
    }

    const Element* row;
    int columns, due;
  };

  // Call it once, after the wait for the previous kernel.
  __device__ void read_scalars() {
    epilogue.read_scalars(true);
#ifdef ROUNDS_STOCHASTICALLY
    kit::Custom& custom = epilogue.custom;
    if (custom.random_offset_pointer != nullptr)
      custom.random_offset += *custom.random_offset_pointer;
    custom.random_offset_pointer = nullptr;
#endif
  }

  // `corner` is that of the warp's first row.
  __device__ Warming warming(pipelined::Corner corner, int steps) const {
    const int lane = kit::lane_index(), down = lane / 16 * 64 + lane % 16;
    const kit::MatrixPlace place = place_of(corner);
    const bool is_wanted = epilogue.beta != 0 && down < place.rows;
    return {static_cast<const Element*>(epilogue.c) + place.in_c(down, 0), place.columns,
            is_wanted ? lane * steps / 32 : -1};
  }

  __device__ __forceinline__ void finish(const Sums (&sums)[2], pipelined::Corner corner,
                                         Chunk& chunk) const {
    const int lane = kit::fresh_thread_index() % 32;
    corner.first += lane / 8;
    corner.second += lane % 8 * 8;
    const kit::MatrixPlace place = place_of(corner);
    const Element* const c = static_cast<const Element*>(epilogue.c) + kit::fresh(place.in_c(0, 0));
    Element* const d = static_cast<Element*>(epilogue.d) + kit::fresh(place.in_d(0, 0));
    const auto fetch_c = [&](int number) {
      kit::Packet<Packet, 2> packets;
      for (int pass = 0; pass < 2; ++pass) {
        const Spot spot(number, pass);
        packets[pass] =
            fetch(c + spot.offset(layout.ldc), epilogue.beta != 0 && spot.is_in(place), 0);
      }
      return packets;
    };

    constexpr bool fetches_ahead = Width <= 128;  // A wider tile has no registers for that.
    kit::Packet<Packet, 2> next_c;
    if constexpr (fetches_ahead) next_c = fetch_c(0);
#pragma unroll 1
    for (int number = 0; number < chunks; ++number) {
      const Packet bias = fetch_bias(place, Spot(number, 0).right);
      const auto this_c = fetches_ahead ? next_c : fetch_c(number);
      if constexpr (fetches_ahead) next_c = fetch_c(number + 1);
      __syncwarp();
      // With an alpha of 0, even a NaN in A or B must not reach D.
      park<0, chunks + 1>(sums, epilogue.alpha == 0 ? chunks : number, chunk, lane);
      __syncwarp();
      kit::Patch<float, 2, 8> patch;
      for (int pass = 0; pass < 2; ++pass) {
        patch.values[pass] = kit::load<8>(chunk.at(4 * pass + lane / 8, lane % 8 * 8));
      }
      apply_built_in(patch, bias, this_c);
#pragma unroll
      for (int pass = 0; pass < 2; ++pass) {
        const Spot spot(number, pass);
        apply_custom(patch.values[pass], place, spot);
        pipelined::store_if(spot.is_in(place), d + spot.offset(layout.ldd),
                            kit::narrow<Element>(patch.values[pass]));
      }
    }
  }

  kit::OutputLayout layout;
  kit::Epilogue epilogue;

 private:
  // Where a lane's packet lies, from its first in the tile. Chunks go down the rows first.
  struct Spot {
    __device__ Spot(uint32_t number, int pass)
        : down(number / 2 % 2 * 64 + number % 2 * 8 + 4 * pass), right(number / 4 * 64) {}

    __device__ bool is_in(const kit::MatrixPlace& place) const {
      return down < place.rows && right < place.columns;
    }
    __device__ int64_t offset(int64_t leading) const { return down * leading + right; }

    int down, right;
  };

  __device__ kit::MatrixPlace place_of(pipelined::Corner corner) const {
    return {layout, corner.matrix, corner.first, corner.second, 128, Width};
  }

  __device__ Packet fetch_bias(const kit::MatrixPlace& place, int right) const {
    const bool has_bias = epilogue.bias_axis != 0 && right < place.columns;
    const Element* const bias = static_cast<const Element*>(epilogue.bias) + place.column(right);
    return fetch(bias, has_bias, 0x80008000);  // -0 changes no sum.
  }

  __device__ static Packet fetch(const Element* from, bool is_wanted, uint32_t otherwise) {
    return is_wanted ? kit::load(reinterpret_cast<const uint32_t*>(from))
                     : kit::filled<4>(otherwise);
  }

  __device__ static float element(const Packet& packet, int index) {
    return kit::widen(kit::bit_cast<kit::Packet<Element, 2>>(packet[index / 2])[index % 2]);
  }

  // Registers cannot be indexed, so each chunk has its own stores. One past the last is all zeros.
  template <int Begin, int End>
  __device__ __forceinline__ static void park(const Sums (&sums)[2], int number, Chunk& chunk,
                                              int lane) {
    if constexpr (constexpr int middle = (Begin + End) / 2; middle > Begin) {
      number < middle ? park<Begin, middle>(sums, number, chunk, lane)
                      : park<middle, End>(sums, number, chunk, lane);
    } else {
      const uint32_t first = kit::shared_address(chunk.at(lane / 4, lane % 4 * 2));
#pragma unroll
      for (int i = 0; i < 8; ++i) {
        const int index = Begin / 4 * 32 + 4 * i + Begin % 2 * 2;
        const float low = Begin < chunks ? sums[Begin / 2 % 2][index] : 0;
        const float high = Begin < chunks ? sums[Begin / 2 % 2][index + 1] : 0;
        // The number in the comment keeps the compiler from merging the chunks' stores behind
        // moves.
        asm volatile("st.shared.v2.f32 [%0], {%1, %2};  // %3" ::"r"(first + 32 * i + i / 4 * 16),
                     "f"(low), "f"(high), "n"(Begin)
                     : "memory");
      }
    }
  }

  __device__ void apply_built_in(kit::Patch<float, 2, 8>& patch, const Packet& bias,
                                 const kit::Packet<Packet, 2>& c) const {
    const auto add_c = [&](float& x, int pass, int i) {
      x = fmaf(epilogue.beta, element(c[pass], i), x);
    };
    patch.for_each([&](float& x, int, int i) { x = fmaf(x, epilogue.alpha, element(bias, i)); });
    if (epilogue.beta != 0 && !epilogue.c_after_activation) patch.for_each(add_c);
    kit::with_activation(epilogue.activation, [&](auto function) {
      patch.for_each([&](float& x, int, int) { x = function(x); });
    });
    if (epilogue.beta != 0 && epilogue.c_after_activation) patch.for_each(add_c);
  }

  __device__ void apply_custom(kit::Packet<float, 8>& values, const kit::MatrixPlace& place,
                               Spot spot) const {
#ifdef IS_CUSTOM
#ifdef EPILOGUE_CODE
    if (!spot.is_in(place)) return;  // Its operands do not exist there.
#endif
    auto quads = kit::bit_cast<kit::Packet<kit::Packet<float, 4>, 2>>(values);
    for (int i = 0; i < 2; ++i)
      epilogue.custom.apply(quads[i], place, spot.down, spot.right + 4 * i);
    values = kit::bit_cast<kit::Packet<float, 8>>(quads);
#endif
  }
};
