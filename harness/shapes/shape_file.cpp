#include "harness/shapes/shape_file.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "harness/shapes/column_major.hpp"
#include "harness/shapes/columns.hpp"
#include "harness/shapes/cublaslt_log.hpp"
#include "harness/shapes/plain_text.hpp"
#include "harness/shapes/tunable_op.hpp"
#include "harness/shapes/vocabulary.hpp"
#include "lib/operations/gemm.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace warpwright::harness {
namespace {

using ReadCall = std::optional<Settings> (*)(const std::string& line);

std::string take(Settings& settings, const std::string& name, const std::string& usual = "") {
  auto node = settings.extract(name);
  return node ? node.mapped() : usual;
}

// Each distinct product of a file with a call on each line.
std::vector<Problem> logged_problems(std::string_view text, ReadCall read_call,
                                     const std::string& file, const Settings& defaults) {
  std::vector<Problem> problems;
  std::set<Settings> seen;
  std::set<std::string> reasons;
  int number = 0;
  for (const std::string& line : split(text, '\n')) {
    ++number;
    try {
      std::optional<Settings> call = read_call(line);
      if (!call) continue;
      call->insert(defaults.begin(), defaults.end());
      if (seen.insert(*call).second)
        problems.push_back(make_problem(runtime::gemm_schema(), *call));
    } catch (const std::invalid_argument& reason) {
      if (!reasons.insert(reason.what()).second) continue;
      fmt::print(stderr, "{}:{}: note: calls like this are skipped: {}\n", file, number,
                 reason.what());
    }
  }
  if (problems.empty()) {
    throw Error(SourceLocation{file}, "this log has no product that can be used",
                {"cuBLASLt logs products under CUBLASLT_LOG_LEVEL=2 or above"});
  }
  return problems;
}

// Turns "transa" and "transb" into "op". Returns whether the row had either.
bool fold_transpositions(Settings& cells) {
  if (!cells.contains("transa") && !cells.contains("transb")) return false;
  const std::string given = take(cells, "op");
  std::string op = given.size() == 2 ? given : "nn";
  for (const int operand : {0, 1}) {
    const std::string name = operand == 0 ? "transa" : "transb";
    op[operand] = "nt"[parse_word(name, take(cells, name, {op[operand]}), {"n", "t"})];
  }
  if (!given.empty() && given != op) {
    throw std::invalid_argument(
        fmt::format("op is '{}', but transA and transB say '{}'", given, op));
  }
  cells["op"] = op;
  return true;
}

// A window of one size covers w, and h and d where the input has them.
void fold_window(Settings& cells) {
  const std::string size = take(cells, "window");
  if (size.empty()) return;
  cells.emplace("s", size);
  if (cells.contains("h") && cells["h"] != "1") cells.emplace("r", size);
  if (cells.contains("d") && cells["d"] != "1") cells.emplace("t", size);
}

class TableReader {
 public:
  TableReader(std::string_view bytes, const std::string& file, const Schema& operation,
              Settings defaults, std::string order)
      : file_(file),
        operation_(operation),
        defaults_(std::move(defaults)),
        order_(std::move(order)),
        columns_(bytes, file, operation) {
    for (const std::string& extent : required_extents(operation)) defaults_.erase(extent);
    for (const Table::Row& row : columns_.table().rows()) {
      if (!columns_.is_summary(row)) {
        rows_.push_back(row);
      } else {
        fmt::print(stderr, "{}:{}: note: this row sums up the others, and is skipped\n", file,
                   row.line);
      }
    }
    if (rows_.empty()) throw Error(SourceLocation{file}, "there are no shapes under the header");
  }

  std::vector<Shape> shapes(const std::string& suite) const {
    const std::string order = order_.empty() ? infer_order() : order_;
    std::vector<Shape> shapes;
    for (const Table::Row& row : rows_) {
      try {
        for (const Problem& problem : problems_of(row, order)) {
          shapes.push_back({columns_.table().word(row, "suite").value_or(suite), problem});
        }
      } catch (const std::invalid_argument& complaint) {
        const bool is_about_order = std::string_view(complaint.what()).starts_with("ld");
        throw Error(columns_.table().where(row), complaint.what(),
                    {is_about_order ? name_the_order : "to skip a row, start it with #"});
      }
    }
    return shapes;
  }

