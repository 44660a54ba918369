// What must hold for any catalog: it is read and chosen from, or refused with a status.
#pragma once

#include "lib/selection/selector.hpp"

namespace warpwright::runtime {

// Lets only a StatusError pass for a refusal.
template <class Action>
void may_refuse(Action action) {
  try {
    action();
  } catch (const StatusError&) {
    return;
  }
}

// Every field that has no default is 64, and every type is `type`.
inline Problem plain_problem(const Schema& schema, ww_type type) {
  Problem problem(schema);
  for (size_t index = 0; index < schema.fields.size(); ++index) {
    const Field& field = schema.fields[index];
    if (field.value.empty()) problem.values[index] = field.role == WW_FIELD_TYPE ? type : 64;
  }
  return resolve(problem);
}

inline void survive_catalog(std::span<const uint8_t> input) {
  may_refuse([&] {
    const ww_catalog catalog{input.data(), input.size()};
    const auto set = std::make_shared<const VariantSet>(std::array{&catalog});
    for (const Variant& variant : set->variants()) {
      may_refuse([&] { variant.error_growth(), variant.steps(); });
    }
    const Selector selector(set, set->catalogs()[0].root.tuning);
    const DeviceInfo device = known_device("h100");
    for (const Schema* schema : set->schemas()) {
      for (const ww_type type : {WW_TYPE_F32, WW_TYPE_F16}) {
        may_refuse([&] {
          const Problem problem = plain_problem(*schema, type);
          tensor_shapes(parse_problem(to_text(problem), set->schemas()));
          selector.choose(problem, device, {});
        });
      }
    }
  });
}

}  // namespace warpwright::runtime
