#include "harness/shapes/tunable_op.hpp"

#include <algorithm>
#include <stdexcept>

#include "harness/shapes/column_major.hpp"
#include "harness/shapes/plain_text.hpp"
#include "harness/shapes/vocabulary.hpp"
#include "support/text.hpp"

namespace warpwright::harness {
namespace {

using Words = std::vector<std::string>;

// "Float8_e4m3fn" is one word, and a type.
Words words_of(const std::string& name) {
  Words words = split(lower_case(trim(name)), '_');
  std::erase(words, "float8");
  return words;
}

// "GemmTunableOp_Half_TN", or "ScaledGemmTunableOp_Float8_e4m3fn_Float8_e5m2_BFloat16_TN".
void read_operator(const Words& words, Settings& settings) {
  const Words kinds = {"gemmtunableop", "gemmandbiastunableop", "gemmstridedbatchedtunableop",
                       "scaledgemmtunableop"};
  const bool is_scaled = words[0] == kinds[3];
  if (std::ranges::count(kinds, words[0]) == 0 || words.size() != (is_scaled ? 5 : 3)) {
    throw std::invalid_argument(join(words, "_") + " has no counterpart here");
  }
  settings["dtype"] = our_value("dtype", words[1]);
  if (words[0] == kinds[1]) settings["bias_axis"] = "per_row";
  if (!is_scaled) return;
  settings["type_b"] = our_value("type_b", words[2]);
  settings["type_d"] = our_value("type_d", words[3]);
  settings["scale_mode_a"] = settings["scale_mode_b"] = "per_tensor";
}

// "tn_96_24_160", and then any of "_B_8", "_ld_160_160_96", "_rw_1" and "_bias_Half".
void read_signature(const Words& words, Settings& settings) {
  size_t at = 0;
  const auto next = [&]() -> const std::string& {
    if (at == words.size()) throw std::invalid_argument("the line is cut short");
    return words[at++];
  };
  for (const char* name : {"op", "m", "n", "k"}) settings[name] = next();
  while (at < words.size()) {
    const std::string& part = next();
    if (part == "b") {
      settings["batch"] = next();
    } else if (part == "ld") {
      for (const char* name : {"lda", "ldb", "ldd"}) settings[name] = next();
    } else if (part == "rw") {
      if (next() == "1") settings["scale_mode_a"] = settings["scale_mode_b"] = "per_row";
    } else if (part != "bias") {
      throw std::invalid_argument("'" + part + "' in a signature has no counterpart here");
    } else if (const std::string& type = next(); type != "none") {
      settings["bias_axis"] = "per_row";
      settings["type_bias"] = our_value("type_bias", type);
    }
  }
}

// The operator and the signature are the first two cells.
Words cells_of(const std::string& line) {
  std::string cells = line;
  std::erase(cells, '"');
  std::ranges::replace_if(
      cells, [](char letter) { return letter == ';' || letter == '\t'; }, ',');
  return split(cells, ',');
}

bool names_an_operator(const std::string& line) {
  return !line.starts_with('#') && line.find("TunableOp_") < line.find_first_of(",;\t");
}

}  // namespace

bool is_tunable_op_file(std::string_view text) {
  return std::ranges::any_of(split(text, '\n'), names_an_operator);
}

std::optional<Settings> read_tunable_op(const std::string& line) {
  if (!names_an_operator(line)) return std::nullopt;
  Words cells = cells_of(line);
  cells.resize(2);
  Settings settings;
  read_operator(words_of(cells[0]), settings);
  read_signature(words_of(cells[1]), settings);
  return from_column_major(settings);
}

}  // namespace warpwright::harness
