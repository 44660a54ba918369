#include "harness/records.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "support/text.hpp"

namespace warpwright::harness {
namespace {

using Json = nlohmann::ordered_json;

// A spreadsheet would run such a cell, unless it is a number.
bool looks_like_a_formula(const std::string& text) {
  if (text.find_first_of("=+-@\t\r") != 0) return false;
  char* end = nullptr;
  std::strtod(text.c_str(), &end);
  return *end != '\0';
}

std::string csv_text(const Cell& cell) {
  if (const auto* count = std::get_if<int64_t>(&cell)) return std::to_string(*count);
  if (const auto* number = std::get_if<double>(&cell)) {
    return std::isnan(*number) ? "" : fmt::format("{:.6g}", *number);
  }
  std::string text = std::get<std::string>(cell);
  if (looks_like_a_formula(text)) text.insert(text.begin(), '\'');
  if (text.find_first_of(",\"\r\n") == std::string::npos) return text;
  return '"' + join(split(text, '"'), "\"\"") + '"';
}

Json json_of(const Record& record) {
  Json object = Json::object();
  for (const auto& [name, cell] : record) {
    object[name] = std::visit([](const auto& value) { return Json(value); }, cell);
  }
  return object;
}

// The columns that come first, whatever their values.
Words usual_columns(const Schema& schema) {
  Words names = required_extents(schema);
  if (schema.name == "gemm") names.insert(names.begin(), "op");
  if (is_windowed(schema)) {
    names.insert(names.end(), {"h", "w", "r", "s", "pad_h", "pad_w", "stride_h", "stride_w"});
  }
  for (const char* mode : {"pass", "layout"}) {
    if (schema.find_field(mode)) names.emplace_back(mode);
  }
  return names;
}

}  // namespace

Record record_of(Problem problem) {
  problem.data = data_bounded;
  problem.planted = planted_none;
  problem.seed = 0;
  Record record;
  for (const std::string& name : usual_columns(*problem.schema)) {
    const std::optional<size_t> index = problem.schema->find_field(name);
    if (!index) {
      record.emplace_back(name, op_of(problem));
    } else if (const runtime::Field& field = problem.schema->fields[*index]; field.is_of_kind()) {
      record.emplace_back(name, value_text(field, problem[name]));
    } else {
      record.emplace_back(name, problem[name]);
    }
  }
  if (type_field_of(*problem.schema) != nullptr) record.emplace_back("dtype", dtype_of(problem));
  for (const auto& [name, value] : extra_settings(problem)) {
    if (std::ranges::count(record, name, &Record::value_type::first) == 0)
      record.emplace_back(name, value);
  }
  return record;
}

std::string to_csv(const Records& records) {
  std::vector<std::string> columns;
  for (const Record& record : records) {
    for (const auto& [name, cell] : record) {
      if (std::ranges::find(columns, name) == columns.end()) columns.push_back(name);
    }
  }
  std::string text = join(columns, ",") + "\n";
  for (const Record& record : records) {
    std::vector<std::string> cells(columns.size());
    for (const auto& [name, cell] : record) {
      cells[std::ranges::find(columns, name) - columns.begin()] = csv_text(cell);
    }
    text += join(cells, ",") + "\n";
  }
  return text;
}

std::string to_json(const Record& head,
                    const std::vector<std::pair<std::string, Records>>& tables) {
  Json object = json_of(head);
  for (const auto& [name, records] : tables) {
    object[name] = Json::array();
    for (const Record& record : records) object[name].push_back(json_of(record));
  }
  return object.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace warpwright::harness
