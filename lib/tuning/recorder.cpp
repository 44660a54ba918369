#include "lib/tuning/recorder.hpp"

#include <fcntl.h>

#include "lib/status.hpp"
#include "lib/tuning/file.hpp"

namespace warpwright::runtime {

void record_problem(const std::string& path, const Problem& problem) {
  std::string header = "op,dtype";
  const bool arithmetic = problem.type_compute >= WW_TYPE_TF32;
  std::string row = concat(problem.transpose_a ? "t" : "n", problem.transpose_b ? "t," : "n,",
                           type_names[arithmetic ? problem.type_compute : problem.type_a]);
  for (const auto& [name, value] : field_texts(problem)) {
    if (name.starts_with("transpose_")) continue;
    header += concat(",", name);
    row += concat(",", value);
  }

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
