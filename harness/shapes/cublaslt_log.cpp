#include "harness/shapes/cublaslt_log.hpp"

#include <algorithm>
#include <bit>
#include <cstdlib>
#include <stdexcept>

#include "harness/shapes/column_major.hpp"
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

  bool is_row_major(const std::string& matrix) const {
    return translate(matrix + "desc.order", "ORDER_COL",
                     {{"ORDER_COL", "column"}, {"ORDER_ROW", "row"}}) == "row";
  }

  bool is_transposed(const std::string& flag) const {
    return translate("computeDesc." + flag, "OP_N",
                     {{"OP_N", "n"}, {"OP_T", "t"}, {"OP_C", "t"}}) == "t";
  }

  std::string alignment(const std::string& pointer) const {
    const uint64_t address = std::strtoull(get(pointer, "0").c_str(), nullptr, 16);
    return std::to_string(1 << std::min(std::countr_zero(address), 4));
  }

 private:
  Settings fields_;
};

// In D's order: an operand that is stored in the other order counts as transposed.
void read_matrices(const Call& call, Settings& settings) {
  const std::string batch = call.get("Ddesc.batchCount", "1");
  settings["batch"] = batch;
  const auto has_other_order = [&](const std::string& matrix) {
    return call.is_row_major(matrix) != call.is_row_major("D");
  };
  for (const auto& [ours, theirs] :
       {std::pair<std::string, std::string>{"a", "A"}, {"b", "B"}, {"c", "C"}, {"d", "D"}}) {
    if (ours == "c" && has_other_order("C")) {
      if (call.get("beta", "0") == "0") continue;
      throw std::invalid_argument("a C in another order than D has no counterpart here");
    }
    settings[ours == "a" ? "dtype" : "type_" + ours] = call.type(theirs + "desc.type");
    settings["ld" + ours] = call.need(theirs + "desc.ld");
    settings["align_" + ours] = call.alignment(theirs);
    if (batch != "1")
      settings["stride_" + ours] = call.get(theirs + "desc.stridedBatchOffset", "0");
  }
  settings["op"] = {call.is_transposed("transa") != has_other_order("A") ? 't' : 'n',
                    call.is_transposed("transb") != has_other_order("B") ? 't' : 'n'};
  settings["m"] = call.need("Ddesc.rows");
  settings["n"] = call.need("Ddesc.cols");
  settings["k"] = call.need(call.is_transposed("transa") ? "Adesc.rows" : "Adesc.cols");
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
    settings["bias_axis"] = "per_row";
    settings["align_bias"] = call.alignment("computeDesc.biasPointer");
    if (!call.get("computeDesc.biasDataType", "").empty()) {
      settings["type_bias"] = call.type("computeDesc.biasDataType");
    }
  }
  for (const std::string operand : {"a", "b"}) {
    if (call.get("computeDesc." + operand + "ScalePointer", "").empty()) continue;
    settings["scale_mode_" + operand] =
        call.translate("computeDesc." + operand + "ScaleMode", "SCALAR_32F",
                       parse_settings("SCALAR_32F=per_tensor,OUTER_VEC_32F=per_row"));
  }
  settings["fast_accumulation"] = call.get("computeDesc.fastAccumulationFlag", "0");
  // Only whether C is read matters for speed. A beta other than 0 or 1 is logged as "?".
  settings["beta"] = call.get("beta", "0") == "0" ? "0" : "1";
  if (settings["beta"] == "0") settings.erase("align_c");
}

}  // namespace

bool is_cublaslt_log(std::string_view text) { return text.find("][cublasLt][") != text.npos; }

std::optional<Settings> read_cublaslt_call(const std::string& line) {
  // Calls through cuBLAS's older interface have names such as cublasLtHSHMatmul.
  const size_t start = line.find("Matmul] ");
  if (start == line.npos || line.find("[Trace]") > start) return std::nullopt;
  const Call call(std::string_view(line).substr(start));
  Settings settings;
  read_matrices(call, settings);
  read_modes(call, settings);
  return call.is_row_major("D") ? settings : from_column_major(settings);
}

}  // namespace warpwright::harness
