// Reads a table from text as people and spreadsheets save it: in UTF-8 or UTF-16, with any line
// ending and delimiter, with quotes, comments, titles and empty rows.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/error.hpp"

namespace warpwright::harness {

class Table {
 public:
  struct Row {
    int line = 0;
    std::vector<std::string> cells;
    std::vector<size_t> starts;  // Where each cell starts in its line.
  };
  // Gives the name that a heading stands for.
  using Meaning = std::function<std::string(const std::string&)>;

  // The header is the first row that names every one of `required`. What precedes it is a title.
  Table(std::string_view bytes, std::string file, const std::vector<std::string>& required,
        const Meaning& meaning = {});

  // In lower case, with underscores for spaces and hyphens.
  const std::vector<std::string>& columns() const { return columns_; }
  const std::vector<Row>& rows() const { return rows_; }
  SourceLocation where(const Row& row) const { return {file_, row.line}; }

  // Both are empty when the column is absent or the cell blank. Words come in lower case.
  std::optional<std::string> word(const Row& row, std::string_view column) const;
  std::optional<int64_t> count(const Row& row, std::string_view column) const;

 private:
  bool read_as(std::string_view text, char delimiter, const std::vector<std::string>& required,
               const Meaning& meaning);
  Row under_headings(const Row& row, const Row& header) const;
  void check_widths() const;

  std::string file_;
  char delimiter_ = ',';
  std::vector<std::string> columns_;
  std::vector<Row> rows_;
};

}  // namespace warpwright::harness
