#include "harness/shapes/table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <utility>

#include "harness/shapes/plain_text.hpp"
#include "support/text.hpp"

namespace warpwright::harness {
namespace {

// A line that starts with # is a comment, unless # heads a column of row numbers, or starts a
// spreadsheet's error value.
bool is_comment(std::string_view rest, char delimiter) {
  const char ends[] = {delimiter, '\n', '\0'};
  const std::string_view cell = rest.substr(0, rest.find_first_of(ends));
  if (cell == "#") return delimiter == ' ' || !rest.substr(1).starts_with(delimiter);
  constexpr std::string_view errors[] = {"#N/A",   "#REF!", "#VALUE!", "#DIV/0!",
                                         "#NAME?", "#NUM!", "#NULL!",  "#SPILL!"};
  return rest.starts_with('#') && std::ranges::count(errors, trim(cell)) == 0;
}

// One record a row; a quoted cell may hold delimiters, doubled quotes and line breaks.
std::vector<Table::Row> split_rows(std::string_view text, char delimiter) {
  std::vector<Table::Row> rows;
  int line = 1;
  size_t line_start = 0;
  Table::Row row{line, {""}, {0}};
  bool quoted = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    std::string& cell = row.cells.back();
    const bool cell_is_blank = trim(cell).empty();
    line += letter == '\n';
    if (cell_is_blank && !quoted) row.starts.back() = at - line_start;
    if (quoted) {
      const bool doubled = text.substr(at, 2) == "\"\"";
      quoted = letter != '"' || doubled;
      at += doubled;
      if (quoted) cell += letter;
    } else if (letter == '"' && cell_is_blank && text.find('"', at + 1) != text.npos) {
      quoted = true;
    } else if (letter == '#' && cell_is_blank && row.cells.size() == 1 &&
               is_comment(text.substr(at), delimiter)) {
      at = std::min(text.find('\n', at), text.size()) - 1;
    } else if (letter == '\n') {
      rows.push_back(std::exchange(row, {line, {""}, {0}}));
      line_start = at + 1;
    } else if (letter != delimiter) {
      cell += letter;
    } else if (delimiter != ' ' || !cell_is_blank) {
      row.cells.emplace_back();
      row.starts.emplace_back();
    }
  }
  rows.push_back(row);
  for (Table::Row& each : rows) {
    for (std::string& cell : each.cells) cell = std::string(trim(cell));
    while (!each.cells.empty() && each.cells.back().empty()) each.cells.pop_back();
  }
  std::erase_if(rows, [](const Table::Row& each) { return each.cells.empty(); });
  return rows;
}

std::vector<std::string> as_column_names(const Table::Row& row) {
  std::vector<std::string> names;
  for (const std::string& cell : row.cells) {
    names.push_back(lower_case(cell));
    std::ranges::replace(names.back(), ' ', '_');
    std::ranges::replace(names.back(), '-', '_');
  }
  return names;
}

// "1,234,567" without its separators; nothing if the groups are not of three digits.
std::optional<std::string> without_grouping(const std::string& text, char separator) {
  const std::vector<std::string> groups = split(text, separator);
  if (groups.size() < 2 || groups[0].empty() || groups[0].size() > 3 || groups[0][0] == '0') {
    return std::nullopt;
  }
  for (size_t index = 1; index < groups.size(); ++index) {
    const size_t digits = std::min(groups[index].find_first_of(".,"), groups[index].size());
    if (digits != 3) return std::nullopt;
  }
  return join(groups, "");
}

std::optional<int64_t> whole_number(std::string text) {
  std::ranges::replace(text, ',', '.');
  if (text.starts_with('+')) text.erase(0, 1);
  double value = 0;
  const char* end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  const bool whole = error == std::errc() && stop == end && value == std::floor(value);
  if (!whole || value < 0 || value >= 0x1p53) return std::nullopt;
  return static_cast<int64_t>(value);
}

}  // namespace

Table::Table(std::string_view bytes, std::string file, const std::vector<std::string>& required,
             const Meaning& meaning)
    : file_(std::move(file)) {
  if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("\xd0\xcf\x11\xe0")) {
    throw Error(SourceLocation{file_}, "this is a spreadsheet's own format, not text",
                {"save it as CSV"});
  }
  const std::string text = plain_text(bytes);
  for (const char delimiter : {',', ';', '\t', '|', ' '}) {
    if (read_as(text, delimiter, required, meaning)) return;
  }
  throw Error(SourceLocation{file_},
              fmt::format("no row names the columns {}", join(required, ", ")),
              {fmt::format("put a header such as '{}' above the rows", join(required, ","))});
}

