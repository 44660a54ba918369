#include "asm/isa/symbol.hpp"

#include <array>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "support/error.hpp"

namespace warpwright::sass {
namespace {

// Names sit in pages that never move, so reading one needs no lock.
class SymbolTable {
 public:
  SymbolTable() { intern(""); }

  uint32_t intern(std::string_view text) {
    const std::lock_guard lock(mutex_);
    if (const auto found = ids_.find(text); found != ids_.end()) return found->second;
    const auto id = static_cast<uint32_t>(ids_.size());
    if (id / page_size == pages_.size()) throw Error(Failure::bad_input, "too many distinct names");
    auto& page = pages_[id / page_size];
    if (!page) page = std::make_unique<Page>();
    ids_.emplace((*page)[id % page_size] = text, id);
    return id;
  }

  std::string_view text(uint32_t id) const { return (*pages_[id / page_size])[id % page_size]; }

 private:
  static constexpr size_t page_size = 4096;
  using Page = std::array<std::string, page_size>;

  std::mutex mutex_;
  std::unordered_map<std::string_view, uint32_t> ids_;
  std::array<std::unique_ptr<Page>, 4096> pages_;
};

SymbolTable& symbol_table() {
  static SymbolTable table;
  return table;
}

}  // namespace

Symbol::Symbol(std::string_view text) : id_(symbol_table().intern(text)) {}

std::string_view Symbol::text() const { return symbol_table().text(id_); }

}  // namespace warpwright::sass
