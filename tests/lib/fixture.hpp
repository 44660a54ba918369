// A handle on the emulator with the toy library, and products that check themselves.
#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <warpwright/warpwright.hpp>

#include "emulator/emulator.hpp"
#include "generator/pack/pack.hpp"
#include "lib/catalog/release_0_1.hpp"
#include "lib/embedding.hpp"
#include "lib/operations/gemm.hpp"
#include "support/files.hpp"

namespace warpwright::runtime {

using testing::HasSubstr;

// The status and the message of what `call` throws.
template <typename Call>
std::string failure_of(Call call) {
  try {
    call();
  } catch (const ww::Error& error) {
    return std::string(ww_status_name(error.status())) + ": " + error.what();
  } catch (const std::exception& error) {
    return error.what();
  }
  return "no failure";
}

inline Problem parse_problem(std::string_view text) { return parse_problem(text, basic_schemas()); }

ww_gemm_desc f32_product(std::int64_t m, std::int64_t n, std::int64_t k);
ww_gemm_desc mapped_product(std::int64_t k = 64);
ww::PlanOptions forcing(const char* variant, const char* knobs = nullptr);
ww::PlanOptions limiting(std::size_t workspace_bytes);
// "aligned split=1,warps=1"
std::string label(const ww::Candidate& candidate);

// f32 operands of small integers, so that any order of summation gives the same bits.
class Product {
 public:
  Product(const ww::Handle& handle, const ww_gemm_desc& desc, float alpha = 1, float beta = 0);

  // Whether D holds the result, and its padding is untouched.
  bool is_right() const;

  ww_gemm_desc desc;
  ww_gemm_args args;

 private:
  GemmProblem problem_;
  ww::Buffer<float> a_, b_, c_, d_;
  float alpha_, beta_;
};

class RuntimeTest : public testing::Test {
 protected:
  using Edits = std::vector<std::pair<std::string, std::string>>;

  RuntimeTest() { emulator::reset(); }

  // Packs the toy library, after replacing the first occurrence of each edit's text.
  const ww_catalog* toy_catalog(const Edits& edits = {}, const pack::PackOptions& options = {});
  ww::Handle create(const ww_catalog* catalog, const Driver& driver = emulator::driver());
  ww::Handle create() { return create(toy_catalog()); }

  TemporaryFolder folder_;
  pack::PackSummary summary_;
  ww_options options_{.size = sizeof(ww_options), .ignore_environment = 1};
  std::vector<std::string> notices_;
};

}  // namespace warpwright::runtime
