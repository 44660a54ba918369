#include "harness/shapes/table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>
#include <charconv>
#include <cmath>
#include <utility>

#include "support/text.hpp"

namespace warpwright::harness {
namespace {

std::string lower_case(std::string_view text) {
  std::string lower(text);
  for (char& letter : lower) letter = std::tolower(static_cast<unsigned char>(letter));
  return lower;
}

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  std::string result;
  size_t done = 0;
  for (size_t at = 0; (at = text.find(from, done)) != text.npos; done = at + from.size()) {
    result.append(text, done, at - done).append(to);
  }
  text = result.append(text, done);
}

// Only ASCII carries meaning here, so surrogate pairs need not be joined.
std::string from_utf16(std::string_view bytes, bool big_endian) {
  std::string text;
  for (size_t at = 0; at + 1 < bytes.size(); at += 2) {
    const unsigned high = static_cast<uint8_t>(bytes[at + (big_endian ? 0 : 1)]);
    const unsigned low = static_cast<uint8_t>(bytes[at + (big_endian ? 1 : 0)]);
    const unsigned code = high << 8 | low;
    if (code < 0x80) {
      text += static_cast<char>(code);
      continue;
    }
    if (code < 0x800) {
      text += static_cast<char>(0xc0 | code >> 6);
    } else {
      text += static_cast<char>(0xe0 | code >> 12);
      text += static_cast<char>(0x80 | (code >> 6 & 0x3f));
    }
    text += static_cast<char>(0x80 | (code & 0x3f));
  }
  return text;
}

// One record a row; a quoted cell may hold delimiters, doubled quotes and line breaks.
std::vector<Table::Row> split_rows(std::string_view text, char delimiter) {
  std::vector<Table::Row> rows;
  int line = 1;
  Table::Row row{line, {""}};
  bool quoted = false;
  for (size_t at = 0; at < text.size(); ++at) {
    const char letter = text[at];
    std::string& cell = row.cells.back();
    const bool cell_is_blank = trim(cell).empty();
    line += letter == '\n';
    if (quoted) {
      const bool doubled = text.substr(at, 2) == "\"\"";
      quoted = letter != '"' || doubled;
      at += doubled;
      if (quoted) cell += letter;
    } else if (letter == '"' && cell_is_blank && text.find('"', at + 1) != text.npos) {
      quoted = true;
    } else if (letter == '#' && cell_is_blank && row.cells.size() == 1) {
      // A comment, unless it heads a column of row numbers.
      const bool is_column = at + 1 < text.size() && text[at + 1] == delimiter && delimiter != ' ';
      if (is_column) cell += letter;
      if (!is_column) at = std::min(text.find('\n', at), text.size()) - 1;
    } else if (letter == '\n') {
      rows.push_back(std::exchange(row, {line, {""}}));
    } else if (letter != delimiter) {
      cell += letter;
    } else if (delimiter != ' ' || !cell_is_blank) {
      row.cells.emplace_back();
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

std::string normalize_text(std::string_view bytes) {
  std::string text(bytes);
  if (bytes.size() >= 2) {
    const bool little_endian = bytes.starts_with("\xff\xfe") || (bytes[0] != 0 && bytes[1] == 0);
    const bool big_endian = bytes.starts_with("\xfe\xff") || (bytes[0] == 0 && bytes[1] != 0);
    if (little_endian || big_endian) text = from_utf16(bytes, big_endian);
  }
  const std::pair<std::string_view, std::string_view> replacements[] = {
      {"\ufeff", ""},  {"\u200b", ""}, {"\x1a", ""},     {"\u00a0", " "}, {"\u202f", " "},
      {"\u2019", "'"}, {"\xa0", " "},  {"\r\r\n", "\n"}, {"\r\n", "\n"},  {"\r", "\n"}};
  for (const auto& [from, to] : replacements) replace_all(text, from, to);
  return text;
}

Table::Table(std::string_view bytes, std::string file, const std::vector<std::string>& required)
    : file_(std::move(file)) {
  if (bytes.starts_with("PK\x03\x04") || bytes.starts_with("\xd0\xcf\x11\xe0")) {
    throw Error(SourceLocation{file_}, "this is a spreadsheet's own format, not text",
                {"save it as CSV"});
  }
  const std::string text = normalize_text(bytes);
  for (const char delimiter : {',', ';', '\t', '|', ' '}) {
    if (read_as(text, delimiter, required)) return;
  }
  throw Error(SourceLocation{file_},
              fmt::format("no row names the columns {}", join(required, ", ")),
              {fmt::format("put a header such as '{}' above the rows", join(required, ","))});
}

bool Table::read_as(std::string_view text, char delimiter,
                    const std::vector<std::string>& required) {
  const std::vector<Row> all = split_rows(text, delimiter);
  const auto header = std::ranges::find_if(all, [&](const Row& row) {
    const std::vector<std::string> names = as_column_names(row);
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
  for (auto row = header + 1; row != all.end(); ++row) {
    const bool is_comment = row->cells[0].starts_with('#');
    const bool is_rule = join(row->cells, "").find_first_not_of("-:=") == std::string::npos;
    // Files that were joined end to end repeat their header.
    if (!is_comment && !is_rule && as_column_names(*row) != columns_) rows_.push_back(*row);
  }
  check_widths();
  return true;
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
