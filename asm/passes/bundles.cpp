#include "asm/passes/bundles.hpp"

#include <fmt/core.h>

#include <map>

#include "asm/passes/partition.hpp"
#include "asm/syntax/printer.hpp"

namespace warpwright::sass {
namespace {

// Calls `visit` with each access of the node and the values of its registers.
template <typename Visit>
void for_each_access(const Code& code, const Liveness& liveness, int node, Visit visit) {
  const int* values = liveness.touched[node].data();
  for (const Access& access : code.nodes[node].accesses) {
    visit(access, values);
    values += access.width;
  }
}

void require_alignment(Bundle& bundle, const Access& access, const Code& code, int node) {
  const int element = access.first.index;
  if ((element - bundle.aligned_element) % std::min(access.alignment, bundle.alignment) != 0) {
    Register other = access.first;
    other.index = bundle.aligned_element;
    throw Error(code.locate(node),
                fmt::format("'{}' must be at a multiple of {} here, but another wide operand puts "
                            "'{}' at a multiple of {}",
                            to_string(access.first, &code.kernel), access.alignment,
                            to_string(other, &code.kernel), bundle.alignment),
                {"copy the values to a variable of their own"});
  }
  if (access.alignment <= bundle.alignment) return;
  bundle.alignment = access.alignment;
  bundle.aligned_element = element;
}

}  // namespace

std::vector<Bundle> find_bundles(const Code& code, const Liveness& liveness) {
  Partition partition(liveness.values.size());
  for (int node = 0; node < code.size(); ++node) {
    for_each_access(code, liveness, node, [&](const Access& access, const int* values) {
      for (int offset = 1; offset < access.width; ++offset) {
        partition.join(values[0], values[offset]);
      }
    });
  }
  const std::vector<int> bundle_of = partition.number_parts();
  std::vector<Bundle> bundles;
  for (int index = 0; index < std::ssize(liveness.values); ++index) {
    const Value& value = liveness.values[index];
    if (bundle_of[index] == std::ssize(bundles)) {
      bundles.push_back({.file = value.name.file, .lowest = value.name.index});
    }
    Bundle& bundle = bundles[bundle_of[index]];
    bundle.values.push_back(index);
    bundle.lowest = std::min<int>(bundle.lowest, value.name.index);
    bundle.highest = std::max<int>(bundle.highest, value.name.index);
    for (const Span& span : value.spans) bundle.length += span.last - span.first + 1;
  }
  for (int node = 0; node < code.size(); ++node) {
    for_each_access(code, liveness, node, [&](const Access& access, const int* values) {
      if (!liveness.values[values[0]].name.is_named()) return;
      require_alignment(bundles[bundle_of[values[0]]], access, code, node);
    });
  }
  std::erase_if(bundles, [&](const Bundle& bundle) {
    return !liveness.values[bundle.values.front()].name.is_named();
  });
  return bundles;
}

std::vector<std::vector<Rival>> find_rivals(const Code& code, const Liveness& liveness) {
  std::map<std::pair<int, int>, double> costs;
  for (const Block& block : code.blocks) {
    std::array<int, 3> last_read{-1, -1, -1};  // By slot.
    for (int node = block.begin; node < block.end; ++node) {
      if (!uses_reuse_cache(code.nodes[node].kind)) continue;
      std::vector<int> fetched;
      for_each_access(code, liveness, node, [&](const Access& access, const int* values) {
        if (access.slot == SourceSlot::none || access.width != 1) return;
        int& previous = last_read[static_cast<int>(access.slot)];
        if (previous != values[0]) fetched.push_back(values[0]);
        previous = values[0];
      });
      // Pipes that take an instruction every other cycle have time for two reads from one bank.
      const double cycles = code.nodes[node].kind.pipe == Pipe::fma ? 1.0 / 2 : 1.0 / 16;
      for (const int a : fetched) {
        for (const int b : fetched) {
          if (a != b) costs[{a, b}] += cycles * code.frequency(node);
        }
      }
    }
  }
  std::vector<std::vector<Rival>> rivals(liveness.values.size());
  for (const auto& [pair, cycles] : costs) rivals[pair.first].push_back({pair.second, cycles});
  return rivals;
}

}  // namespace warpwright::sass
