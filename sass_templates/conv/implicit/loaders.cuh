// The loaders that gather an implicit matrix for the main loops of products/mma and products/fma.
#pragma once

#include "common/async_copy.cuh"
#include "conv/implicit/places.cuh"
#include "conv/implicit/types.cuh"

namespace implicit {

template <class View>
struct Operand {
  const void* data;
  View view;
  uint32_t runs_along_depth;  // Whether the neighbours in memory are those of a row.
};

// A tile's rows of one matrix of an operand, from some term of the sum on. A dense operand, B, has
// no padding, and its rows are evenly spaced.
template <class View, class Index, bool HasEvenTerms>
struct Panel {
  using Place = View::Place;
  static constexpr bool is_dense = std::is_same_v<typename Place::Coordinates, Unbounded>;
  static constexpr bool has_even_terms = HasEvenTerms;

  __device__ Place row(int down) const {
    return origin + operand.view.rows.template at<is_dense>(rows, first_row + down);
  }
  __device__ bool has_row(int down) const { return down < row_count; }

  __device__ Place term(int ahead) const {
    return operand.view.columns.template at<HasEvenTerms>(depth, next + ahead);
  }
  __device__ bool has_term(int ahead) const { return next + ahead < depth.count; }

  const Operand<View>& operand;
  Axis<Index> rows, depth;
  Place origin;
  Index first_row;
  int row_count;
  Index next;
};

// Copies an operand whose channels are aligned packets, by cp.async. They run along the sum if it
// `IsKMajor`. A thread keeps its rows' places in registers, and decodes one term in most steps: on
// an H100, each further instruction in a step of 64 MMAs costs about a third of a percent.
template <class StageType, int Threads, bool IsKMajor, class Panel>
class PacketLoader {
  using Element = StageType::Element;
  static constexpr int packet = 16 / sizeof(Element);
  // A stage that lies the other way is filled element by element.
  static constexpr int width = IsKMajor == StageType::is_k_major ? packet : 1;

  // A line is what is contiguous in memory. `across` threads share one, and they are fewer where
  // each line is a term to decode.
  static constexpr int lines = IsKMajor ? StageType::rows : StageType::depth;
  static constexpr int in_line = (IsKMajor ? StageType::depth : StageType::rows) / width;
  static constexpr int least_across = IsKMajor || Panel::is_dense ? 8 : 4;
  static constexpr int wanted = Threads / lines > least_across ? Threads / lines : least_across;
  static constexpr int across = in_line < wanted ? in_line : wanted, at_once = Threads / across;
  static constexpr int own_lines = (lines + at_once - 1) / at_once, panels = in_line / across;
  static_assert(in_line % across == 0 && (lines % at_once == 0 || lines < at_once));

  // Terms within one packet of channels share their tap, so the first of them gives the others.
  static constexpr bool has_close_terms =
      Panel::is_dense && !Panel::has_even_terms && own_lines <= packet;
  static constexpr int row_count = IsKMajor ? own_lines : panels;
  static constexpr int term_count = IsKMajor ? panels : own_lines;
  static constexpr int row_step = IsKMajor ? at_once : across * width;
  static constexpr int term_step = IsKMajor ? across * width : has_close_terms ? 1 : at_once;
  static constexpr int kept_rows = Panel::is_dense ? 1 : row_count;

 public:
  using Stage = StageType;
  static constexpr int copies = row_count * term_count;

  // Rows beyond the matrix are zeros. Repeating its last row instead would send so many loads to
  // the same bytes that they queue in L2.
  __device__ explicit PacketLoader(const Panel& panel)
      : panel_(panel), rows_left_(kit::fresh(panel.row_count - row())) {
#pragma unroll
    for (int i = 0; i < kept_rows; ++i) {
      rows_[i] = panel.row(row() + i * row_step);
      if constexpr (!Panel::is_dense) {
        if (i * row_step >= rows_left_) rows_[i].coordinates.fields += Packed::nowhere;
      }
    }
    decode_terms();
  }

  __device__ void copy(Stage stage, int index, bool is_wanted) {
    if (at_once > lines && line() >= lines) return;
    const int i = index % row_count, j = index / row_count;
    const int down = i * row_step, ahead = j * term_step;
    const auto& [data, view, runs_along_depth] = panel_.operand;
    const Element* from = static_cast<const Element*>(data);
    bool is_inside = is_wanted & panel_.has_term(term() + (has_close_terms ? 0 : ahead));
    if constexpr (Panel::is_dense) {  // Along a line, B's offsets become immediates.
      const auto start = rows_[0] + (IsKMajor ? terms_[0] + view.rows.first * down : terms_[j]);
      from = from + start.offset + (IsKMajor ? ahead : down);
      is_inside &= down < rows_left_;
    } else {
      const auto place = rows_[i] + terms_[j];
      from += place.offset;
      is_inside = view.has(place, is_inside);
    }
    kit::copy_or_zero<width * sizeof(Element)>(stage.at(row(), term(), down, ahead), from,
                                               is_inside);
  }

