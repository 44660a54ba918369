// The binary catalog (.wwcat): a Header, then records, strings and kernel images, which refer to
// each other by 32-bit offsets from the start of the file. Little-endian.
//
// A record is its fields in the order of its fields() function, which the packer and the reader
// share. A number has the size of its type. Text is an offset and a length, and a zero byte follows
// it in the file. A list or map is a 32-bit count and then its items. Stored<T> is an offset.
// Expressions stay text: equal ones are stored once, and few are ever parsed. What selection needs
// of them is there a second time, compiled.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <tuple>
#include <vector>

#include "lib/schema/declaration.hpp"
#include "lib/tuning/tuning_file.hpp"

namespace warpwright::runtime::format {

inline constexpr std::array<char, 8> magic = {'W', 'W', 'C', 'A', 'T', 'L', 'O', 'G'};
inline constexpr std::uint32_t version = 4;  // Earlier ones are still read.
inline constexpr std::size_t image_alignment = 16;

struct Header {
  std::array<char, 8> magic;
  std::uint32_t version;
  std::uint32_t root;  // The offset of the Root.
  std::uint64_t bytes;
};

using Text = std::string_view;

// A record that is decoded only when it is wanted.
template <typename Record>
struct Stored {
  std::uint32_t offset = 0;
};

struct Named {
  Text name;
  Text value;
};

struct Requirement {
  Text test;
  Text reason;
};

struct Knob {
  Text name;
  std::vector<std::int64_t> values;

  bool operator==(const Knob&) const = default;
};

enum class ArgumentType : std::int64_t { ptr, u32, i32, u64, i64, f32, tensor_map };
inline constexpr Text argument_type_names[] = {"ptr", "u32", "i32",       "u64",
                                               "i64", "f32", "tensor_map"};

// These three hold text in the file, and graph nodes once compiled.
template <typename Expression>
struct TensorMap {
  Expression when{}, element{}, swizzle{}, l2_promotion{};
  std::vector<Expression> extents, strides, box, element_strides, lower, upper;

  bool is_im2col() const { return !lower.empty() || !upper.empty(); }
};

template <typename Expression>
struct Argument {
  Text name;
  ArgumentType type{};
  Expression value{};                      // For a pointer or a tensor map, which pointer.
  Expression offset{};                     // Only for those.
  std::vector<TensorMap<Expression>> map;  // One for a tensor map, else none.
};

template <typename Expression>
struct Step {
  std::int64_t kernel = 0;  // An index into Root::kernels.
  Expression when{}, shared_bytes{}, dependent{};
  std::array<Expression, 3> grid{}, block{}, cluster{};
  std::vector<Argument<Expression>> arguments;
};

struct Recipe {
  std::vector<Knob> knobs;  // First, so that they can be read alone.
  std::vector<Named> definitions, workspace, cost;
  Stored<std::vector<Step<Text>>> steps;
};

struct Variant {
  Text name, family, operation, hash, summation;
  std::array<std::int64_t, 3> tile{};
  Stored<std::vector<Text>> targets;
  Stored<std::vector<Requirement>> requirements;
  Stored<Recipe> recipe;
  std::vector<NamedNumber> tile_fields;        // The fields that `tile` gives the first sizes of.
  std::vector<NamedNumber> epilogue_operands;  // Each one's shape and type.
  bool is_reference = false;
  bool has_cost = true;
};

struct Kernel {
  Text name;
  Text image;
};

// Variants that are for the same kinds of problem and the same devices. One Program
// (lib/expression/program.hpp) of the problem and the device computes what few knobs bear on, and
// then each variant's own the rest, for a setting at a time (lib/catalog/division.hpp).
struct Shortlist {
  // The first results of a variant's program. Its cost terms follow.
  enum Column : std::uint8_t { legal, only_if_tuned, workspace_bytes, first_term };
  struct Member {
    Text variant;
    std::vector<Text> terms;
    Text settings;  // Words: those that may be legal.
    // Words: slots of the shortlist's program. For each setting, whether it passes the tests there;
    // for each setting, its first inputs; and the other inputs.
    Text gates, varying, common;
    Text program;
    Text results;  // Words: slots of that.
  };

  Text program;
  std::vector<Member> members;
};

// Says which of an operation's shortlists are for a kind of problem and a device.
struct Screen {
  struct Entry {
    std::int64_t passes = 0;  // A slot of the program.
    Stored<std::vector<Text>> targets;
    Stored<Shortlist> shortlist;
  };

