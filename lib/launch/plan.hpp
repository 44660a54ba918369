// A chosen candidate, made ready to run in one context.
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
  explicit Plan(const Problem& problem);
  // The context must be current.
  Plan(std::shared_ptr<Session> session, const Context& context, const Problem& problem,
       const Choice& choice);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  const Problem& problem() const { return problem_; }
  const ww_candidate& candidate() const { return candidate_; }
  // Null for an empty problem.
  const Context* context() const { return context_; }
  // Its time and its rival's, if it follows a tuned entry that has both.
  std::optional<std::pair<double, double>> race_us() const { return race_us_; }
  std::size_t prepared_filter_bytes() const { return prepared_filter_bytes_; }
  // How many its named epilogue has, if it has one.
  std::optional<std::size_t> epilogue_operands() const { return epilogue_operands_; }
  void require_operation(std::string_view operation) const {
    if (problem_.schema->name != operation) reject_operation(operation);
  }

  // These two check the arguments and the stream's context, and launch.
  void run(Binding&& binding, CUstream stream) const;
  void prepare_filter(const void* filter, void* prepared, CUstream stream) const;
  // As run() in the plan's own context, taking a workspace from the pool if `binding` has none.
  void run_with_pool(Binding&& binding, CUstream stream) const;

 private:
  [[noreturn]] void reject_operation(std::string_view operation) const;
  void prepare_binding(const Variant& variant);
  void launch_in_context(const std::vector<Launch>& steps, const Binding& binding,
                         CUstream stream) const;
  void launch(const std::vector<Launch>& steps, const Binding& binding, CUstream stream) const;

  std::shared_ptr<Session> session_;
  const Context* context_ = nullptr;
  Problem problem_;
  Binder binder_, preparation_binder_;
  std::vector<Launch> launches_;
  std::vector<Launch> filter_preparation_;
  std::size_t prepared_filter_bytes_ = 0;
  std::optional<std::size_t> epilogue_operands_;
  std::optional<std::pair<double, double>> race_us_;
  std::string knobs_;
  ww_candidate candidate_;
};

}  // namespace warpwright::runtime
