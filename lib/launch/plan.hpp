// A chosen candidate, made ready to run on one device.
#pragma once

#include "lib/launch/launch.hpp"
#include "lib/selection/selector.hpp"

namespace warpwright::runtime {

// The public form of a candidate. It points into `knobs`, and into the catalog.
ww_candidate describe(const Choice& choice, const std::string& knobs);

// How many of the candidate's steps launch something.
int count_launches(const Candidate& candidate, Inputs inputs);

class Plan {
 public:
  // Of an empty problem: it does nothing.
  Plan();
  Plan(std::shared_ptr<Session> session, CUdevice device, const Problem& problem,
       const Choice& choice);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  const ww_candidate& candidate() const { return candidate_; }

  // Checks the arguments and the thread's device, and launches.
  void run(const ww_gemm_args& args, CUstream stream) const;
  // The same on the right device, taking a workspace from the pool if `args` has none.
  void run_with_pool(const ww_gemm_args& args, CUstream stream) const;

 private:
  OperandValues bind(const ww_gemm_args& args) const;
  void check_workspace(const ww_gemm_args& args) const;
  void launch(const OperandValues& operands, CUstream stream) const;

  std::shared_ptr<Session> session_;
  CUdevice device_ = 0;
  Problem problem_;
  std::vector<Launch> launches_;
  std::string knobs_;
  ww_candidate candidate_;
};

}  // namespace warpwright::runtime
