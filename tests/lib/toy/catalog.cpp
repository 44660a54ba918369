// The text of a catalog.json for toy/kernels.cu.
#include "tests/lib/toy/catalog.hpp"

namespace warpwright::runtime {
namespace {

const std::string multiplying = R"json(
  "operation": "gemm", "targets": ["sm_90a"], "tile": [1, 32, 1],
  "knobs": [{"name": "split", "values": [1, 2, 4]}, {"name": "warps", "values": [1, 2]}],
  "define": [{"name": "whole", "value": "split == 1"},
             {"name": "waves", "value": "ceil_div(m * batch * split, sm_count)"}],
  "workspace": [{"name": "unused", "bytes": "whole ? 0 : 1"},
                {"name": "partials", "bytes": "whole ? 0 : split * m * n * size_of(f32)"}],
  "steps": [
    {"kernel": "toy_multiply", "grid": ["min(m, sm_count)", "batch", "split"],
     "block": ["32 * warps", 1, 1], "arguments": [
      {"name": "d", "type": "ptr", "value": "whole ? d : partials"},
      {"name": "a", "type": "ptr", "value": {"pointer": "a"}},
      {"name": "b", "type": "ptr", "value": "b"},
      {"name": "c", "type": "ptr", "value": "c"},
      {"name": "alpha_pointer", "type": "ptr", "value": "whole ? alpha_pointer : null"},
      {"name": "beta_pointer", "type": "ptr", "value": "whole ? beta_pointer : null"},
      {"name": "alpha", "type": "f32", "value": "whole ? alpha : 1"},
      {"name": "beta", "type": "f32", "value": "whole ? beta : 0"},
      {"name": "m", "type": "i32", "value": "m"},
      {"name": "n", "type": "i32", "value": "n"},
      {"name": "k", "type": "i32", "value": "k"},
      {"name": "a_row", "type": "i32", "value": "transpose_a ? 1 : lda"},
      {"name": "a_column", "type": "i32", "value": "transpose_a ? lda : 1"},
      {"name": "b_row", "type": "i32", "value": "transpose_b ? 1 : ldb"},
      {"name": "b_column", "type": "i32", "value": "transpose_b ? ldb : 1"},
      {"name": "ldc", "type": "i32", "value": "ldc"},
      {"name": "ldd", "type": "i32", "value": "whole ? ldd : n"},
      {"name": "stride_a", "type": "i32", "value": "stride_a"},
      {"name": "stride_b", "type": "i32", "value": "stride_b"},
      {"name": "stride_c", "type": "i32", "value": "stride_c"},
      {"name": "stride_d", "type": "i32", "value": "stride_d"}]},
    {"kernel": "toy_reduce", "when": "!whole", "grid": ["m", 1, 1], "block": [32, 1, 1],
     "arguments": [
      {"name": "d", "type": "ptr", "value": "d"},
      {"name": "partials", "type": "ptr", "value": "partials"},
      {"name": "c", "type": "ptr", "value": "c"},
      {"name": "alpha_pointer", "type": "ptr", "value": "alpha_pointer"},
      {"name": "beta_pointer", "type": "ptr", "value": "beta_pointer"},
      {"name": "alpha", "type": "f32", "value": "alpha"},
      {"name": "beta", "type": "f32", "value": "beta"},
      {"name": "n", "type": "i32", "value": "n"},
      {"name": "split", "type": "i32", "value": "split"},
      {"name": "ldc", "type": "i32", "value": "ldc"},
      {"name": "ldd", "type": "i32", "value": "ldd"}]}])json";

const std::string common_requirements = R"json(
  {"test": "type_a == f32 && type_b == f32 && type_c == f32 && type_d == f32",
   "reason": "every type must be f32"},
  {"test": "type_compute == f32 && !activation && !bias_axis && !sum_batch",
   "reason": "it has no modes"},
  {"test": "whole || (batch == 1 && !batch_invariant)", "reason": "it cannot split this"})json";

const std::string mapped = R"json({
  "name": "mapped", "family": "mapped", "hash": "mapped-1", "operation": "gemm",
  "targets": ["sm_90a"], "tile": [64, 64, 64],
  "requires": [{"test": "type_a == f16 && type_b == f16 && type_d == f16", "reason": "f16 only"},
               {"test": "!transpose_a && transpose_b", "reason": "the layout must be nt"},
               {"test": "align_a == 16 && lda % 8 == 0", "reason": "A must be aligned"}],
  "workspace": [{"name": "scratch", "bytes": 1000}],
  "cost": [{"name": "launch", "value": 1000}],
  "steps": [{"kernel": "toy_mapped", "grid": ["2 * resident_clusters", 1, 1], "block": [32, 1, 1],
    "cluster": [2, 1, 1], "shared_bytes": 200000, "dependent": true, "arguments": [
      {"name": "map", "type": "tensor_map", "value": {"pointer": "a", "element": "type_a",
       "extents": ["k", "m"], "strides": ["lda * 2"], "box": [64, 8], "swizzle": 128}},
      {"name": "clusters", "type": "i32", "value": "resident_clusters"},
      {"name": "scratch", "type": "ptr", "value": {"pointer": "scratch", "offset": 16}},
      {"name": "bias", "type": "ptr", "value": {"pointer": "bias", "offset": 16}}]}]})json";

std::string variant(const std::string& name, const std::string& family, const std::string& test,
                    int nanoseconds_a_term) {
  return R"({"name": ")" + name + R"(", "family": ")" + family + R"(", "hash": ")" + name +
         R"(-1", "requires": [)" + common_requirements + R"(, {"test": ")" + test +
         R"(", "reason": "it needs )" + test + R"("}], "cost": [)" +
         R"({"name": "launch", "value": "whole ? 1000 : 2000"},)" +
         R"({"name": "loop", "value": "waves * ceil_div(k, split) * )" +
         std::to_string(nanoseconds_a_term) + R"("}],)" + multiplying + "},";
}

}  // namespace

std::string toy_catalog_json() {
  return R"({"format": "warpwright-catalog", "version": 1, "name": "toy", "kernels": [
    {"name": "toy_multiply", "file": "toy.cubin"}, {"name": "toy_reduce", "file": "toy.cubin"},
    {"name": "toy_mapped", "file": "toy.cubin"}], "variants": [)" +
         variant("plain", "toy", "m > 0", 30) +
         variant("aligned", "toy", "align_a == 16 && lda % 4 == 0", 20) +
         variant("skinny", "skinny", "m <= 2", 10) + mapped + "]}";
}

}  // namespace warpwright::runtime
