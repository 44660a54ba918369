#include "tests/lib/fixture.hpp"

#include <random>

#include "tests/lib/toy/catalog.hpp"

namespace warpwright::runtime {
namespace {

constexpr float untouched = -12345;

std::size_t span(std::int64_t rows, std::int64_t leading, std::int64_t stride, std::int64_t batch) {
  return rows * leading + stride * batch + 1;
}

std::vector<float> small_integers(std::size_t count, unsigned seed) {
  std::minstd_rand random(seed);
  std::vector<float> values(count);
  for (float& value : values) value = static_cast<float>(random() % 7) - 3;
  return values;
}

}  // namespace

ww_gemm_desc f32_product(std::int64_t m, std::int64_t n, std::int64_t k) {
  return ww_gemm_desc_of(WW_TYPE_F32, m, n, k);
}

ww_gemm_desc mapped_product(std::int64_t k) {
  ww_gemm_desc desc = ww_gemm_desc_of(WW_TYPE_F16, 8, 8, k);
  desc.transpose_b = 1;
  desc.lda = 128;
  return desc;
}

ww::PlanOptions forcing(const char* variant, const char* knobs) {
  ww::PlanOptions options;
  options.variant = variant;
  options.knobs = knobs;
  return options;
}

ww::PlanOptions limiting(std::size_t workspace_bytes) {
  ww::PlanOptions options;
  options.limit_workspace = 1;
  options.workspace_limit = workspace_bytes;
  return options;
}

std::string label(const ww::Candidate& candidate) {
  return candidate.variant + " " + candidate.knobs;
}

Product::Product(const ww::Handle& handle, const ww_gemm_desc& desc, float alpha, float beta)
    : desc(desc),
      problem_(make_problem(desc)),
      a_(handle,
         small_integers(
             span(desc.transpose_a ? desc.k : desc.m, problem_.lda, desc.stride_a, desc.batch), 1)),
      b_(handle,
         small_integers(
             span(desc.transpose_b ? desc.n : desc.k, problem_.ldb, desc.stride_b, desc.batch), 2)),
      c_(handle, small_integers(span(desc.m, problem_.ldc, desc.stride_c, desc.batch), 3)),
      d_(handle, std::vector(span(desc.m, problem_.ldd, desc.stride_d, desc.batch), untouched)),
      alpha_(alpha),
      beta_(beta) {
  args = ww_gemm_args_of(a_.data(), b_.data(), d_.data());
  args.c = c_.data();
  args.alpha = alpha;
  args.beta = beta;
}

bool Product::is_right() const {
  const GemmProblem& p = problem_;
  const std::vector<float> a = a_.to_host(), b = b_.to_host(), c = c_.to_host();
  std::vector<float> expected(d_.size(), untouched);
  for (std::int64_t item = 0; item < p.batch; ++item) {
    for (std::int64_t i = 0; i < p.m; ++i) {
      for (std::int64_t j = 0; j < p.n; ++j) {
        float sum = 0;
        for (std::int64_t t = 0; t < p.k; ++t) {
          sum += a[item * p.stride_a + (p.transpose_a ? t * p.lda + i : i * p.lda + t)] *
                 b[item * p.stride_b + (p.transpose_b ? j * p.ldb + t : t * p.ldb + j)];
        }
        expected[item * p.stride_d + i * p.ldd + j] =
            alpha_ * sum + beta_ * c[item * p.stride_c + i * p.ldc + j];
      }
    }
  }
  return d_.to_host() == expected;
}

const ww_catalog* RuntimeTest::toy_catalog(const Edits& edits, const pack::PackOptions& options) {
  std::string text = toy_catalog_json();
  for (const auto& [from, to] : edits) text.replace(text.find(from), from.size(), to);
  write_file(folder_ / "catalog.json", text);
  write_file(folder_ / "toy.cubin", read_bytes(WW_TOY_CUBIN));
  summary_ = pack::pack_library(folder_.path(), options);
  return open_catalog(folder_.path());
}

ww::Handle RuntimeTest::create(const ww_catalog* catalog, const Driver& driver) {
  ww_options options = options_;
  options.catalogs = &catalog;
  options.catalog_count = 1;
  options.notice = [](const char* message, void* notices) {
    static_cast<std::vector<std::string>*>(notices)->emplace_back(message);
  };
  options.notice_data = &notices_;
  ww_handle* handle = nullptr;
  ww::check(create_on_driver(driver, &options, &handle));
  return ww::Handle(handle);
}

}  // namespace warpwright::runtime
