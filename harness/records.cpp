#include "harness/records.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <nlohmann/json.hpp>

#include "harness/window.hpp"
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

// A problem in two dimensions has all the usual columns, whatever their values.
Record record_of_window(const Problem& problem) {
  const Window window(problem.windowed.value());
  Record record = {{"n", window.n}, {"c", window.input[0]}};
  if (!window.is_pooling) record.emplace_back("k", window.output[0]);
  record.insert(record.end(), {{"h", window.input[2]},
                               {"w", window.input[3]},
                               {"r", window.taps[2]},
                               {"s", window.taps[3]},
                               {"pad_h", window.pad[2]},
                               {"pad_w", window.pad[3]},
                               {"stride_h", window.stride[2]},
                               {"stride_w", window.stride[3]},
                               {"pass", op_of(problem)},
                               {"layout", std::string(runtime::layout_names[window.layout])},
                               {"dtype", dtype_of(problem)}});
  for (const auto& [name, value] : extra_settings(problem)) {
    if (std::ranges::count(record, name, &Record::value_type::first) == 0)
      record.emplace_back(name, value);
  }
  return record;
}

}  // namespace

Record record_of(Problem problem) {
  problem.data = data_bounded;
  problem.planted = planted_none;
  problem.seed = 0;
  if (problem.windowed) return record_of_window(problem);
  Record record = {{"op", op_of(problem)},
                   {"m", problem.m},
                   {"n", problem.n},
                   {"k", problem.k},
                   {"dtype", dtype_of(problem)}};
  for (const auto& [name, value] : extra_settings(problem)) record.emplace_back(name, value);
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
