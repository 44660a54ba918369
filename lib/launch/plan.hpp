// A chosen candidate, made ready to run on one device.
#pragma once

#include "lib/launch/launch.hpp"
#include "lib/operations/product.hpp"
#include "lib/selection/selector.hpp"

namespace warpwright::runtime {

// The public form of a candidate. It points into `knobs`, and into the catalog.
ww_candidate describe(const Choice& choice, const std::string& knobs, const Problem& problem,
                      const DeviceInfo& device);

class Plan {
 public:
  // Of an empty problem: it does nothing.
  Plan();
  Plan(std::shared_ptr<Session> session, CUdevice device, const Problem& problem,
       const Choice& choice);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  const ww_candidate& candidate() const { return candidate_; }
  std::size_t prepared_filter_bytes() const { return prepared_filter_bytes_; }

  // These check the arguments.
  Binding bind(const ww_gemm_args& args) const;
  Binding bind(const ww_conv_args& args) const;
  Binding bind(const ww_pool_args& args) const;

  // These two check the thread's device, and launch.
  void run(const Binding& binding, CUstream stream) const;
  void prepare_filter(const void* filter, void* prepared, CUstream stream) const;
  // As run() on the right device, taking a workspace from the pool if `binding` has none.
  void run_with_pool(Binding binding, CUstream stream) const;

 private:
  template <typename Fields>
  const Fields& problem_as(const char* operation) const;
  void check_device() const;
  void launch(const std::vector<Launch>& steps, const Binding& binding, CUstream stream) const;

  std::shared_ptr<Session> session_;
  CUdevice device_ = 0;
  Problem problem_;
  std::vector<Launch> launches_;
  std::vector<Launch> filter_preparation_;
  std::size_t prepared_filter_bytes_ = 0;
  std::size_t epilogue_operands_ = 0;
  std::optional<PlainProduct> product_;  // If a product's variant runs a convolution.
  std::string knobs_;
  ww_candidate candidate_;
};

}  // namespace warpwright::runtime
