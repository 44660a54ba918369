#include "lib/catalog/variant_set.hpp"

#include "lib/catalog/reader.hpp"
#include "lib/catalog/release_0_1.hpp"

namespace warpwright::runtime {

namespace {

const std::vector<Declaration>& known_operations(const Catalog& catalog) {
  return catalog.is_of_release_0_1 ? operations_of_release_0_1() : catalog.root.operations;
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
    }
    for (const Declaration& known : known_operations(catalog)) {
      Section& section = sections_.emplace_back();
      section.catalog = &catalog;
      section.schema = &schema(known.name);
      for (const format::Compiled& compiled : catalog.root.compiled) {
        if (catalog.is_current && compiled.operation == known.name) section.packed = &compiled;
      }
      if (section.packed != nullptr) touch(section.packed->bytes);
    }
    for (const format::Variant& record : catalog.root.variants) {
      const auto growth = catalog.growth.find(record.operation);
      if (growth == catalog.growth.end() || by_name_.contains(record.name)) continue;
      // Selection reads the knobs, with which a recipe starts.
      touch(catalog.bytes.substr(std::min<std::size_t>(record.recipe.offset, catalog.bytes.size()),
                                 1));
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

CompiledScreen VariantSet::compile(const Section& section) const {
  std::vector<const Variant*> members;
  for (const Variant& variant : variants_) {
    if (section.has(variant)) members.push_back(&variant);
  }
  return compile_screen(members);
}

const Screen& VariantSet::screen_of(const Section& section) const {
  // An earlier catalog may have a variant of the same name.
  const auto find_own = [&](std::string_view name) {
    const Variant* variant = find(name);
    return variant != nullptr && section.has(*variant) ? variant : nullptr;
  };
  return section.screen.get([&] {
    if (section.packed != nullptr)
      return Screen(section.packed->bytes, section.packed->screen, find_own);
    const auto& [bytes, stored] = section.compiled_anew.get([&] { return compile(section); });
    return Screen(bytes, stored, find_own);
  });
}

std::vector<const Screen*> VariantSet::screens(const Schema& operation) const {
  std::vector<const Screen*> screens;
  for (const Section& section : sections_) {
    if (section.schema == &operation) screens.push_back(&screen_of(section));
  }
  return screens;
}

std::vector<const Screen*> VariantSet::packed_screens() const {
  std::vector<const Screen*> screens;
  for (const Section& section : sections_) {
    if (section.packed != nullptr) screens.push_back(&screen_of(section));
  }
  return screens;
}

std::vector<const Variant*> VariantSet::screen(const Problem& problem,
                                               const DeviceInfo& device) const {
  thread_local const auto slots = std::make_unique_for_overwrite<Program::Slots>();
  std::vector<const Variant*> survivors;
  for (const Screen* screen : screens(*problem.schema)) {
    for (const Shortlist* shortlist : screen->pass(problem, device, *slots)) {
      for (const auto& member : shortlist->members) survivors.push_back(member.variant);
    }
  }
  std::ranges::sort(survivors, {}, &Variant::order);
  survivors.erase(std::ranges::unique(survivors).begin(), survivors.end());
  return survivors;
}

}  // namespace warpwright::runtime
