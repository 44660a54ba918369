// A variant of a catalog, and its expressions once they are compiled.
#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <unordered_map>

#include "lib/catalog/format.hpp"
#include "lib/catalog/variables.hpp"

namespace warpwright::runtime {

inline constexpr std::size_t max_arguments = 96;
inline constexpr std::size_t max_tensor_maps = 8;
inline constexpr std::size_t max_knob_settings = 65536;
inline constexpr std::int64_t workspace_alignment = 256;

// What selection needs. A "setting" numbers one combination of knob values; the last knob varies
// fastest.
struct Rules {
  struct Test {
    NodeId passes;
    const char* reason;
    bool uses_knobs = false;
  };
  struct Term {
    std::string_view name;
    NodeId nanoseconds;
  };

  Graph graph;
  std::unordered_map<std::string_view, NodeId> names;  // Knobs, definitions and slices.
  std::vector<format::Knob> knobs;
  std::size_t setting_count = 1;
  std::vector<Test> tests;
  std::vector<Term> cost;
  std::vector<NodeId> slice_offsets;
  NodeId workspace_bytes = 0;
  // With constant_filter, the slice of a convolution's transformed filter is the caller's buffer.
  std::optional<std::size_t> prepared_filter_slice;
  NodeId prepared_filter_bytes = 0;  // Of that buffer.
  NodeId error_growth = 0;
  // The nodes behind the tests, the cost and the workspace. Then, for each knob, those of them that
  // depend on it or on a later one.
  std::vector<NodeId> needed;
  std::vector<std::vector<NodeId>> needed_from_knob;

  // What must be computed again when the knobs go from `before` to `after`.
  std::span<const NodeId> outdated(const Inputs& before, const Inputs& after) const;
  void set_knobs(std::size_t setting, Inputs& inputs) const;
  std::string setting_text(std::size_t setting) const;
};

// What planning needs. The graph continues that of the Rules.
struct Steps {
  struct Step : format::Step<NodeId> {
    bool needs_occupancy = false;
  };

  Graph graph;
  std::vector<Step> steps;
  std::vector<NodeId> deciding;  // The nodes behind the description of a candidate.
};

// A value that is made on first use, by one thread.
template <typename Value>
class Lazy {
 public:
  template <typename Make>
  const Value& get(Make make) const {
    if (!ready_.load(std::memory_order_acquire)) {
      const std::lock_guard lock(mutex_);
      if (!value_) value_ = std::make_unique<Value>(make());
      ready_.store(true, std::memory_order_release);
    }
    return *value_;
  }

 private:
  mutable std::atomic<bool> ready_ = false;
  mutable std::mutex mutex_;
  mutable std::unique_ptr<Value> value_;
};

struct Catalog {
  std::string_view bytes;
  format::Root root;
};

class Variant : public format::Variant {
 public:
  Variant(const Catalog& catalog, const Schema& schema, const format::Variant& record)
      : format::Variant(record), catalog_(catalog), schema_(schema) {}

  const Catalog& catalog() const { return catalog_; }
  const Schema& schema() const { return schema_; }
  // Each throws StatusError, naming the variant, if an expression is wrong.
  const Rules& rules() const;
  const Steps& steps() const;

 private:
  const Catalog& catalog_;
  const Schema& schema_;
  Lazy<Rules> rules_;
  Lazy<Steps> steps_;
};

}  // namespace warpwright::runtime
