// Which column of a table gives which setting.
#pragma once

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "harness/settings.hpp"
#include "harness/shapes/table.hpp"

namespace warpwright::harness {

// Besides the operation's own settings, a product's columns give "transa", "transb" and "order",
// and those of an operation with a window give "window".
class Columns {
 public:
  // Refuses a column that seems to describe the problem but is no setting.
  Columns(std::string_view bytes, const std::string& file, const Schema& operation);

  const Table& table() const { return table_; }
  bool gives(const std::string& setting) const;
  // The row's cells that are not blank, in our words.
  Settings settings_of(const Table::Row& row) const;
  // A row such as a spreadsheet's "Total".
  bool is_summary(const Table::Row& row) const;

 private:
  std::string setting_of(const std::string& heading) const;
  void pass_over(const std::string& heading, const std::string& file) const;

  const Schema& operation_;
  std::vector<std::string> names_;
  Table table_;
  SettingList settings_;  // Each heading with its setting.
};

}  // namespace warpwright::harness
