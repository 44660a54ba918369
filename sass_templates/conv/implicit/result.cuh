// Writes activation(alpha * sum + beta * addend + bias) to a result in any layout.
//
// kit::Epilogue writes a rectangle, along its rows. Here a tile may be contiguous down its columns,
// and has holes where a phase or a patch overhangs the image, or channels were padded or merged.
#pragma once

#include "common/activation.cuh"
#include "common/async_copy.cuh"
#include "common/packet.cuh"
#include "conv/implicit/tiles.cuh"
#include "conv/implicit/types.cuh"

namespace implicit {

struct Epilogue {
  void* result;
  const void *addend, *bias;
  const float *alpha_pointer, *beta_pointer;
  float alpha, beta;
  uint32_t type_result, activation;
};

template <class Index>
struct Result {
  Epilogue epilogue;
  View<BoundedPlace<Index>> view;
  uint32_t group_channels;
  uint32_t is_packed;        // Whether each 4 columns exist together, as an aligned packet.
  uint32_t runs_along_rows;  // Whether the neighbours in memory are those of a column.
};

// What the rows and columns of a tile stand for. It lies in shared memory.
template <class Index, int Rows, int Columns>
struct alignas(16) ResultTable {
  float biases[Columns];
  BoundedPlace<Index> columns[Columns], rows[Rows];
};

// The result has one of the `Types`. The whole block makes a writer, and passes a barrier before it
// writes.
template <class Index, int Rows, int Columns, int Threads, class... Types>
class Writer {
 public:
  using Table = ResultTable<Index, Rows, Columns>;

  __device__ Writer(const Result<Index>& result, const Tiles<Index>& tiles, const Tile<Index>& tile,
                    Table& table)
      : result_(result), tile_(tile), table_(table), epilogue_(result.epilogue) {
    if (epilogue_.alpha_pointer != nullptr) epilogue_.alpha = *epilogue_.alpha_pointer;
    if (epilogue_.beta_pointer != nullptr) epilogue_.beta = *epilogue_.beta_pointer;
    const auto origin = result.view.origin_of(tile.matrix);
#pragma unroll 1
    for (int row = kit::fresh_thread_index(); row < Rows; row += Threads) {
      table.rows[row] = origin + result.view.rows.at(tiles.rows, tile.first_row + row);
    }
#pragma unroll 1
    for (int column = kit::fresh_thread_index(); column < Columns; column += Threads) {
      const Digits digits = tiles.columns.digits(tile.first_column + column);
      table.columns[column] = result.view.columns.at(digits);
      float bias = -0.0F;  // Adding this changes no value, not even a zero's sign.
      if (epilogue_.bias != nullptr && column < tile.columns) {
        const uint32_t channel = tile.matrix.fourth * result.group_channels + digits.first;
        with_type<Types...>(epilogue_.type_result, [&]<class T>(T) {
          bias = kit::widen(static_cast<const T*>(epilogue_.bias)[channel]);
        });
      }
      table.biases[column] = bias;
    }
  }

  template <class Band>
  __device__ void write(const Band& band) const {
    result_.is_packed != 0 ? write_packets(band) : write_elements(band);
  }

 private:
  using Quad = kit::Packet<float, 4>;
  using Offset = decltype(BoundedPlace<Index>::offset);
  static constexpr uint32_t across = Columns / 4;

  // A thread keeps to one quad of columns, and takes several rows at a time.
  template <class Band>
  __device__ void write_packets(const Band& band) const {
    constexpr int apart = Threads / across, count = Band::rows % (4 * apart) == 0 ? 4 : 1;
    static_assert(Threads % across == 0 && Band::rows % apart == 0);
    const uint32_t thread = kit::fresh_thread_index();
    const int column = thread % across * 4, end = min(band.first_row + Band::rows, tile_.rows);
    if (column >= tile_.columns) return;
    const Quad biases = kit::load(table_.biases + column);
    const auto in_row = table_.columns[column];
#pragma unroll 1
    for (int first = band.first_row + thread / across; first < end; first += count * apart) {
      float values[4 * count];
      Offset offsets[count];
      bool exists[count];
#pragma unroll
      for (int quad = 0; quad < count; ++quad) {
        const int row = first + quad * apart;
        scale(values + 4 * quad, band.template read<4>(row, column), biases);
        const auto place = table_.rows[row] + in_row;
        offsets[quad] = place.offset;
        exists[quad] = result_.view.has(place) & (row < end);
      }
      finish<4>(values, offsets, exists);
    }
  }

