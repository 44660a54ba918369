#include "lib/fusion/memory_rules.hpp"

#include "lib/footprint.hpp"
#include "lib/status.hpp"

namespace warpwright::fusion {
namespace {

using runtime::fail;
using runtime::Footprint;

Footprint footprint_of(const BoundView& view) {
  Footprint footprint(view.address, view.bytes, view.shape, view.strides, 1);
  footprint.add(view.table_stride, view.table_extent);
  return footprint;
}

// Whether each element of the input is read only by the thread that then writes it.
bool is_in_place(const Signature& signature, const Binding& binding, std::size_t output,
                 std::size_t input) {
  const BoundView& to = binding.views[output];
  const BoundView& from = binding.views[input];
  const auto is_table = [&](std::size_t view) {
    return signature.views[view].kind == Signature::View::Kind::table;
  };
  if (signature.views[input].is_output || is_table(output) || is_table(input) ||
      to.address != from.address || to.bytes != from.bytes || to.strides != from.strides) {
    return false;
  }
  // One thread writes a reduced output, while its team may still be sweeping.
  return (binding.once & bit(output)) == 0 ||
         std::ranges::none_of(signature.outputs, [&](const Signature::Output& other) {
           return (other.uses.views & bit(input)) != 0 && (binding.once & bit(other.view)) == 0;
         });
}

}  // namespace

void check_memory(const Signature& signature, const Binding& binding) {
  std::vector<Footprint> footprints;
  footprints.reserve(binding.views.size());
  for (const BoundView& view : binding.views) footprints.push_back(footprint_of(view));
  for (std::size_t index = 0; index < footprints.size(); ++index) {
    const BoundView& view = binding.views[index];
    if (view.bytes == 0 || footprints[index].is_empty()) continue;
    if (view.address == 0) fail(WW_ERROR_INVALID_ARGUMENT, "the data of '", view.name, "' is null");
    if (view.address % view.bytes != 0) {
      fail(WW_ERROR_INVALID_ARGUMENT, "the data of '", view.name, "' is not aligned to the ",
           view.bytes, " bytes of an element");
    }
  }
  for (const Signature::Output& output : signature.outputs) {
    const Footprint& written = footprints[output.view];
    const std::string_view name = binding.views[output.view].name;
    if (written.may_repeat()) {
      fail(WW_ERROR_INVALID_ARGUMENT, "the strides of the output '", name,
           "' may give two of its elements the same address");
    }
    for (std::size_t other = 0; other < footprints.size(); ++other) {
      if (other == static_cast<std::size_t>(output.view) || binding.views[other].bytes == 0 ||
          !written.may_overlap(footprints[other]) ||
          is_in_place(signature, binding, output.view, other)) {
        continue;
      }
      fail(WW_ERROR_INVALID_ARGUMENT, "the output '", name, "' may overlap '",
           binding.views[other].name, "', and not element for element; write to other memory");
    }
  }
}

}  // namespace warpwright::fusion
