#include "lib/tuning/recorder.hpp"

#include <fcntl.h>

#include <filesystem>

#include "lib/operations/gemm.hpp"
#include "lib/text.hpp"
#include "lib/tuning/file.hpp"

namespace warpwright::runtime {
namespace {

// A shape file gives a product's transposes, and its usual types, in two columns of its own.
FieldTexts as_cells(const Problem& problem, FieldTexts fields) {
  const std::optional<GemmProblem> p = problem.as<GemmProblem>();
  if (!p) return fields;
  std::erase_if(fields, [](const auto& field) {
    return field.first.starts_with("transpose_") || field.first == "epilogue";
  });
  const std::string_view dtype =
      type_names[p->type_compute >= WW_TYPE_TF32 ? p->type_compute : p->type_a];
  fields.insert(fields.begin(),
                {{"op", concat(p->transpose_a ? "t" : "n", p->transpose_b ? "t" : "n")},
                 {"dtype", std::string(dtype)}});
  return fields;
}

// A file from an earlier release has fewer columns, which will do unless the problem needs another.
std::string row_under(const std::string& header, const Problem& problem, const std::string& path) {
  const auto reject = [&] {
    fail(WW_ERROR_BAD_FILE, path, " has other columns than a recording; name a new file");
  };
  const std::vector<std::string_view> columns = split_words(header, ",");
  for (const auto& [name, value] : as_cells(problem, telling_field_texts(problem))) {
    if (std::ranges::count(columns, name) == 0) reject();
  }
  const FieldTexts cells = as_cells(problem, field_texts(problem));
  const auto cell_under = [&](std::string_view column) {
    const auto cell = std::ranges::find(cells, column, &FieldTexts::value_type::first);
    if (cell != cells.end()) return cell->second;
    if (!problem.schema->find_field(column)) reject();
    return std::to_string(problem[column]);
  };
  return join(columns, cell_under, ",");
}

}  // namespace

// Returns what follows the last whole line.
std::string Recorder::Sheet::catch_up(const File& file) {
  if (file.size() < bytes) *this = {.waiting = std::move(waiting)};
  const std::string text = file.read_rest(bytes);
  const std::size_t whole = text.rfind('\n') + 1;
  for (const std::string_view line : split_words(std::string_view(text).substr(0, whole), "\r\n")) {
    if (header.empty()) header = line;
    rows.emplace(line);
  }
  bytes += whole;
  return text.substr(whole);
}

void Recorder::Sheet::write(const std::string& path) {
  const File file(path, O_RDWR | O_CREAT | O_APPEND);
  file.lock();
  // A writer that was killed leaves part of a line, and an editor may leave out the last line's
  // end.
  const std::string rest = catch_up(file);
  const auto commas = [](const std::string& line) { return std::ranges::count(line, ','); };
  const auto own_header =
      join(as_cells(waiting[0], field_texts(waiting[0])), &FieldTexts::value_type::first, ",");
  const bool is_cut = header.empty() ? own_header.starts_with(rest)
                                     : commas(rest) < commas(header) || rest.ends_with(',');
  const std::string& columns = !header.empty() ? header : is_cut ? own_header : rest;
  std::string text = !is_cut ? "\n" : header.empty() ? own_header + "\n" : "";
  std::unordered_set<std::string> added = {rest};
  for (const Problem& problem : waiting) {
    const std::string row = row_under(columns, problem, path);
    if (!rows.contains(row) && added.insert(row).second) text += row + "\n";
  }
  if (is_cut && !rest.empty()) file.truncate(bytes);
  const std::size_t size_before = file.size();
  try {
    file.write(text);
  } catch (const StatusError&) {
    if (file.size() > size_before) file.truncate(size_before);
    throw;
  }
  waiting.clear();
}

void Recorder::record(const Problem& problem) {
  const std::optional<GemmProblem> product = problem.as<GemmProblem>();
  // `tune` has no reference for a named epilogue.
  if (product && product->epilogue != 0) return;
  std::filesystem::path path = products_path_;
  if (!product) path.replace_extension(problem.schema->name + path.extension().string());
  const std::lock_guard lock(mutex_);
  Sheet& sheet = sheets_[path];
  sheet.waiting.push_back(problem);
  sheet.write(path);
}

Recorder::~Recorder() {
  for (auto& [path, sheet] : sheets_) {
    try {
      if (!sheet.waiting.empty()) sheet.write(path);
    } catch (const std::exception&) {
      continue;  // record() has reported it.
    }
  }
}

}  // namespace warpwright::runtime
