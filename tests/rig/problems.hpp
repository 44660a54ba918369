// Problems from one text of settings, in which "operation" is by default gemm.
#pragma once

#include "harness/device/library.hpp"
#include "harness/settings.hpp"
#include "lib/operations/conv.hpp"
#include "lib/operations/gemm.hpp"

namespace warpwright::harness {

// Takes "operation" out of the settings. Only those that are declared need the default library.
inline const Schema& take_operation(Settings& settings) {
  const auto name = settings.extract("operation");
  if (!name || name.mapped() == "gemm") return runtime::gemm_schema();
  if (name.mapped() == "conv") return runtime::conv_schema();
  return runtime::require_schema(operations_in({}), name.mapped());
}

// In each pass, unless the text names one.
inline std::vector<Problem> problems_from(const std::string& text) {
  Settings settings = parse_settings(text);
  const Schema& operation = take_operation(settings);
  return make_problems(operation, settings);
}

inline Problem problem_from(const std::string& text) { return problems_from(text)[0]; }

}  // namespace warpwright::harness
