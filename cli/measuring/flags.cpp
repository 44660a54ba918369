#include "cli/measuring/flags.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <stdexcept>

#include "cli/outputs.hpp"
#include "lib/operations/gemm.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace warpwright::cli {
namespace {

// "5x7" gives the last two of the three `names` their values.
void set_extents(const char* option, const std::string& text, const std::string& names,
                 harness::Settings& settings) {
  const std::vector<std::string> extents = split(text, 'x');
  if (extents.empty() || extents.size() > names.size()) {
    throw std::invalid_argument(
        fmt::format("{} is '{}', but must be one to three extents, such as 7x7", option, text));
  }
  for (size_t index = 0; index < extents.size(); ++index) {
    settings[names.substr(names.size() - extents.size() + index, 1)] = extents[index];
  }
}

harness::Settings settings_of(const ShapeFlags& flags, harness::Settings settings) {
  for (const auto& [name, value] : harness::parse_settings(join(flags.settings, ","))) {
    settings[name] = value;
  }
  for (const auto& [name, value] : flags.named) {
    if (value) settings[name] = *value;
  }
  if (flags.image) set_extents("--image", *flags.image, "dhw", settings);
  if (flags.filter) set_extents("--filter", *flags.filter, "trs", settings);
  if (flags.operations[0]->name == "gemm" && settings.contains("layout")) {  // Another name for op.
    settings.emplace("op", settings.extract("layout").mapped());
  }
  return settings;
}

void check_one_source(const ShapeFlags& flags, const harness::Settings& settings) {
  const harness::Schema& schema = *flags.operations[0];
  const harness::Words extents = harness::required_extents(schema);
  const auto is_set = [&](const std::string& name) { return settings.contains(name); };
  const auto is_option = [&](const std::string& name) {
    return flags.named.contains(name) && flags.named.at(name);
  };
  if (flags.files.empty()
          ? std::ranges::all_of(extents, is_set)
          : !flags.image && !flags.filter && std::ranges::none_of(extents, is_option)) {
    return;
  }
  const std::string options = schema.name == "gemm" || schema.name == "linear"
                                  ? "all of -m, -n and -k"
                              : harness::is_windowed(schema)
                                  ? fmt::format("-{}, --image and --filter", join(extents, ", -"))
                                  : fmt::format("--set {}=...", join(extents, "=...,"));
  throw Error(Failure::bad_input, "give either --shapes FILE, or " + options);
}

// A file's rows that name their own type would otherwise come once for each --dtype.
void append_new(std::vector<harness::Shape>& shapes, const std::vector<harness::Shape>& more,
                std::vector<std::string>& earlier) {
  const auto known = static_cast<std::ptrdiff_t>(earlier.size());
  for (const harness::Shape& shape : more) {
    const std::string name = shape.suite + harness::describe(shape.problem);
    if (std::count(earlier.begin(), earlier.begin() + known, name) > 0) continue;
    earlier.push_back(name);
    shapes.push_back(shape);
  }
}

}  // namespace

void ShapeFlags::add_to(Options& options) {
  options
      .positional("OPERATION", operation,
                  "such as gemm, conv, attention or norm, or one that --catalog declares")
      .required(false);
  options.value("shapes", files, "FILE", "a CSV file with a shape in each row; may be repeated");
  options.value("dtype", dtype_lists, "TYPE[,TYPE]",
                "for a product: " + join(harness::dtype_names(runtime::gemm_schema()), ", ") +
                    ", w4a16, e4m3_block");
  options.value("m,m", named["m"], "ROWS", "one product's rows of D");
  options.value("n,n", named["n"], "COUNT",
                "its columns; or the batch of a convolution or pooling");
  options.value("k,k", named["k"], "COUNT", "the length of its sums; or the output channels");
  options.value("op", named["op"], "OP", "whether A and B are transposed")
      .one_of({"nn", "nt", "tn", "tt"});
  options.value("batch", named["batch"], "COUNT",
                "products in a batch; or images, overriding a file's n");
  options.value("c,c", named["c"], "COUNT", "the input channels");
  options.value("image", image, "[[Dx]Hx]W", "the input's extents");
  options.value("filter", filter, "[[Tx]Rx]S", "the filter's extents, or the pooling window's");
  options.value("pad", named["pad"], "COUNT", "along each of those axes");
  options.value("stride", named["stride"], "COUNT", "likewise");
  options.value("pass", named["pass"], "PASS",
                "forward, input_gradient or filter_gradient; by default all");
  options.value("layout", named["layout"], "LAYOUT",
                "channels_last (the default), channels_first or batch_last");
  options.value("mode", named["mode"], "MODE",
                "of a pooling: max (the default), average, average_with_padding, l2 or lp");
  options.value("set", settings, "NAME=VALUE[,...]",
                "any field or scalar of the operation, such as beta, lda, groups or activation");
}

void ShapeFlags::find_operation(const std::vector<std::string>& catalogs) {
  operations = harness::operations_in(catalogs);
  // A quantized product is a layer.
  const auto types = split(join(dtype_lists, ","), ',');
  if (std::ranges::any_of(types, harness::is_quantized) &&
      (operation == "gemm" || (operation.empty() && given()))) {
    operation = "linear";
  }
  if (operation.empty()) return;
  harness::Words names;
  for (const harness::Schema* schema : operations) names.push_back(schema->name);
  std::erase_if(operations,
                [&](const harness::Schema* schema) { return schema->name != operation; });
  if (!operations.empty()) return;
  throw Error(Failure::bad_input,
              fmt::format("OPERATION is '{}', but must be one of {}", operation, join(names, ", ")),
              {"--catalog DIR loads a library that declares others"});
}

