// Writes the binary catalog of lib/catalog/format.hpp.
#include <cstring>

#include "generator/pack/library.hpp"
#include "lib/catalog/writer.hpp"
#include "support/error.hpp"

namespace warpwright::pack {

using format::Text;

std::string encode(const Library& library) {
  format::Writer writer(sizeof(format::Header));
  format::Root root{.name = library.name,
                    .tuning = library.tuning,
                    .operations = library.operations,
                    .compiled = library.compiled};
  std::vector<VariantSource> sources = library.variants;
  std::map<std::int64_t, std::int64_t> new_indices;
  for (VariantSource& source : sources) {
    for (format::Step<Text>& step : source.steps) {
      const auto [entry, fresh] = new_indices.emplace(step.kernel, root.kernels.size());
      if (fresh) {
        writer.add_text(root.kernels.emplace_back(library.kernels[step.kernel]).image,
                        format::image_alignment);
      }
      step.kernel = entry->second;
    }
  }
  for (const format::Compiled& compiled : root.compiled) writer.add_text(compiled.bytes);
  for (VariantSource& source : sources) {
    source.variant.targets = writer.store(source.targets);
    source.variant.requirements = writer.store(source.requirements);
  }
  for (VariantSource& source : sources) {
    source.recipe.steps = writer.store(source.steps);
    for (const auto* list :
         {&source.recipe.definitions, &source.recipe.workspace, &source.recipe.cost}) {
      for (const auto& [name, value] : *list) {
        writer.add_text(name);
        writer.add_text(value);
      }
    }
  }
  // A handle maps the recipes for their knobs, so they lie together, apart from their expressions.
  for (VariantSource& source : sources) {
    source.variant.recipe = writer.store(source.recipe);
    root.variants.push_back(source.variant);
  }
  const std::uint32_t offset = writer.store(std::move(root)).offset;
  std::string file = writer.finish();
  if (file.size() > UINT32_MAX) {
    throw Error(Failure::bad_input, "a catalog may have at most 4 GiB", {"divide the spec in two"});
  }
  const format::Header header{format::magic, format::version, offset, file.size()};
  std::memcpy(file.data(), &header, sizeof header);
  return file;
}

}  // namespace warpwright::pack
