#include "harness/shapes/shape_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>

#include "harness/shapes/cublaslt_log.hpp"
#include "harness/shapes/table.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace warpwright::harness {
namespace {

using Words = std::vector<std::string>;

bool is_known(const std::string& column, const Words& settings) {
  for (const char* part : {"_us", "variant", "knobs", "_error_"}) {
    if (column.find(part) != std::string::npos) return true;  // One of our own results.
  }
  const Words others = {"", "#", "layout", "suite", "ratio", "spread", "hash"};
  return std::ranges::count(settings, column) + std::ranges::count(others, column) > 0;
}

// Passing over "dtpye" or "transa" in silence would time the wrong product.
void check_columns(const Table& table, const std::string& file, const Words& settings) {
  for (const std::string& column : table.columns()) {
    if (is_known(column, settings)) continue;
    const std::string meant = closest(column, settings);
    const bool is_near = column.size() >= 5 && meant.size() >= 5 && meant[0] == column[0];
    if (!is_near || std::ranges::count(table.columns(), meant) > 0) {
      fmt::print(stderr, "{}: note: the column '{}' is not a setting, and is ignored\n", file,
                 column);
      continue;
    }
    throw Error(SourceLocation{file}, fmt::format("the column '{}' is not a setting", column),
                {fmt::format("did you mean '{}'? If not, rename or remove it", meant)});
  }
}

Words required_columns(const std::string& operation) {
  if (operation == "gemm") return {"m", "n", "k"};
  return operation == "conv" ? Words{"n", "c", "k", "w"} : Words{"n", "c", "w"};
}

Settings settings_of(const Table& table, const Table::Row& row, Settings settings) {
  const std::string operation = settings.at("operation");
  for (const std::string& name : setting_names(operation)) {
    if (name == "m" || name == "n" || name == "k") settings.erase(name);
    if (is_count_setting(operation, name)) {
      if (const auto count = table.count(row, name)) settings[name] = std::to_string(*count);
    } else if (auto word = table.word(row, name)) {
      std::ranges::replace(*word, ',', '.');  // A decimal comma in alpha or beta.
      settings[name] = *word;
    }
  }
  // In a product, `layout` is another name for `op`.
  const auto layout = table.word(row, "layout");
  if (operation == "gemm" && layout && !table.word(row, "op")) settings["op"] = *layout;
  return settings;
}

std::vector<Shape> logged_shapes(std::string_view text, const std::string& file,
                                 const std::string& suite, const Settings& defaults) {
  const LoggedProducts products = parse_cublaslt_log(text, defaults);
  for (const std::string& reason : products.skipped) {
    fmt::print(stderr, "{}: note: calls were skipped, first at {}\n", file, reason);
  }
  if (products.problems.empty()) {
    throw Error(SourceLocation{file}, "this cuBLASLt log has no product that can be used",
                {"products are logged with CUBLASLT_LOG_LEVEL=2 or above"});
  }
  std::vector<Shape> shapes;
  shapes.reserve(products.problems.size());
  for (const Problem& problem : products.problems) shapes.push_back({suite, problem});
  return shapes;
}

}  // namespace

std::vector<Shape> parse_shapes(std::string_view bytes, const std::string& file,
                                Settings defaults) {
  const std::string suite = std::filesystem::path(file).stem();
  const std::string operation = defaults.emplace("operation", "gemm").first->second;
  if (const std::string text = normalize_text(bytes);
      operation == "gemm" && is_cublaslt_log(text)) {
    return logged_shapes(text, file, suite, defaults);
  }
  const Table table(bytes, file, required_columns(operation));
  check_columns(table, file, setting_names(operation));
  std::vector<Shape> shapes;
  for (const Table::Row& row : table.rows()) {
    try {
      for (const Problem& problem : make_problems(settings_of(table, row, defaults))) {
        shapes.push_back({table.word(row, "suite").value_or(suite), problem});
      }
    } catch (const std::invalid_argument& complaint) {
      throw Error(table.where(row), complaint.what(), {"to skip a row, start it with #"});
    }
  }
  if (shapes.empty()) throw Error(SourceLocation{file}, "there are no shapes under the header");
  return shapes;
}

std::vector<Shape> read_shapes(const std::string& path, const Settings& defaults) {
  const std::vector<uint8_t> bytes = read_bytes(path);
  return parse_shapes(std::string(bytes.begin(), bytes.end()), path, defaults);
}

}  // namespace warpwright::harness
