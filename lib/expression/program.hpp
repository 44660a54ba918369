// A graph compiled for speed, into bytes that run where they lie. Its nodes are in runs of one
// operation, so that evaluating it is a few tight loops, and a value's slot is used again after its
// last reader, so that they stay in the cache.
#pragma once

#include <array>
#include <cstring>
#include <string>
#include <string_view>

#include "lib/expression/graph.hpp"
#include "lib/status.hpp"

namespace warpwright::runtime {

inline void require_sound(bool is_sound) {
  if (!is_sound) fail(WW_ERROR_BAD_FILE, "the catalog is damaged; generate it again");
}

// 16-bit numbers, at any alignment.
class Words {
 public:
  using Word = std::uint16_t;

  static std::string encode(std::span<const std::uint32_t> numbers);

  Words() = default;
  explicit Words(std::string_view bytes) : bytes_(bytes) {}

  std::size_t size() const { return bytes_.size() / sizeof(Word); }
  std::string_view bytes() const { return bytes_; }
  std::size_t operator[](std::size_t index) const {
    Word word = 0;
    std::memcpy(&word, bytes_.data() + index * sizeof word, sizeof word);
    return word;
  }
  // Removes the first `count`, and returns them. Throws StatusError if there are fewer.
  Words take(std::size_t count) {
    require_sound(count <= size());
    const Words taken({bytes_.data(), count * sizeof(Word)});
    bytes_.remove_prefix(taken.bytes_.size());
    return taken;
  }

 private:
  std::string_view bytes_;
};

class Program {
 public:
  static constexpr std::size_t max_nodes = 65535;
  // One for every word, so that not even a damaged catalog's slots need checking.
  using Slots = std::array<std::int64_t, max_nodes + 1>;

  // Replaces each of `results` by its slot. Throws StatusError if they need over max_nodes.
  static std::string compile(const Graph& graph, std::span<NodeId> results,
                             std::optional<NodeId> condition = std::nullopt);

  // `code` must outlive it. These throw StatusError if they find it damaged.
  explicit Program(std::string_view code);
  // Returns false as soon as the condition has come out as 0.
  bool run(std::span<const std::int64_t> inputs, Slots& values) const;

 private:
  friend class Lanes;
  static constexpr std::size_t words_in_constant = 4;

  std::size_t slot_count_ = 0;
  Words constants_;  // The first slots' values, in four words each.
  Words inputs_;     // Which inputs the next slots get.
  Words runs_;       // An operation and a count for each; or `test` and the condition's slot.
  Words slots_;      // For each node, those of its result and of its operands.
};

}  // namespace warpwright::runtime
