// Writes the binary catalog of lib/catalog/format.hpp.
#include <cstring>
#include <unordered_map>

#include "generator/pack/library.hpp"
#include "support/error.hpp"

namespace warpwright::pack {
namespace {

using format::Text;

class Encoder {
 public:
  // Images go first, so that the records, which are read at start-up, lie together.
  void add_image(Text image) { place(std::string(image) + '\0', format::image_alignment); }

  template <typename Record>
  format::Stored<Record> store(Record record) {
    std::string bytes;
    write(bytes, record);
    return {place(bytes)};
  }

  std::string finish(format::Root root) {
    const std::uint32_t offset = store(std::move(root)).offset;
    const format::Header header{format::magic, format::version, offset, file_.size()};
    std::memcpy(file_.data(), &header, sizeof header);
    return std::move(file_);
  }

 private:
  // Equal bytes are stored once.
  std::uint32_t place(const std::string& bytes, std::size_t alignment = 1) {
    const auto [entry, fresh] = placed_.try_emplace(bytes);
    if (fresh) {
      file_.resize((file_.size() + alignment - 1) / alignment * alignment);
      entry->second = static_cast<std::uint32_t>(file_.size());
      file_ += bytes;
    }
    if (file_.size() > UINT32_MAX) {
      throw Error(Failure::bad_input, "a catalog may have at most 4 GiB",
                  {"divide the spec in two"});
    }
    return entry->second;
  }

  template <typename Value>
  void write(std::string& out, Value& value) {
    if constexpr (std::is_scalar_v<Value>) {
      out.append(reinterpret_cast<const char*>(&value), sizeof value);
    } else {
      const auto write_all = [&](auto&... field) { (write(out, field), ...); };
      std::apply(write_all, format::fields(value));
      if constexpr (requires { format::fields_since_version_2(value); }) {
        std::apply(write_all, format::fields_since_version_2(value));
      }
    }
  }

  void write_word(std::string& out, std::size_t value) {
    auto word = static_cast<std::uint32_t>(value);
    write(out, word);
  }

  void write(std::string& out, Text& text) {
    write_word(out, place(std::string(text) + '\0'));
    write_word(out, text.size());
  }

  void write(std::string& out, std::string& string) {
    Text text = string;
    write(out, text);
  }

  template <typename Record>
  void write(std::string& out, format::Stored<Record>& stored) {
    write(out, stored.offset);
  }

  template <typename Item, std::size_t Count>
  void write(std::string& out, std::array<Item, Count>& items) {
    for (Item& item : items) write(out, item);
  }

  template <typename Item>
  void write(std::string& out, std::vector<Item>& items) {
    write_word(out, items.size());
    for (Item& item : items) write(out, item);
  }

  template <typename Key, typename Value>
  void write(std::string& out, std::map<Key, Value>& map) {
    write_word(out, map.size());
    for (auto& [fixed_key, value] : map) {
      Key key = fixed_key;
      write(out, key);
      write(out, value);
    }
  }

  std::string file_ = std::string(sizeof(format::Header), '\0');
  std::unordered_map<std::string, std::uint32_t> placed_;
};

}  // namespace

std::string encode(const Library& library) {
  Encoder encoder;
  format::Root root{
      .name = library.name, .tuning = library.tuning, .operations = library.operations};
  std::vector<VariantSource> sources = library.variants;
  std::map<std::int64_t, std::int64_t> new_indices;
  for (VariantSource& source : sources) {
    for (format::Step<Text>& step : source.steps) {
      const auto [entry, fresh] = new_indices.emplace(step.kernel, root.kernels.size());
      if (fresh) encoder.add_image(root.kernels.emplace_back(library.kernels[step.kernel]).image);
      step.kernel = entry->second;
    }
  }
  for (VariantSource& source : sources) {
    source.variant.targets = encoder.store(source.targets);
    source.variant.requirements = encoder.store(source.requirements);
  }
  for (VariantSource& source : sources) {
    source.recipe.steps = encoder.store(source.steps);
    source.variant.recipe = encoder.store(source.recipe);
    root.variants.push_back(source.variant);
  }
  return encoder.finish(std::move(root));
}

}  // namespace warpwright::pack
