#include "lib/schema/growth.hpp"

#include <algorithm>

#include "lib/status.hpp"

namespace warpwright::runtime {
namespace {

const Field* find_field(const Declaration& operation, const std::string& name) {
  const auto found = std::ranges::find(operation.fields, name, &Field::name);
  return found == operation.fields.end() ? nullptr : &*found;
}

bool has_value(const Field& field, const NamedNumber& value) {
  return std::ranges::count(field.values, value) > 0;
}

}  // namespace

std::string conflict_between(const Declaration& earlier, const Declaration& later) {
  for (const Field& field : earlier.fields) {
    const Field* same = find_field(later, field.name);
    const auto is_kept = [&](const NamedNumber& value) { return has_value(*same, value); };
    if (same == nullptr || same->role != field.role ||
        !std::ranges::all_of(field.values, is_kept)) {
      return concat("the field '", field.name, "'");
    }
  }
  for (const Field& field : later.fields) {
    if (field.value.empty() && find_field(earlier, field.name) == nullptr) {
      return concat("the field '", field.name, "'");
    }
  }
  for (std::size_t index = 0; index < earlier.tensors.size(); ++index) {
    const Tensor& tensor = earlier.tensors[index];
    if (index >= later.tensors.size() || later.tensors[index].name != tensor.name ||
        later.tensors[index].access != tensor.access) {
      return concat("the tensor '", tensor.name, "'");
    }
  }
  // A catalog records only the fields of a built-in operation.
  if (earlier.tensors.empty()) return "";
  for (std::size_t index = earlier.tensors.size(); index < later.tensors.size(); ++index) {
    if (later.tensors[index].when == "1")
      return concat("the tensor '", later.tensors[index].name, "'");
  }
  const auto is_alike = [](const Scalar& a, const Scalar& b) {
    return a.name == b.name && a.type == b.type;
  };
  return std::ranges::equal(earlier.scalars, later.scalars, is_alike) ? "" : "the scalars";
}

Growth::Growth(const Declaration& known, const Declaration& present) {
  const auto guard = [this](Formula test, const std::string& novelty) {
    guards.push_back({std::move(test), concat("its library is older than ", novelty,
                                              "; generate it again with a family that has that")});
  };
  for (const Field& field : present.fields) {
    const Field* old = find_field(known, field.name);
    if (old == nullptr) {
      names.insert(field.name);
      if (field.role != WW_FIELD_DERIVED) {
        guard(concat(field.name, " == (", field.value, ")"), concat("the field ", field.name));
      }
    } else if (field.least < old->least || field.most > old->most) {
      guard(concat(field.name, " >= ", old->least, " && ", field.name, " <= ", old->most),
            concat("this value of ", field.name));
    }
    for (const NamedNumber& value : field.values) {
      if (old != nullptr && has_value(*old, value)) continue;
      names.insert(value.name);
      if (old == nullptr) continue;
      guard(concat(field.name, " != ", value.number), concat(field.name, " = ", value.name));
    }
  }
  for (std::size_t index = known.tensors.size(); index > 0 && index < present.tensors.size();
       ++index) {
    const Tensor& tensor = present.tensors[index];
    names.insert(tensor.name);
    guard(concat("!(", tensor.when, ")"), concat("the tensor ", tensor.name));
  }
  for (const Rule& rule : known.rules) {
    if (std::ranges::count(present.rules, rule.test, &Rule::test) > 0) continue;
    guard(rule.test, concat("problems that break the rule ", rule.test));
  }
}

}  // namespace warpwright::runtime