 private:
  static constexpr const char* name_the_order =
      "say how the matrices are stored: --set order=row_major, or order=column_major as in cuBLAS";

  std::vector<Problem> problems_of(const Table::Row& row, const std::string& usual_order) const {
    Settings cells = columns_.settings_of(row);
    if (is_windowed(operation_)) fold_window(cells);
    if (operation_.name != "gemm") {
      cells.insert(defaults_.begin(), defaults_.end());
      return make_problems(operation_, cells);
    }
    // BLAS has no D, and calls the result C.
    if (fold_transpositions(cells)) {
      if (cells.contains("ldc")) cells.emplace("ldd", cells["ldc"]);
      if (cells.contains("stride_c")) cells.emplace("stride_d", cells["stride_c"]);
      if (cells.contains("type_c")) cells.emplace("type_d", cells["type_c"]);
    }
    const std::string order = take(cells, "order", usual_order);
    cells.insert(defaults_.begin(), defaults_.end());
    const bool by_columns = parse_word("order", order, {"row_major", "column_major"}) == 1;
    return make_problems(operation_, by_columns ? from_column_major(cells) : cells);
  }

  // Empty if a row cannot be read in that order.
  std::vector<std::string> reading(const std::string& order) const {
    std::vector<std::string> products;
    try {
      for (const Table::Row& row : rows_) products.push_back(describe(problems_of(row, order)[0]));
    } catch (const std::invalid_argument&) {
      products.clear();
    }
    return products;
  }

  // Our own columns are row-major. transA and transB come from BLAS, which has both orders.
  std::string infer_order() const {
    if (!columns_.gives("transa") && !columns_.gives("transb")) return "row_major";
    const std::vector<std::string> by_rows = reading("row_major");
    const std::vector<std::string> by_columns = reading("column_major");
    if (by_columns.empty() || by_rows == by_columns) return "row_major";
    const bool is_cublas = std::ranges::any_of(
        rows_[0].cells, [](const std::string& cell) { return cell.starts_with("CUBLAS_OP_"); });
    const bool by_columns_only = by_rows.empty() || is_cublas;
    const bool has_spacing =
        columns_.gives("lda") || columns_.gives("ldb") || columns_.gives("ldc");
    if (!by_columns_only && has_spacing) {
      const auto [first, second] = std::ranges::mismatch(by_rows, by_columns);
      throw Error(columns_.table().where(rows_[first - by_rows.begin()]),
                  fmt::format("the storage order is ambiguous: this row is {} if it is row-major, "
                              "and {} if it is column-major",
                              *first, *second),
                  {name_the_order});
    }
    fmt::print(stderr,
               "{}: note: transA and transB are read for {} matrices; if that is wrong, {}\n",
               file_, by_columns_only ? "column-major" : "row-major", name_the_order);
    return by_columns_only ? "column_major" : "row_major";
  }

  std::string file_;
  const Schema& operation_;
  Settings defaults_;
  std::string order_;
  Columns columns_;
  std::vector<Table::Row> rows_;
};

}  // namespace

std::vector<Shape> parse_shapes(std::string_view bytes, const std::string& file,
                                const Schema& operation, Settings defaults) {
  const std::string suite = std::filesystem::path(file).stem();
  const bool is_product = operation.name == "gemm";
  const std::string order = is_product ? our_value("order", take(defaults, "order")) : "";
  const std::string text = plain_text(bytes);
  const ReadCall read_call = is_cublaslt_log(text)      ? read_cublaslt_call
                             : is_tunable_op_file(text) ? read_tunable_op
                                                        : nullptr;
  if (!is_product || read_call == nullptr) {
    return TableReader(bytes, file, operation, defaults, order).shapes(suite);
  }
  std::vector<Shape> shapes;
  for (const Problem& problem : logged_problems(text, read_call, file, defaults)) {
    shapes.push_back({suite, problem});
  }
  return shapes;
}

std::vector<Shape> read_shapes(const std::string& path, const Schema& operation,
                               const Settings& defaults) {
  const std::vector<uint8_t> bytes = read_bytes(path);
  return parse_shapes(std::string(bytes.begin(), bytes.end()), path, operation, defaults);
}

}  // namespace warpwright::harness
