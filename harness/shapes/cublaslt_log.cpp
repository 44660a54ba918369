#include "harness/shapes/cublaslt_log.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <set>
#include <stdexcept>

#include "support/text.hpp"

namespace warpwright::harness {
namespace {

// One call: "A=0X7F00 Adesc=[type=R_16F rows=32 cols=16 ld=32] ... beta=0 outOfPlace=0".
class Call {
 public:
  explicit Call(std::string_view text) {
    std::string group;
    for (std::string word : split(trim(text), ' ')) {
      if (const size_t open = word.find("=["); open != word.npos) {
        group = word.substr(0, open) + ".";
        word.erase(0, open + 2);
      }
      const bool closes = word.ends_with(']');
      if (closes) word.pop_back();
      if (const size_t equals = word.find('='); equals != word.npos) {
        fields_[group + word.substr(0, equals)] = word.substr(equals + 1);
      }
      if (closes) group.clear();
    }
  }

  // cuBLASLt leaves out what has its default value.
  std::string get(const std::string& name, const char* usual) const {
    return fields_.contains(name) ? fields_.at(name) : usual;
  }

  std::string need(const std::string& name) const {
    if (!fields_.contains(name)) throw std::invalid_argument("the line has no " + name);
    return fields_.at(name);
  }

  std::string translate(const std::string& name, const char* usual, const Settings& words) const {
    const std::string word = usual == nullptr ? need(name) : get(name, usual);
    if (!words.contains(word)) throw std::invalid_argument(word + " has no counterpart here");
    return words.at(word);
  }

  std::string type(const std::string& name) const {
    return translate(name, nullptr,
                     parse_settings("R_32F=f32,R_16F=f16,R_16BF=bf16,R_8F_E4M3=e4m3,"
                                    "R_8F_E5M2=e5m2,R_8I=i8,R_32I=i32"));
  }

  std::string alignment(const std::string& pointer) const {
    const uint64_t address = std::strtoull(get(pointer, "0").c_str(), nullptr, 16);
    return std::to_string(1 << std::min(std::countr_zero(address), 4));
  }

 private:
  Settings fields_;
};

void read_matrices(const Call& call, Settings& settings) {
  const std::string batch = call.get("Ddesc.batchCount", "1");
  settings["batch"] = batch;
  // A column-major product is the row-major one with its operands exchanged.
  for (const auto& [ours, theirs] :
       {std::pair<std::string, std::string>{"a", "B"}, {"b", "A"}, {"c", "C"}, {"d", "D"}}) {
    call.translate(theirs + "desc.order", "ORDER_COL", {{"ORDER_COL", ""}});
    settings[ours == "a" ? "dtype" : "type_" + ours] = call.type(theirs + "desc.type");
    settings["ld" + ours] = call.need(theirs + "desc.ld");
    settings["align_" + ours] = call.alignment(theirs);
    if (batch != "1")
      settings["stride_" + ours] = call.get(theirs + "desc.stridedBatchOffset", "0");
  }
  const Settings letters = {{"OP_N", "n"}, {"OP_T", "t"}, {"OP_C", "t"}};
  const std::string op_b = call.translate("computeDesc.transa", "OP_N", letters);
  settings["op"] = call.translate("computeDesc.transb", "OP_N", letters) + op_b;
  settings["m"] = call.need("Ddesc.cols");
  settings["n"] = call.need("Ddesc.rows");
  settings["k"] = call.need(op_b == "t" ? "Adesc.rows" : "Adesc.cols");
}

void read_modes(const Call& call, Settings& settings) {
  const std::string arithmetic = call.need("computeDesc.computeType");
  if (settings["dtype"] == "f32") {  // As ww_gemm_ex() reads it.
    if (arithmetic.starts_with("COMPUTE_32F_FAST_")) settings["dtype"] = "tf32";
    if (arithmetic.ends_with("EMULATED_16BFX9")) settings["dtype"] = "f32_split";
  }
  const std::string epilogue = call.get("computeDesc.epilogue", "");
  settings["activation"] = call.translate(
      "computeDesc.epilogue", "EPILOGUE_DEFAULT",
      parse_settings("EPILOGUE_DEFAULT=none,EPILOGUE_BIAS=none,EPILOGUE_RELU=relu,"
                     "EPILOGUE_RELU_BIAS=relu,EPILOGUE_GELU=gelu,EPILOGUE_GELU_BIAS=gelu"));
  if (epilogue.ends_with("BIAS")) {
    settings["bias_axis"] = "per_column";
    settings["align_bias"] = call.alignment("computeDesc.biasPointer");
    if (!call.get("computeDesc.biasDataType", "").empty()) {
      settings["type_bias"] = call.type("computeDesc.biasDataType");
    }
  }
  for (const auto& [ours, theirs] : {std::pair<std::string, std::string>{"a", "b"}, {"b", "a"}}) {
    if (call.get("computeDesc." + theirs + "ScalePointer", "").empty()) continue;
    settings["scale_mode_" + ours] =
        call.translate("computeDesc." + theirs + "ScaleMode", "SCALAR_32F",
                       parse_settings("SCALAR_32F=per_tensor,OUTER_VEC_32F=per_row"));
  }
  settings["fast_accumulation"] = call.get("computeDesc.fastAccumulationFlag", "0");
  // Only whether C is read matters for speed. A beta other than 0 or 1 is logged as "?".
  settings["beta"] = call.get("beta", "0") == "0" ? "0" : "1";
  if (settings["beta"] == "0") settings.erase("align_c");
}

}  // namespace

bool is_cublaslt_log(std::string_view text) { return text.find("][cublasLt][") != text.npos; }

LoggedProducts parse_cublaslt_log(std::string_view text, const Settings& defaults) {
  LoggedProducts products;
  std::set<Settings> seen;
  std::set<std::string> reasons;
  int number = 0;
  for (const std::string& line : split(text, '\n')) {
    ++number;
    // Calls through cuBLAS's older interface have names such as cublasLtHSHMatmul.
    const size_t start = line.find("Matmul] ");
    if (start == line.npos || line.find("[Trace]") > start) continue;
    try {
      const Call call(std::string_view(line).substr(start));
      Settings settings = defaults;
      read_matrices(call, settings);
      read_modes(call, settings);
      if (seen.insert(settings).second) products.problems.push_back(make_problem(settings));
    } catch (const std::invalid_argument& reason) {
      if (!reasons.insert(reason.what()).second) continue;
      products.skipped.push_back(fmt::format("line {}: {}", number, reason.what()));
    }
  }
  return products;
}

}  // namespace warpwright::harness
