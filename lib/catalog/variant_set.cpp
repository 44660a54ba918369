#include "lib/catalog/variant_set.hpp"

#include "lib/catalog/reader.hpp"
#include "lib/catalog/release_0_1.hpp"
#include "lib/expression/program.hpp"

namespace warpwright::runtime {

namespace {

const std::vector<Declaration>& known_operations(const Catalog& catalog) {
  return catalog.is_of_release_0_1 ? operations_of_release_0_1() : catalog.root.operations;
}

bool any_runs_on(const std::vector<format::Text>& targets, int compute_capability) {
  return std::ranges::any_of(
      targets, [&](format::Text target) { return target_runs_on(target, compute_capability); });
}

// Maps these bytes of a file, so that no selection has to wait for that. Linux maps 64 KiB at each
// fault.
void touch(std::string_view bytes) {
  constexpr std::size_t mapped_at_once = 64 << 10;
  const volatile char* start = bytes.data();
  for (std::size_t at = 0; at < bytes.size(); at += mapped_at_once) (void)start[at];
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
  for (Catalog& catalog : catalogs_) {
    catalog.is_current = format::Reader::header_of(catalog.bytes).version == format::version;
    for (const Declaration& known : known_operations(catalog)) {
      const Schema& present = schema(known.name);
      const Growth& growth = catalog.growth.try_emplace(known.name, known, present).first->second;
      catalog.is_current &= growth.guards.empty() && known.fields == present.fields;
      Screen& screen = screens_.emplace_back();
      screen.catalog = &catalog;
      screen.schema = &present;
    }
    for (const format::Compiled& compiled : catalog.root.compiled) touch(compiled.bytes);
    for (const format::Variant& record : catalog.root.variants) {
      const auto growth = catalog.growth.find(record.operation);
      if (growth == catalog.growth.end() || by_name_.contains(record.name)) continue;
      std::deque<Variant>& list = record.is_reference ? references_ : variants_;
      by_name_.emplace(record.name, &list.emplace_back(catalog, schema(record.operation),
                                                       growth->second, record, list.size()));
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
  return any_runs_on(targets(variant), compute_capability);
}

std::pair<std::string_view, format::Screen> VariantSet::open(const Screen& screen) const {
  const Catalog& catalog = *screen.catalog;
  for (const auto& [operation, bytes, stored] : catalog.root.compiled) {
    if (catalog.is_current && operation == screen.schema->name)
      return {bytes, format::Reader::load(bytes, stored)};
  }
  const auto& [bytes, stored] = screen.compiled_anew.get([&] {
    std::vector<const Variant*> members;
    for (const Variant& variant : variants_) {
      if (&variant.catalog() == &catalog && &variant.schema() == screen.schema)
        members.push_back(&variant);
    }
    return compile_screen(members);
  });
  return {bytes, format::Reader::load(bytes, stored)};
}

std::vector<format::Shortlist> VariantSet::shortlists(const Problem& problem,
                                                      const DeviceInfo& device) const {
  std::vector<format::Shortlist> passed;
  for (const Screen& screen : screens_) {
    if (screen.schema != problem.schema) continue;
    const auto& [bytes, record] = screen.opened.get([&] { return open(screen); });
    const Program::Slots* values = Program(record.program).run(make_inputs(problem, device));
    require_sound(values != nullptr);
    for (const auto& [passes, targets, shortlist] : record.entries) {
      if ((*values)[static_cast<Words::Word>(passes)] == 0 ||
          !any_runs_on(format::Reader::load(bytes, targets), device.compute_capability)) {
        continue;
      }
      // An earlier catalog may have a variant of the same name.
      std::erase_if(passed.emplace_back(format::Reader::load(bytes, shortlist)).members,
                    [&](const format::Shortlist::Member& member) {
                      const Variant* variant = find(member.variant);
                      return variant == nullptr || &variant->catalog() != screen.catalog ||
                             &variant->schema() != screen.schema;
                    });
    }
  }
  return passed;
}

std::vector<const Variant*> VariantSet::screen(const Problem& problem,
                                               const DeviceInfo& device) const {
  std::vector<const Variant*> survivors;
  for (const format::Shortlist& shortlist : shortlists(problem, device)) {
    for (const auto& member : shortlist.members) survivors.push_back(find(member.variant));
  }
  std::ranges::sort(survivors, {}, &Variant::order);
  survivors.erase(std::ranges::unique(survivors).begin(), survivors.end());
  return survivors;
}

}  // namespace warpwright::runtime
