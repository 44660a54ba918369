#include "harness/shapes/columns.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "harness/shapes/vocabulary.hpp"
#include "support/text.hpp"

namespace warpwright::harness {
namespace {

Words names_for(const Schema& operation) {
  Words names = setting_names(operation);
  if (operation.name == "gemm") names.insert(names.end(), {"transa", "transb", "order"});
  if (is_windowed(operation)) names.emplace_back("window");
  return names;
}

Words required_columns(const Schema& operation) {
  Words names = required_extents(operation);
  if (is_windowed(operation)) names.emplace_back("w");
  return names;
}

bool is_order(const std::string& word) { return our_value("order", word).ends_with("_major"); }

bool starts_with_digit(const std::string& word) { return word.find_first_of("0123456789") == 0; }

}  // namespace

Columns::Columns(std::string_view bytes, const std::string& file, const Schema& operation)
    : operation_(operation),
      names_(names_for(operation_)),
      table_(bytes, file, required_columns(operation_), [this](const std::string& heading) {
        const std::string setting = setting_named(heading, operation_, names_);
        return setting == "batch" && is_windowed(operation_) ? "n" : setting;
      }) {
  for (const std::string& heading : table_.columns()) {
    if (std::string setting = setting_of(heading); !setting.empty()) {
      settings_.emplace_back(heading, std::move(setting));
    }
  }
  for (const std::string& heading : table_.columns()) {
    if (setting_of(heading).empty()) pass_over(heading, file);
  }
}

// Some headings mean several things, and then the cells decide: "type" may be a layer's kind.
std::string Columns::setting_of(const std::string& heading) const {
  const auto holds = [&](bool (*is_value)(const std::string&)) {
    return std::ranges::any_of(table_.rows(), [&](const Table::Row& row) {
      return is_value(table_.word(row, heading).value_or(""));
    });
  };
  std::string setting = setting_named(heading, operation_, names_);
  if (!operation_.is_built_in() && !is_windowed(operation_) && setting == heading) return setting;
  if (heading == "type" || heading == "precision") return holds(is_type_name) ? setting : "";
  if (heading == "kernel") return holds(starts_with_digit) ? setting : "";
  if (setting == "order") return holds(is_order) ? setting : "";
  return setting == "op" && holds(is_order) ? "order" : setting;
}

// Passing over "dtpye" or "output_padding" would time another problem.
void Columns::pass_over(const std::string& heading, const std::string& file) const {
  if (heading == "suite" || is_result_heading(heading)) return;
  const std::string complaint = fmt::format("the column '{}' is not a setting", heading);
  if (const std::string meant = misspelt_setting(heading, names_);
      !meant.empty() && meant != heading && !gives(meant)) {
    throw Error(SourceLocation{file}, complaint,
                {fmt::format("did you mean '{}'? If not, rename or remove it", meant)});
  }
  if (is_problem_heading(heading)) {
    throw Error(SourceLocation{file}, complaint + ", but seems to describe the problem",
                {"the settings are " + join(names_, ", "),
                 fmt::format("to have it ignored, rename it '{}_note'", heading)});
  }
  fmt::print(stderr, "{}: note: {}, and is ignored\n", file, complaint);
}

bool Columns::gives(const std::string& setting) const {
  return std::ranges::count(settings_, setting, &SettingList::value_type::second) > 0;
}

Settings Columns::settings_of(const Table::Row& row) const {
  Settings settings, sources;
  for (const auto& [heading, name] : settings_) {
    std::optional<std::string> value = table_.word(row, heading);
    if (!value) continue;
    if (is_count_setting(operation_, name)) value = std::to_string(*table_.count(row, heading));
    if (std::ranges::count(operation_.scalars, name, &runtime::Scalar::name) > 0)
      std::ranges::replace(*value, ',', '.');
    value = our_value(name, *value);
    if (settings.emplace(name, *value).first->second != *value) {
      throw Error(table_.where(row),
                  fmt::format("the columns '{}' and '{}' both give {}, as {} and as {}",
                              sources[name], heading, name, settings[name], *value),
                  {"rename or remove one of them"});
    }
    sources.emplace(name, heading);
  }
  return settings;
}

bool Columns::is_summary(const Table::Row& row) const {
  const Words labels = {"total", "totals", "subtotal", "grand total", "sum",
                        "mean",  "median", "average",  "geomean"};
  bool has_label = false;
  for (const std::string& heading : table_.columns()) {
    std::string word = table_.word(row, heading).value_or("");
    if (word.ends_with(':')) word.pop_back();
    if (std::ranges::count(labels, word) == 0) continue;
    if (operation_.find_field(heading)) return false;  // A mode may be called "average".
    has_label = true;
  }
  return has_label;
}

}  // namespace warpwright::harness