  __device__ void advance() {
    panel_.next += Stage::depth;
    decode_terms();
  }

 private:
  // This is a step ahead of the copies, which would otherwise wait for it until their step's end.
  __device__ void decode_terms() {
#pragma unroll
    for (int j = 0; j < term_count; ++j) {
      terms_[j] = has_close_terms && j > 0 ? terms_[j - 1] + panel_.operand.view.columns.first
                                           : panel_.term(term() + j * term_step);
    }
  }

  // Half lines that are written together lie 4 apart, where the swizzle gives them other banks.
  __device__ static int line() {
    const int number = threadIdx.x / across;
    if (across != 4 || panels == 1) return number;
    return number / 8 * 8 + number % 2 * 4 + number % 8 / 2;
  }
  __device__ static int row() { return IsKMajor ? line() : threadIdx.x % across * width; }
  __device__ static int term() {
    return IsKMajor ? threadIdx.x % across * width : line() * (has_close_terms ? own_lines : 1);
  }

  Panel panel_;
  int rows_left_;
  Panel::Place rows_[kept_rows], terms_[term_count];
};

// Copies any operand through registers, as one of the `Types`. The lanes go the way that the tensor
// does. Each keeps a row or a term, and looks up the places of the other kind in shared memory.
template <class StageType, int Threads, class Panel, class... Types>
class ElementLoader {
  using Element = StageType::Element;
  static constexpr int rows = StageType::rows, depth = StageType::depth;
  static constexpr int elements = rows * depth / Threads;
  static_assert(depth <= 32 && Threads % rows == 0);

  struct alignas(16) Entry {
    Panel::Place place;
    bool exists;
  };

 public:
  using Stage = StageType;
  static constexpr int copies = 1;

  // Each warp decodes a step's terms for itself, which saves a barrier.
  struct Table {
    Entry of_rows[rows], of_terms[Threads / 32][depth];
  };

  // The whole block calls it.
  __device__ ElementLoader(const Panel& panel, uint32_t type, Table& table)
      : panel_(panel), type_(type), table_(table) {
    const int row = threadIdx.x;
    if (row < rows) table.of_rows[row] = {panel.row(row), panel.has_row(row)};
    __syncthreads();
  }

  __device__ void copy(Stage stage, int, bool is_wanted) {
    if (!is_wanted) return;
    Entry* terms = table_.of_terms[threadIdx.x / 32];
    const int lane = threadIdx.x % 32;
    if (lane < depth) terms[lane] = {panel_.term(lane), panel_.has_term(lane)};
    __syncwarp();

    const bool keeps_term = panel_.operand.runs_along_depth != 0;
    const int own = keeps_term ? threadIdx.x % depth : threadIdx.x % rows;
    const int first = (keeps_term ? threadIdx.x / depth : threadIdx.x / rows) * elements;
    const Entry kept = keeps_term ? terms[own] : table_.of_rows[own];
    const Entry* others = (keeps_term ? table_.of_rows : terms) + first;
    Element values[elements];
    with_type<Types...>(type_, [&]<class T>(T) {
#pragma unroll
      for (int i = 0; i < elements; ++i) {
        const Entry other = others[i];
        const auto place = kept.place + other.place;
        T value{};
        if (panel_.operand.view.has(place, kept.exists & other.exists)) {
          value = __ldg(static_cast<const T*>(panel_.operand.data) + place.offset);
        }
        if constexpr (std::is_same_v<T, Element>) {
          values[i] = value;
        } else {
          values[i] = kit::widen(value);
        }
      }
    });
    const auto store = [&](auto address_of) {
#pragma unroll
      for (int i = 0; i < elements; ++i) *kit::in_shared<Element>(address_of(i)) = values[i];
    };
    keeps_term ? store([&](int i) { return stage.at(first, own, i, 0); })
               : store([&](int i) { return stage.at(own, first, 0, i); });
    __syncwarp();
  }

  __device__ void advance() { panel_.next += depth; }

 private:
  Panel panel_;
  uint32_t type_;
  Table& table_;
};

}  // namespace implicit
