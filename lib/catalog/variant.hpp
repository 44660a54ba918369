// A variant of a catalog, and its expressions once they are compiled.
#pragma once

#include "lib/catalog/format.hpp"
#include "lib/device.hpp"
#include "lib/problem.hpp"
#include "lib/schema/growth.hpp"

namespace warpwright::runtime {

// The inputs of a variant's expressions: the problem's fields, the device, resident_clusters, and
// then the knobs.
inline constexpr std::size_t first_device_input = max_fields;
inline constexpr std::size_t resident_clusters_input = first_device_input + device_input_count;
inline constexpr std::size_t first_knob_input = resident_clusters_input + 1;
inline constexpr std::size_t max_knobs = 16;
using Inputs = std::array<std::int64_t, first_knob_input + max_knobs>;

Inputs make_inputs(const Problem& problem, const DeviceInfo& device);
// The node for one of the schema's names, or of the device's.
std::optional<NodeId> find_builtin(const Schema& schema, std::string_view name, Graph& graph);

inline constexpr std::size_t max_arguments = 256;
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
  std::vector<Term> cost;  // None if the variant has no formula.
  std::vector<NodeId> slice_offsets;
  NodeId workspace_bytes = 0;
  // With constant_filter, the slice of a convolution's transformed filter is the caller's buffer.
  std::optional<std::size_t> prepared_filter_slice;
  NodeId prepared_filter_bytes = 0;  // Of that buffer.
  NodeId error_growth = 0;
  NodeId only_if_tuned = 0;
  // The nodes behind that, the tests, the cost and the workspace. Then, for each knob, those of
  // them that depend on it or on a later one.
  std::vector<NodeId> needed;
  std::vector<std::vector<NodeId>> needed_from_knob;

  // What must be computed again when the knobs go from one setting to another.
  std::span<const NodeId> outdated(std::size_t before, std::size_t after) const;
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

struct Catalog {
  std::string_view bytes;
  format::Root root;
  bool is_of_release_0_1 = false;
  // Whether what packing worked out still holds: neither the format nor an operation has changed.
  bool is_current = false;
  std::map<std::string_view, Growth> growth;  // By operation.
};

class Variant : public format::Variant {
 public:
  Variant(const Catalog& catalog, const Schema& schema, const Growth& growth,
          const format::Variant& record, std::size_t order)
      : format::Variant(record),
        catalog_(catalog),
        schema_(schema),
        growth_(growth),
        order_(order) {}

  const Catalog& catalog() const { return catalog_; }
  const Schema& schema() const { return schema_; }
  const Growth& growth() const { return growth_; }
  // Among the variants of all the handle's catalogs. Of equal costs, the earlier wins.
  std::size_t order() const { return order_; }
  // Each throws StatusError, naming the variant, if an expression is wrong.
  const Rules& rules() const;
  const Steps& steps() const;
  // These two compile nothing.
  const std::vector<format::Knob>& knobs() const;
  std::optional<std::int64_t> error_growth() const;  // Empty if it depends on the problem.

 private:
  const Catalog& catalog_;
  const Schema& schema_;
  const Growth& growth_;
  std::size_t order_;
  Lazy<std::vector<format::Knob>> knobs_;
  Lazy<Rules> rules_;
  Lazy<Steps> steps_;
};

}  // namespace warpwright::runtime
