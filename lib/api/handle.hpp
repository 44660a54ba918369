// What ww_handle and ww_plan are.
#pragma once

#include <set>
#include <shared_mutex>
#include <tuple>

#include "lib/launch/plan.hpp"
#include "lib/tuning/recorder.hpp"
#include "lib/tuning/validation.hpp"

namespace warpwright::fusion {
class Evaluator;
}

namespace warpwright::runtime {

// Safe to use from several threads. Everything throws StatusError.
class Handle {
 public:
  // A null `driver` is opened on first use, as `options` say.
  Handle(const ww_options& options, const Driver* driver);

  // Before its first use of a device: makes that pass for an earlier chip. See posing_as().
  void pose_as(int compute_capability) { pose_ = compute_capability; }

  const std::shared_ptr<Session>& session();
  const DeviceInfo& device_of(CUstream stream = nullptr);
  Schemas schemas() const { return variants_->schemas(); }
  std::shared_ptr<const Selector> selector() const;
  fusion::Evaluator& evaluator();

  void load_tuning(const std::string& path);

  // Tells the user, once, if no tuning file that they loaded is for this device.
  void notice_foreign_tuning(const DeviceInfo& device);

  // The context must be current. The problem need not be resolved.
  std::shared_ptr<const Plan> plan(const Problem& given, const Constraints& constraints,
                                   const Context& context);

  // For the functions with cuBLAS's arguments.
  std::atomic<CUstream> cublas_stream = nullptr;
  std::atomic<bool> cublas_scalars_on_device = false;

 private:
  // Looking a plan up copies no problem.
  using PlanKey = std::tuple<Problem, std::int64_t, const Context*>;  // With the workspace limit.
  using PlanQuery = std::tuple<const Problem&, std::int64_t, const Context*>;
  struct HashPlanKey {
    using is_transparent = void;
    std::size_t operator()(const PlanQuery& key) const;
  };

  void notify(const std::string& message) const;
  TuningFile usable_part(TuningFile tuning, std::string_view origin, Knobs knobs) const;
  std::shared_ptr<const Plan> plan_anew(const Selector& chooser, const Problem& problem,
                                        const Constraints& constraints, const Context& context);
  void read_environment();
  void record(const Problem& problem);

  const Driver* driver_;
  std::string device_name_;
  ww_notice_callback notice_;
  void* notice_data_;
  bool ignore_tuning_;
  int pose_ = 0;
  std::optional<Recorder> recorder_;
  std::atomic<bool> recording_has_failed_ = false;
  std::shared_ptr<const VariantSet> variants_;
  Lazy<std::shared_ptr<fusion::Evaluator>> evaluator_;
  Lazy<std::shared_ptr<Session>> session_;

  mutable std::shared_mutex mutex_;  // Guards all below.
  std::shared_ptr<const Selector> selector_;
  std::unordered_map<PlanKey, std::shared_ptr<const Plan>, HashPlanKey, std::equal_to<>> plans_;
  std::set<GpuKey> loaded_gpus_;  // Those of the files that the user loaded.
  std::set<GpuKey> noticed_gpus_;
};

}  // namespace warpwright::runtime

struct ww_handle : warpwright::runtime::Handle {
  using Handle::Handle;
};

struct ww_plan {
  std::shared_ptr<const warpwright::runtime::Plan> plan;
};
