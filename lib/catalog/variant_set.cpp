#include "lib/catalog/variant_set.hpp"

#include "lib/catalog/reader.hpp"
#include "lib/catalog/release_0_1.hpp"
#include "lib/expression/parser.hpp"

namespace warpwright::runtime {

namespace {

const std::vector<Declaration>& known_operations(const Catalog& catalog) {
  return catalog.is_of_release_0_1 ? operations_of_release_0_1() : catalog.root.operations;
}

}  // namespace

VariantSet::VariantSet(std::span<const ww_catalog* const> catalogs)
    : schemas_(basic_schemas().begin(), basic_schemas().end()) {
  for (const ww_catalog* given : catalogs) {
    if (given == nullptr || given->data == nullptr) {
      fail(WW_ERROR_INVALID_ARGUMENT, "catalogs[", catalogs_.size(), "] is null");
    }
    const std::string_view bytes(static_cast<const char*>(given->data), given->bytes);
    catalogs_.push_back(
        {bytes, format::Reader::load_root(bytes), format::Reader::header_of(bytes).version == 1});
  }
  // Of declarations that have grown equally far, the first catalog's counts.
  for (auto catalog = catalogs_.rbegin(); catalog != catalogs_.rend(); ++catalog) {
    for (const Declaration& declared : catalog->root.operations) add_schema(declared, *catalog);
  }
  for (const Schema* schema : schemas_) screens_[schema];
  for (Catalog& catalog : catalogs_) {
    for (const Declaration& known : known_operations(catalog)) {
      catalog.growth.try_emplace(known.name, known, schema(known.name));
    }
    for (const format::Variant& record : catalog.root.variants) {
      const auto growth = catalog.growth.find(record.operation);
      if (growth == catalog.growth.end() || by_name_.contains(record.name)) continue;
      std::deque<Variant>& list = record.is_reference ? references_ : variants_;
      by_name_.emplace(record.name, &list.emplace_back(catalog, schema(record.operation),
                                                       growth->second, record));
    }
  }
}

void VariantSet::add_schema(const Declaration& declared, const Catalog& catalog) {
  const auto found = std::ranges::find(schemas_, declared.name, &Schema::name);
  if (found == schemas_.end()) return schemas_.push_back(&Schema::of(declared));
  const bool is_built_in = (*found)->is_built_in();
  if (!is_built_in && conflict_between(**found, declared).empty()) {
    *found = &Schema::of(declared);
  } else if (const std::string conflict = conflict_between(declared, **found); !conflict.empty()) {
    fail(WW_ERROR_BAD_FILE, "the library ", catalog.root.name, " has an operation ", declared.name,
         " that differs in ", conflict,
         is_built_in ? " from this release's; generate it with this release"
                     : " from another of that name; rename it, or use separate handles");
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
  // A variant's own names are unknown here, as the shape is, so any input can stand for them.
  bool needs_shape = false;
  const Growth* growth = nullptr;
  const NameResolver resolve = [&](std::string_view name) {
    const std::optional<NodeId> node = find_builtin(schema, name, graph);
    const std::optional<std::size_t> field = schema.find_field(name);
    needs_shape |=
        !node || growth->names.contains(name) || (field && !schema.fields[*field].is_of_kind());
    return node ? *node : graph.input(0);
  };
  // The packer stores equal text once, so its address identifies it.
  std::unordered_map<const char*, std::optional<NodeId>> parsed;
  for (const Variant& variant : variants_) {
    if (&variant.schema() != &schema) continue;
    growth = &variant.growth();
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
      screens_.at(problem.schema).get([&] { return make_screen(*problem.schema); });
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