  Text program;
  std::vector<Entry> entries;
};

// Offsets in its records count from the start of `bytes`, so a selection touches few pages.
struct Compiled {
  Text operation;
  Text bytes;
  Stored<Screen> screen;
};

struct Root {
  Text name;
  std::vector<Kernel> kernels;
  std::vector<Variant> variants;
  TuningFile tuning;
  // Those of its variants, as it knew them. Of a built-in one, only the fields.
  std::vector<Declaration> operations;
  std::vector<Compiled> compiled;
};

inline auto fields(Named& r) { return std::tie(r.name, r.value); }
inline auto fields(Requirement& r) { return std::tie(r.test, r.reason); }
inline auto fields(Knob& r) { return std::tie(r.name, r.values); }
inline auto fields(TensorMap<Text>& r) {
  return std::tie(r.when, r.element, r.swizzle, r.l2_promotion, r.extents, r.strides, r.box,
                  r.element_strides, r.lower, r.upper);
}
inline auto fields(Argument<Text>& r) { return std::tie(r.name, r.type, r.value, r.offset, r.map); }
inline auto fields(Step<Text>& r) {
  return std::tie(r.kernel, r.when, r.shared_bytes, r.dependent, r.grid, r.block, r.cluster,
                  r.arguments);
}
inline auto fields(Recipe& r) {
  return std::tie(r.knobs, r.definitions, r.workspace, r.cost, r.steps);
}
inline auto fields(Variant& r) {
  return std::tie(r.name, r.family, r.operation, r.hash, r.summation, r.tile, r.targets,
                  r.requirements, r.recipe);
}
inline auto fields(Kernel& r) { return std::tie(r.name, r.image); }
inline auto fields(Root& r) { return std::tie(r.name, r.kernels, r.variants, r.tuning); }
inline auto fields(Shortlist::Member& r) {
  return std::tie(r.variant, r.terms, r.settings, r.gates, r.varying, r.common, r.program,
                  r.results);
}
inline auto fields(Shortlist& r) { return std::tie(r.program, r.members); }
inline auto fields(Screen::Entry& r) { return std::tie(r.passes, r.targets, r.shortlist); }
inline auto fields(Screen& r) { return std::tie(r.program, r.entries); }
inline auto fields(Compiled& r) { return std::tie(r.operation, r.bytes, r.screen); }
inline auto fields(Place& r) { return std::tie(r.task, r.coordinates); }
inline auto fields(GpuKey& r) { return std::tie(r.name, r.sm_count); }
inline auto fields(Winner& r) {
  return std::tie(r.variant, r.hash, r.knobs, r.median_us, r.spread_us);
}
inline auto fields(Feature& r) { return std::tie(r.kind, r.name); }
inline auto fields(Correction::Question& r) { return std::tie(r.feature, r.threshold); }
inline auto fields(Correction::Tree& r) { return std::tie(r.questions, r.leaves); }
inline auto fields(Correction& r) { return std::tie(r.features, r.trees); }
inline auto fields(TermWeights::value_type& r) { return std::tie(r.first, r.second); }
inline auto fields(CostModel& r) { return std::tie(r.families, r.variants); }
inline auto fields(GpuTuning& r) { return std::tie(r.compute_capability, r.winners, r.model); }
inline auto fields(NamedNumber& r) { return std::tie(r.name, r.number); }
inline auto fields(Field& r) {
  return std::tie(r.name, r.role, r.value, r.values, r.shown, r.least, r.most, r.trials);
}
inline auto fields(Tensor& r) {
  return std::tie(r.name, r.access, r.type, r.extents, r.strides, r.alignment, r.when, r.may_be,
                  r.flag, r.fill, r.fill_bound);
}
inline auto fields(Scalar& r) {
  return std::tie(r.name, r.type, r.has_default, r.default_value, r.trials);
}
inline auto fields(Rule& r) { return std::tie(r.test, r.message, r.values); }
inline auto fields(Declaration& r) {
  return std::tie(r.name, r.fields, r.tensors, r.scalars, r.rules, r.work);
}

// These follow a record's other fields.
inline auto fields_since_version_2(Variant& r) {
  return std::tie(r.tile_fields, r.epilogue_operands, r.is_reference, r.has_cost);
}
inline auto fields_since_version_2(Root& r) { return std::tie(r.operations); }
inline auto fields_since_version_3(Winner& r) { return std::tie(r.rival_us, r.place); }
inline auto fields_since_version_3(CostModel& r) { return std::tie(r.corrections); }
inline auto fields_since_version_3(Root& r) { return std::tie(r.compiled); }

}  // namespace warpwright::runtime::format
