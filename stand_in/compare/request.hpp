// What `warpwright compare` asks of its library within the program, and what it hears back.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

namespace warpwright::stand_in {

// Holds the request, as JSON.
inline constexpr const char* comparison_variable = "WARPWRIGHT_COMPARISON";
// A line of the journal that has this in it tells of results that differ.
inline constexpr const char* difference_label = "DIFFERENT";

struct ComparisonRequest {
  std::string cubin;  // Paths.
  std::string journal;
  std::vector<std::string> kernels;
  int launches = 1;  // So many of each kernel are compared.
  std::string type = "f32";
  double tolerance = 0;
};

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(ComparisonRequest, cubin, journal, kernels, launches, type,
                                   tolerance)

}  // namespace warpwright::stand_in