bool Table::read_as(std::string_view text, char delimiter, const std::vector<std::string>& required,
                    const Meaning& meaning) {
  const std::vector<Row> all = split_rows(text, delimiter);
  const auto header = std::ranges::find_if(all, [&](const Row& row) {
    std::vector<std::string> names = as_column_names(row);
    if (meaning) std::ranges::transform(names, names.begin(), meaning);
    return std::ranges::all_of(
        required, [&](const std::string& name) { return std::ranges::count(names, name) > 0; });
  });
  if (header == all.end()) return false;

  delimiter_ = delimiter;
  columns_ = as_column_names(*header);
  for (const std::string& name : columns_) {
    if (!name.empty() && std::ranges::count(columns_, name) > 1) {
      throw Error(where(*header), fmt::format("the column '{}' appears twice", name),
                  {"remove or rename one of them"});
    }
  }
  const auto is_number = [](const std::string& cell) { return whole_number(cell).has_value(); };
  for (auto row = all.begin(); row != header; ++row) {
    if (std::ranges::count_if(row->cells, is_number) >= std::ssize(required)) {
      throw Error(where(*row), "this row of numbers is above the header",
                  {"move it down, or start it with #"});
    }
  }
  for (auto row = header + 1; row != all.end(); ++row) {
    const bool is_rule = join(row->cells, "").find_first_not_of("-:=`") == std::string::npos;
    // A spreadsheet puts a comment in quotes, and files that were joined repeat their header.
    const bool is_remark = row->cells[0] == "#" || is_comment(row->cells[0], '\n');
    if (is_rule || is_remark || as_column_names(*row) == columns_) continue;
    const bool has_gaps = delimiter == ' ' && row->cells.size() < columns_.size();
    rows_.push_back(has_gaps ? under_headings(*row, *header) : *row);
  }
  check_widths();
  return true;
}

// Where spaces part the cells, only the positions of the others tell which cell is blank.
Table::Row Table::under_headings(const Row& row, const Row& header) const {
  const auto end_of = [](const Row& of, size_t cell) {
    return of.starts[cell] + of.cells[cell].size();
  };
  const auto is_padded = [&](const Row& of) {
    const size_t count = of.cells.size();
    return end_of(of, count - 1) > join(of.cells, " ").size();
  };
  if (!is_padded(row) && !is_padded(header)) return row;
  Row placed{row.line, {}, {}};
  for (size_t cell = 0; cell < row.cells.size(); ++cell) {
    size_t column = placed.cells.size();
    while (column < header.cells.size() && header.starts[column] != row.starts[cell] &&
           end_of(header, column) != end_of(row, cell)) {
      ++column;
    }
    if (column == header.cells.size()) {
      throw Error(
          where(row),
          fmt::format("this row has blank cells, and '{}' is under no heading", row.cells[cell]),
          {"align it with its heading, or part the cells with commas"});
    }
    placed.cells.resize(column);
    placed.cells.push_back(row.cells[cell]);
  }
  return placed;
}

void Table::check_widths() const {
  for (const Row& row : rows_) {
    if (row.cells.size() <= columns_.size()) continue;
    throw Error(where(row),
                fmt::format("this row has {} cells, but the header has {}", row.cells.size(),
                            columns_.size()),
                {"name every column, and write numbers without separators"});
  }
}

std::optional<std::string> Table::word(const Row& row, std::string_view column) const {
  const size_t index = std::ranges::find(columns_, column) - columns_.begin();
  if (index >= row.cells.size()) return std::nullopt;
  std::string_view cell = row.cells[index];
  // Spreadsheets keep a cell as text by writing ="2048" or '2048.
  if (cell.size() >= 3 && cell.starts_with("=\"") && cell.ends_with('"')) {
    cell = cell.substr(2, cell.size() - 3);
  }
  if (cell.starts_with('\'')) cell.remove_prefix(1);
  if (cell.ends_with('\'')) cell.remove_suffix(1);
  if (cell.empty()) return std::nullopt;
  return lower_case(cell);
}

std::optional<int64_t> Table::count(const Row& row, std::string_view column) const {
  const std::optional<std::string> text = word(row, column);
  if (!text) return std::nullopt;
  std::string digits = *text;
  for (const char separator : {',', '.', ' ', '\'', '_'}) {
    const std::optional<std::string> joined = without_grouping(*text, separator);
    if (!joined) continue;
    // Where commas part the cells, the decimal mark is the point. Elsewhere it could be either.
    const bool may_be_decimal_mark = separator == '.' || (separator == ',' && delimiter_ != ',');
    if (may_be_decimal_mark && whole_number(*text)) {
      throw Error(where(row),
                  fmt::format("{} is '{}', which could be {} or {}", column, *text,
                              text->substr(0, text->find(separator)), *joined),
                  {"write it without a separator"});
    }
    if (separator != '.' || delimiter_ != ',') digits = *joined;
  }
  const std::optional<int64_t> value = whole_number(digits);
  if (!value) {
    throw Error(where(row),
                fmt::format("{} is '{}', but must be a whole number, 0 or more", column, *text));
  }
  return value;
}

}  // namespace warpwright::harness
