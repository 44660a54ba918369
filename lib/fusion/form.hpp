// The contract between the runtime and an expression's kernels: which of its kernels is meant, and
// what that takes as arguments.
//
// A kernel sees two groups of dimensions. A team of threads shares one index of the outer group,
// and sweeps the inner group, which is what a reduction runs over. Each thread moves packets of
// `width` neighbouring elements.
#pragma once

#include <optional>

#include "lib/fusion/signature.hpp"

namespace warpwright::fusion {

enum class Schedule : char {
  rows = 'r',        // Packets and neighbouring threads lie along the inner group.
  columns = 'c',     // They lie along the outer group.
  tiles = 't',       // A block turns a square of two inner dimensions over in shared memory.
  short_rows = 's',  // A packet has one element of each of the whole rows that a thread holds.
};

constexpr bool has_outer_packets(Schedule schedule) {
  return schedule == Schedule::columns || schedule == Schedule::short_rows;
}

// How a packet of one view is read or written.
enum class Access : char {
  each = 'e',         // Element by element, with any stride.
  vector = 'v',       // In one aligned access.
  uniform = 'u',      // All its elements are the same one.
  either = 'x',       // `vector` or `each`, as Word::vector_views says.
  staged = 's',       // A vector, kept in shared memory from one pass to the next.
  tiled = 't',        // A vector along the tile's other dimension.
  interleaved = 'i',  // A thread's short rows are one run of memory, which moves in vectors.
  once = 'o',         // An output with one element for each outer index.
};

// What a kernel is compiled for. Strides, scalars and sizes are not part of it, but for the length
// of short rows, which is their `unroll`.
struct LoopForm {
  Schedule schedule = Schedule::rows;
  int width = 1;
  int unroll = 1;       // The packets that a thread has in flight.
  int rank = 0;         // The most dimensions that its arguments can hold.
  bool nested = false;  // The inner group may have several dimensions.
  bool ragged = false;  // It may begin and end with elements that fill no packet.
  std::vector<Access> access;
  bool online = false;  // Sums about a maximum or a mean are taken in the same pass as that.

  Mask views(Access wanted) const;
  bool has(Access wanted) const { return views(wanted) != 0; }
  bool operator==(const LoopForm&) const = default;

  std::string text() const;
  static LoopForm parse(std::string_view text);
};

inline constexpr int warp_threads = 32;
inline constexpr int block_threads = 256;
inline constexpr int largest_team = 512;  // Only rows that are reduced have blocks this large.
inline constexpr int vector_bytes = 16;
inline constexpr int sector_bytes = 32;
inline constexpr int max_tiled_views = 2;

// Of a tile, in elements. `bytes` are those of the widest tiled element.
constexpr int tile_edge(int bytes) { return bytes == 8 ? 32 : 64; }

// The widest packet and the deepest unrolling that keep the kernel quick to compile. `bytes` are
// those of the widest element that moves in vectors.
int widest_packet(const Signature& signature, int bytes);
int deepest_unroll(const Signature& signature, const LoopForm& form, int bytes);

// The size and alignment of an interleaved view's vectors. `bytes` are those of its elements.
int interleaved_bytes(const LoopForm& form, int bytes);
// How many short rows a thread holds; 0 if even one would make the kernel too long.
int rows_to_hold(const Signature& signature, int length, int bytes);

inline Signature::Rounds rounds_of(const Signature& signature, const LoopForm& form) {
  return form.online ? signature.online : signature.rounds();
}

// In a ragged form, each row's packets start where this view is aligned.
std::optional<std::size_t> anchor_of(const Signature& signature, const LoopForm& form);

// Whether more than one sweep reads the view, given the outputs that are written once.
bool is_reread(const Signature& signature, std::size_t view, Mask once);

// A kernel's one parameter is an array of 64-bit words. It starts with these. A divisor takes
// three: d, and the m and s for which n / d is (n + high half of n * m) >> s.
enum class Word : std::uint8_t {
  tile_divisor = 0,  // The tiles along the first dimension.
  inner_count = 3,
  outer_count,
  inner_rank,
  rank,
  chunk,           // The inner elements of each split.
  splits,          // The blocks that share a sweep.
  stage,           // The pass whose partial results this launch writes; -1 if there are no splits.
  workspace,       // An array of partial results for each field of each reduction's state.
  partials,        // The length of each.
  staged_packets,  // Of each staged view, in a block.
  warp_shift,      // The base-2 logarithm of a team's threads in one warp.
  vector_views,
  random_seed,
  random_offset,
  random_offset_pointer,
  count
};

// Where the other words are.
class WordLayout {
 public:
  static constexpr int divisor_words = 3;
  static constexpr int capacity = 512;  // A kernel's parameters have 4 KiB.

  enum ViewWord : std::uint8_t {
    address,
    lane_stride,  // Between the elements of a packet.
    table_extent,
    table_stride,
    type = table_extent,  // Of an output of any type.
  };

  explicit WordLayout(const Signature& signature);

  int scalar(std::size_t operand) const { return scalars_[operand]; }
  int view(std::size_t view, ViewWord word) const { return views_[view] + word; }
  // A dimension is its extent, as a divisor, and then each view's stride. The innermost is first.
  int dimension(int index) const { return first_dimension_ + index * dimension_words(); }
  int dimension_words() const { return divisor_words + static_cast<int>(views_.size()); }
  int max_rank() const { return (capacity - first_dimension_) / dimension_words(); }

 private:
  std::vector<int> scalars_, views_;
  int first_dimension_;
};

}  // namespace warpwright::fusion
