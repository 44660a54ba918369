#include "lib/tuning/recorder.hpp"

#include <fcntl.h>

#include <filesystem>

#include "lib/status.hpp"
#include "lib/tuning/file.hpp"

namespace warpwright::runtime {

namespace {

// The columns, and the problem's row.
std::pair<std::string, std::string> tabulate(const Problem& problem) {
  std::string header, row;
  if (const auto* p = std::get_if<GemmProblem>(&problem)) {
    header = "op,dtype";
    row = concat(p->transpose_a ? "t" : "n", p->transpose_b ? "t," : "n,",
                 type_names[p->type_compute >= WW_TYPE_TF32 ? p->type_compute : p->type_a]);
  }
  for (const auto& [name, value] : field_texts(problem)) {
    if (name.starts_with("transpose_") || name == "epilogue") continue;
    header += concat(header.empty() ? "" : ",", name);
    row += concat(row.empty() ? "" : ",", value);
  }
  return {header, row};
}

std::string path_for(const std::string& given, const Problem& problem) {
  if (std::holds_alternative<GemmProblem>(problem)) return given;
  std::filesystem::path path = given;
  return path.replace_extension(concat(schema_of(problem).operation, path.extension().string()));
}

}  // namespace

void record_problem(const std::string& products_path, const Problem& problem) {
  // `tune` has no reference for a named epilogue.
  const auto* product = std::get_if<GemmProblem>(&problem);
  if (product != nullptr && product->epilogue != 0) return;
  const std::string path = path_for(products_path, problem);
  const auto [header, row] = tabulate(problem);
  const File file(path, O_RDWR | O_CREAT | O_APPEND);
  file.lock();
  const std::string text = file.read_rest();
  if (!text.empty() && !text.starts_with(header + "\n")) {
    fail(WW_ERROR_BAD_FILE, path, " has other columns than a recording; name a new file");
  }
  if (text.find(concat("\n", row, "\n")) != std::string::npos) return;
  file.write(concat(text.empty() ? header : "", text.ends_with('\n') ? "" : "\n", row, "\n"));
}

}  // namespace warpwright::runtime
