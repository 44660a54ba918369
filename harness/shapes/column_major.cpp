#include "harness/shapes/column_major.hpp"

#include <algorithm>

namespace warpwright::harness {

Settings from_column_major(const Settings& product) {
  static const Settings counterparts = parse_settings(
      "m=n,n=m,lda=ldb,ldb=lda,stride_a=stride_b,stride_b=stride_a,align_a=align_b,align_b=align_a,"
      "scale_mode_a=scale_mode_b,scale_mode_b=scale_mode_a");
  Settings exchanged;
  for (const auto& [name, value] : product) {
    exchanged[counterparts.contains(name) ? counterparts.at(name) : name] = value;
  }
  if (product.contains("op")) std::ranges::reverse(exchanged["op"]);
  if (product.contains("bias_axis") && product.at("bias_axis").starts_with("per_")) {
    exchanged["bias_axis"] = product.at("bias_axis") == "per_row" ? "per_column" : "per_row";
  }
  // For tf32 and f32_split, dtype names the arithmetic, and both operands are f32.
  if (product.contains("dtype") && product.contains("type_b") && product.at("type_b") != "f32") {
    std::swap(exchanged["dtype"], exchanged["type_b"]);
    exchanged.erase("type_a");
  }
  return exchanged;
}

}  // namespace warpwright::harness
