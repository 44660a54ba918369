// A catalog on its way from JSON to the binary format.
#pragma once

#include <deque>
#include <filesystem>

#include "lib/catalog/format.hpp"

namespace warpwright::pack {

namespace format = runtime::format;

// A variant with the records that the binary format stores apart from it.
struct VariantSource {
  format::Variant variant;
  std::vector<format::Text> targets;
  std::vector<format::Requirement> requirements;
  format::Recipe recipe;
  std::vector<format::Step<format::Text>> steps;
  bool has_named_epilogue = false;
};

struct NamedExpression {
  // One choice of the operands' types.
  struct Choice {
    format::Text signature;
    std::vector<std::pair<format::Text, std::int64_t>> forms;  // Each with its kernel's index.
  };

  format::Text name;
  std::vector<format::Named> operands;  // The value is "tensor", "float" or "int".
  std::vector<Choice> choices;
};

struct Library {
  format::Text name;
  std::vector<format::Kernel> kernels;
  std::vector<VariantSource> variants;
  std::vector<NamedExpression> expressions;
  std::vector<runtime::Declaration> operations;
  runtime::TuningFile tuning;
  std::vector<format::Compiled> compiled;
  std::deque<std::string> strings;  // What all its Text points into.
};

// Throws Error, naming the file and the variant.
Library read_library(const std::filesystem::path& catalog_json);

// The binary catalog, with the kernels that the variants use.
std::string encode(const Library& library);

}  // namespace warpwright::pack
