// The variants of one or more catalogs.
#pragma once

#include <deque>

#include "lib/catalog/screen.hpp"
#include "lib/catalog/shortlist.hpp"

namespace warpwright::runtime {

class VariantSet {
 public:
  // Throws StatusError if a catalog cannot be read.
  explicit VariantSet(std::span<const ww_catalog* const> catalogs);
  VariantSet(const VariantSet&) = delete;
  VariantSet& operator=(const VariantSet&) = delete;

  const std::deque<Catalog>& catalogs() const { return catalogs_; }
  // Moves that catalog's tuning out.
  TuningFile take_tuning(std::size_t catalog) { return std::move(catalogs_[catalog].root.tuning); }
  // Of two declarations of an operation, the one that has grown further.
  Schemas schemas() const { return schemas_; }
  const Schema& schema(std::string_view operation) const {
    return require_schema(schemas_, operation);
  }
  const Schema* find_schema(std::string_view operation) const {
    return runtime::find_schema(schemas_, operation);
  }
  // Without the references, which only find() gives.
  const std::deque<Variant>& variants() const { return variants_; }
  const Variant* find(std::string_view name) const;

  std::vector<format::Text> targets(const Variant& variant) const;
  bool runs_on(const Variant& variant, int compute_capability) const;

  // The variants that might run problems of this kind on this device, whatever their shape.
  std::vector<const Variant*> screen(const Problem& problem, const DeviceInfo& device) const;
  // One for each catalog that has the operation. find() has their members.
  std::vector<const Screen*> screens(const Schema& operation) const;
  // Of all operations, those that need no compiling.
  std::vector<const Screen*> packed_screens() const;

 private:
  // One operation in one catalog.
  struct Section {
    const Catalog* catalog = nullptr;
    const Schema* schema = nullptr;
    const format::Compiled* packed = nullptr;
    Lazy<CompiledScreen> compiled_anew;
    Lazy<Screen> screen;

    bool has(const Variant& variant) const {
      return &variant.catalog() == catalog && &variant.schema() == schema;
    }
  };
  const Screen& screen_of(const Section& section) const;
  CompiledScreen compile(const Section& section) const;
  void add_schema(const Declaration& declared, const Catalog& catalog);

  std::deque<Catalog> catalogs_;
  std::vector<const Schema*> schemas_;
  std::deque<Variant> variants_, references_;
  std::unordered_map<std::string_view, const Variant*> by_name_;
  std::deque<Section> sections_;
};

}  // namespace warpwright::runtime