  // A thread still reads quads, since a column of the band would lie in few banks.
  template <class Band>
  __device__ void write_elements(const Band& band) const {
    constexpr uint32_t rows = Band::rows, count = rows * across % (2 * Threads) == 0 ? 2 : 1;
    const bool runs_along_rows = result_.runs_along_rows != 0;
#pragma unroll 1
    for (uint32_t first = kit::fresh_thread_index(); first < rows * across;
         first += count * Threads) {
      float values[4 * count];
      Offset offsets[4 * count];
      bool exists[4 * count];
#pragma unroll
      for (int quad = 0; quad < count; ++quad) {
        const uint32_t number = first + quad * Threads;
        const int row = band.first_row + (runs_along_rows ? number % rows : number / across);
        const int column = 4 * (runs_along_rows ? number / rows : number % across);
        scale(values + 4 * quad, band.template read<4>(row, column),
              kit::load(table_.biases + column));
        const int columns = row < tile_.rows ? tile_.columns - column : 0;
#pragma unroll
        for (int i = 0; i < 4; ++i) {
          const auto place = table_.rows[row] + table_.columns[column + i];
          offsets[4 * quad + i] = place.offset;
          exists[4 * quad + i] = result_.view.has(place) & (i < columns);
        }
      }
      finish<1>(values, offsets, exists);
    }
  }

  __device__ void scale(float* values, const Quad& sums, const Quad& biases) const {
    for (int i = 0; i < 4; ++i) values[i] = fmaf(epilogue_.alpha, sums[i], biases[i]);
  }

  // Each access takes `Width` of the values.
  template <int Width, int Size>
  __device__ void finish(float (&values)[Size], const Offset* offsets, const bool* exists) const {
    if (epilogue_.beta != 0) {
      with_type<Types...>(epilogue_.type_result, [&]<class T>(T) {
#pragma unroll
        for (int at = 0; at < Size; at += Width) {
          const T* from = static_cast<const T*>(epilogue_.addend) + offsets[at / Width];
          const auto addend = kit::widen(kit::load<Width>(from, exists[at / Width]));
          for (int i = 0; i < Width; ++i) {
            values[at + i] = fmaf(epilogue_.beta, addend[i], values[at + i]);
          }
        }
      });
    }
    if (epilogue_.activation == ACTIVATION_RELU) {
      for (float& value : values) value = kit::relu(value);
    } else if (epilogue_.activation != 0) {
      // These are long, so their code is there for one quad, and the quads take turns in its place.
#pragma unroll 1
      for (int turn = 0; turn < Size / 4; ++turn) {
        Quad quad{values[0], values[1], values[2], values[3]};
        kit::with_activation(epilogue_.activation, [&](auto function) {
#pragma unroll
          for (float& value : quad.elements) value = function(value);
        });
#pragma unroll
        for (int i = 0; i < Size; ++i) values[i] = i + 4 < Size ? values[i + 4] : quad[i % 4];
      }
    }
    with_type<Types...>(epilogue_.type_result, [&]<class T>(T) {
#pragma unroll
      for (int at = 0; at < Size; at += Width) {
        kit::Packet<float, Width> packet;
        for (int i = 0; i < Width; ++i) packet[i] = values[at + i];
        T* to = static_cast<T*>(epilogue_.result) + offsets[at / Width];
        if (exists[at / Width]) kit::store(to, kit::narrow<T>(packet));
      }
    });
  }

  const Result<Index>& result_;
  const Tile<Index>& tile_;
  const Table& table_;
  Epilogue epilogue_;
};

}  // namespace implicit