bool ShapeFlags::given() const {
  return !files.empty() || !settings.empty() || image || filter ||
         std::ranges::any_of(named, [](const auto& entry) { return entry.second.has_value(); });
}

bool ShapeFlags::sets(const std::string& name) const {
  return harness::parse_settings(join(settings, ","))
      .contains(harness::own_setting(*operations[0], name));
}

void ShapeFlags::check_output(const std::string& path) const {
  check_writable(path);
  for (const std::string& file : files) require_other_file(path, file);
}

std::vector<std::string> ShapeFlags::dtypes() const {
  std::vector<std::string> all = split(join(dtype_lists, ","), ',');
  harness::Words known;
  for (const harness::Schema* schema : operations) {
    for (const std::string& dtype : harness::dtype_names(*schema)) {
      if (std::ranges::count(known, dtype) == 0) known.push_back(dtype);
    }
  }
  for (const std::string& dtype : all) {
    if (std::ranges::count(known, dtype) > 0) continue;
    throw Error(Failure::bad_input, known.empty()
                                        ? operation + " has no type for --dtype to set"
                                        : fmt::format("--dtype is '{}', but must be one of {}",
                                                      dtype, join(known, ", ")));
  }
  return all;
}

std::vector<harness::Shape> ShapeFlags::read(int data) const {
  const harness::Schema& schema = *operations[0];
  std::vector<harness::Shape> shapes;
  std::vector<std::string> earlier;
  try {
    harness::Settings each =
        settings_of(*this, {{harness::own_setting(schema, "data"), harness::data_names()[data]}});
    check_one_source(*this, each);
    for (const std::string& dtype : dtype_lists.empty() ? std::vector<std::string>{""} : dtypes()) {
      if (!dtype.empty()) each["dtype"] = dtype;
      if (files.empty()) {
        for (const harness::Problem& problem : harness::make_problems(schema, each))
          shapes.push_back({"shape", problem});
      }
      for (const std::string& file : files) {
        append_new(shapes, harness::read_shapes(file, schema, each), earlier);
      }
    }
  } catch (const std::invalid_argument& complaint) {
    throw Error(Failure::bad_input, complaint.what());
  }
  return shapes;
}

void RigFlags::add_device_to(Options& options) {
  options.value("device", device, "DEVICE", "by default WARPWRIGHT_DEVICE, else the GPU")
      .one_of({"gpu", "emulator"});
  options.value(
      "chip", chip, "CHIP",
      "such as sm_86: the chip to emulate; on a GPU, only that chip's variants, within its limits");
  options.value("catalog", library.catalogs, "DIR",
                "a library from 'warpwright generate', instead of the default; may be repeated");
}

void RigFlags::add_to(Options& options) {
  add_device_to(options);
  options.value("tuning", library.tuning, "FILE", "a file from 'warpwright tune'; may be repeated");
  options.value("variant", library.variants, "GLOB",
                "only the variants that match; may be repeated");
  options.value("knobs", library.knobs, "NAME=VALUE[,...]",
                "only the candidates with these launch parameters");
}

void RigFlags::check_output(const std::string& path) const {
  for (const std::string& file : library.tuning) require_other_file(path, file);
}

std::string RigFlags::as_flags() const {
  std::string flags = device.empty() ? "" : " --device " + device;
  if (!chip.empty()) flags += " --chip " + chip;
  for (const std::string& catalog : library.catalogs) flags += " --catalog " + catalog;
  return flags;
}

void convert(const std::string& text, Shard& shard) {
  const char* const expected = "i/n, with i from 0 to n - 1";
  const std::vector<std::string> parts = split(text, '/');
  if (parts.size() != 2) throw std::invalid_argument(expected);
  convert(parts[0], shard.index);
  convert(parts[1], shard.count);
  if (shard.index >= shard.count) throw std::invalid_argument(expected);
}

void convert(const std::string& text, Seconds& seconds) {
  const size_t unit = text.empty() ? text.npos : std::string_view("smh").find(text.back());
  convert(text.substr(0, text.size() - (unit == text.npos ? 0 : 1)), seconds.value);
  seconds.value *= unit == 1 ? 60 : unit == 2 ? 3600 : 1;
  if (!(seconds.value > 0)) throw std::invalid_argument("a time above 0, such as 90, 10m or 2h");
}

void check_writable(const std::string& path) {
  namespace fs = std::filesystem;
  if (path.empty()) return;
  std::error_code ignored;
  fs::path existing = fs::absolute(path);
  while (!fs::exists(existing, ignored) && existing.has_relative_path()) {
    existing = existing.parent_path();
  }
  const bool is_itself = existing == fs::absolute(path);
  if (fs::is_directory(existing, ignored) == is_itself || access(existing.c_str(), W_OK) != 0) {
    throw Error(SourceLocation{path}, "this cannot be written as a file",
                {"choose a file in a folder that you may write to"});
  }
}

}  // namespace warpwright::cli
