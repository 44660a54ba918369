#include "lib/catalog/variant_set.hpp"

#include "lib/catalog/reader.hpp"
#include "lib/expression/parser.hpp"

namespace warpwright::runtime {

VariantSet::VariantSet(std::span<const ww_catalog* const> catalogs) {
  for (const ww_catalog* given : catalogs) {
    if (given == nullptr || given->data == nullptr) {
      fail(WW_ERROR_INVALID_ARGUMENT, "catalogs[", catalogs_.size(), "] is null");
    }
    const std::string_view bytes(static_cast<const char*>(given->data), given->bytes);
    const Catalog& catalog =
        catalogs_.emplace_back(Catalog{bytes, format::Reader::load_root(bytes)});
    for (const format::Variant& record : catalog.root.variants) {
      const Schema* schema = find_schema(record.operation);
      if (schema == nullptr || by_name_.contains(record.name)) continue;
      by_name_.emplace(record.name, &variants_.emplace_back(catalog, *schema, record));
    }
  }
}

const Variant* VariantSet::find(std::string_view name) const {
  const auto found = by_name_.find(name);
  return found == by_name_.end() ? nullptr : found->second;
}

std::vector<format::Text> VariantSet::targets(const Variant& variant) const {
  return format::Reader::load(variant.catalog().bytes, variant.targets);
}

bool VariantSet::runs_on(const Variant& variant, int compute_capability) const {
  return std::ranges::any_of(targets(variant), [&](format::Text target) {
    return target_runs_on(target, compute_capability);
  });
}

VariantSet::Screen VariantSet::make_screen(const Schema& schema) const {
  Screen screen;
  Graph& graph = screen.graph;
  // A variant's own names are unknown here, as the shape is, so any shape input can stand for them.
  bool needs_shape = false;
  const NameResolver resolve = [&](std::string_view name) {
    const NodeId node = find_builtin(schema, name, graph).value_or(graph.input(0));
    needs_shape |= graph[node].operation == Operation::input && graph[node].a < schema.first_kind;
    return node;
  };
  // The packer stores equal text once, so its address identifies it.
  std::unordered_map<const char*, std::optional<NodeId>> parsed;
  for (const Variant& variant : variants_) {
    if (&variant.schema() != &schema) continue;
    std::vector<NodeId>& tests = screen.tests.emplace_back(&variant, std::vector<NodeId>()).second;
    for (const auto& [test, reason] :
         format::Reader::load(variant.catalog().bytes, variant.requirements)) {
      const auto [entry, fresh] = parsed.try_emplace(test.data());
      std::optional<NodeId>& node = entry->second;
      if (fresh) {
        needs_shape = false;
        node = parse_expression(test, graph, resolve);
        if (needs_shape) node.reset();
      }
      if (node) tests.push_back(*node);
    }
  }
  return screen;
}

std::vector<const Variant*> VariantSet::screen(const Problem& problem,
                                               const DeviceInfo& device) const {
  const Screen& screen =
      screens_[problem.index()].get([&] { return make_screen(schema_of(problem)); });
  std::vector<std::int64_t> values(screen.graph.size());
  screen.graph.evaluate(make_inputs(problem, device), values);
  std::vector<const Variant*> survivors;
  for (const auto& [variant, tests] : screen.tests) {
    if (std::ranges::all_of(tests, [&](NodeId test) { return values[test] != 0; }) &&
        runs_on(*variant, device.compute_capability)) {
      survivors.push_back(variant);
    }
  }
  return survivors;
}

}  // namespace warpwright::runtime
