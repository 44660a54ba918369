// The C API with ownership and exceptions. Needs C++17.
//
//   ww::Handle handle;
//   handle.gemm(ww_gemm_desc_of(WW_TYPE_F16, m, n, k), ww_gemm_args_of(a, b, d), stream);
#ifndef WARPWRIGHT_WARPWRIGHT_HPP
#define WARPWRIGHT_WARPWRIGHT_HPP

#include <warpwright/operation.h>

#include <array>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace ww {

class Error : public std::runtime_error {
 public:
  explicit Error(ww_status status) : std::runtime_error(ww_last_error()), status_(status) {}

  ww_status status() const noexcept { return status_; }

 private:
  ww_status status_;
};

inline void check(ww_status status) {
  if (status != WW_SUCCESS) throw Error(status);
}

// A ww_candidate that owns its strings.
struct Candidate {
  explicit Candidate(const ww_candidate& from)
      : variant(from.variant),
        family(from.family),
        hash(from.hash),
        knobs(from.knobs),
        reason(from.reason != nullptr ? from.reason : ""),
        legal(from.reason == nullptr),
        tile{from.tile[0], from.tile[1], from.tile[2]},
        workspace_bytes(from.workspace_bytes),
        predicted_us(from.predicted_us),
        launches(from.launches),
        choice(static_cast<ww_choice>(from.choice)),
        error_growth(from.error_growth) {}

  std::string variant, family, hash, knobs, reason;
  bool legal;
  std::array<int64_t, 3> tile;
  size_t workspace_bytes;
  double predicted_us;
  int launches;
  ww_choice choice;
  double error_growth;
};

// Copies of a Plan, a Handle or a Buffer refer to one object.
class Plan {
 public:
  explicit Plan(ww_plan* owned) : plan_(owned, ww_plan_destroy) {}

  void run(const ww_gemm_args& args, ww_stream stream = nullptr) const {
    check(ww_gemm_run(get(), &args, stream));
  }
  void run(const ww_conv_args& args, ww_stream stream = nullptr) const {
    check(ww_conv_run(get(), &args, stream));
  }
  void run(const ww_pool_args& args, ww_stream stream = nullptr) const {
    check(ww_pool_run(get(), &args, stream));
  }
  void run(const ww_arguments& args, ww_stream stream = nullptr) const {
    check(ww_run(get(), &args, stream));
  }
  void prepare_filter(const void* filter, void* prepared, ww_stream stream = nullptr) const {
    check(ww_conv_prepare_filter(get(), filter, prepared, stream));
  }
  size_t prepared_filter_bytes() const { return ww_plan_prepared_filter_bytes(get()); }
  size_t workspace_bytes() const { return ww_plan_workspace_bytes(get()); }
  Candidate candidate() const { return Candidate(*ww_plan_candidate(get())); }
  ww_plan* get() const { return plan_.get(); }

 private:
  std::shared_ptr<ww_plan> plan_;
};

// ww_plan_options with its size set, and every default.
struct PlanOptions : ww_plan_options {
  PlanOptions() : ww_plan_options() { size = sizeof(ww_plan_options); }
};

inline ww_device_info known_device(const std::string& model) {
  ww_device_info info{};
  info.size = sizeof info;
  check(ww_known_device(model.c_str(), &info));
  return info;
}

// The output's k, m, p and q.
inline std::array<int64_t, 4> output_extents(const ww_conv_desc& desc) {
  std::array<int64_t, 4> extents{};
  check(ww_conv_output_extents(&desc, extents.data()));
  return extents;
}

inline std::array<int64_t, 4> output_extents(const ww_pool_desc& desc) {
  std::array<int64_t, 4> extents{};
  check(ww_pool_output_extents(&desc, extents.data()));
  return extents;
}

class Handle {
 public:
  // With the default kernels.
  Handle() : Handle(ww_default_catalog()) {}
  explicit Handle(const ww_catalog* catalog) : Handle(options_for(catalog)) {}
  explicit Handle(const ww_options& options) : Handle(create(options)) {}
  explicit Handle(ww_handle* owned) : handle_(owned, ww_destroy) {}

  void gemm(const ww_gemm_desc& desc, const ww_gemm_args& args, ww_stream stream = nullptr) const {
    check(ww_gemm(get(), &desc, &args, stream));
  }
  void conv(const ww_conv_desc& desc, const ww_conv_args& args, ww_stream stream = nullptr) const {
    check(ww_conv(get(), &desc, &args, stream));
  }
  void pool(const ww_pool_desc& desc, const ww_pool_args& args, ww_stream stream = nullptr) const {
    check(ww_pool(get(), &desc, &args, stream));
  }
  void call(const ww_problem& problem, const ww_arguments& args, ww_stream stream = nullptr) const {
    check(ww_call(get(), &problem, &args, stream));
  }

  Plan plan(const ww_problem& problem, const ww_plan_options& options = PlanOptions()) const {
    return plan_with(ww_make_plan, problem, options);
  }
  Plan plan(const ww_gemm_desc& desc, const ww_plan_options& options = PlanOptions()) const {
    return plan_with(ww_gemm_plan, desc, options);
  }
  Plan plan(const ww_conv_desc& desc, const ww_plan_options& options = PlanOptions()) const {
    return plan_with(ww_conv_plan, desc, options);
  }
  Plan plan(const ww_pool_desc& desc, const ww_plan_options& options = PlanOptions()) const {
    return plan_with(ww_pool_plan, desc, options);
  }

  // As ww_gemm_candidates().
  std::vector<Candidate> candidates(const ww_problem& problem,
                                    const ww_device_info* device = nullptr,
                                    const ww_plan_options& options = PlanOptions()) const {
    return list_with(ww_candidates, problem, device, options);
  }
  std::vector<Candidate> candidates(const ww_gemm_desc& desc,
                                    const ww_device_info* device = nullptr,
                                    const ww_plan_options& options = PlanOptions()) const {
    return list_with(ww_gemm_candidates, desc, device, options);
  }
  std::vector<Candidate> candidates(const ww_conv_desc& desc,
                                    const ww_device_info* device = nullptr,
                                    const ww_plan_options& options = PlanOptions()) const {
    return list_with(ww_conv_candidates, desc, device, options);
  }
  std::vector<Candidate> candidates(const ww_pool_desc& desc,
                                    const ww_device_info* device = nullptr,
                                    const ww_plan_options& options = PlanOptions()) const {
    return list_with(ww_pool_candidates, desc, device, options);
  }

  ww_device_info current_device() const {
    ww_device_info info{};
    info.size = sizeof info;
    check(ww_current_device(get(), &info));
    return info;
  }

  void load_tuning(const std::string& path) const { check(ww_load_tuning(get(), path.c_str())); }
  void synchronize(ww_stream stream = nullptr) const { check(ww_synchronize(get(), stream)); }
  ww_handle* get() const { return handle_.get(); }

 private:
  template <typename Function, typename Desc>
  Plan plan_with(Function function, const Desc& desc, const ww_plan_options& options) const {
    ww_plan* made = nullptr;
    check(function(get(), &desc, &options, &made));
    return Plan(made);
  }

  template <typename Function, typename Desc>
  std::vector<Candidate> list_with(Function function, const Desc& desc,
                                   const ww_device_info* device,
                                   const ww_plan_options& options) const {
    std::vector<Candidate> all;
    const auto add = [](const ww_candidate* candidate, void* list) {
      static_cast<std::vector<Candidate>*>(list)->emplace_back(*candidate);
    };
    check(function(get(), &desc, &options, device, add, &all));
    return all;
  }

  static ww_options options_for(const ww_catalog* const& catalog) {
    ww_options options{};
    options.size = sizeof options;
    options.catalogs = &catalog;
    options.catalog_count = 1;
    return options;
  }

  static ww_handle* create(const ww_options& options) {
    ww_handle* made = nullptr;
    check(ww_create_from(&options, &made));
    return made;
  }

  std::shared_ptr<ww_handle> handle_;
};

// An array in device memory.
template <typename Element>
class Buffer {
 public:
  Buffer(const Handle& handle, size_t count) : handle_(handle), count_(count) {
    if (count > SIZE_MAX / sizeof(Element)) throw std::length_error("the buffer is too large");
    void* pointer = nullptr;
    check(ww_allocate(handle.get(), bytes(), &pointer));
    memory_.reset(pointer, [handle](void* owned) { ww_free(handle.get(), owned); });
  }

  Buffer(const Handle& handle, const std::vector<Element>& values) : Buffer(handle, values.size()) {
    check(ww_copy_to_device(handle.get(), data(), values.data(), bytes()));
  }

  std::vector<Element> to_host() const {
    std::vector<Element> values(count_);
    check(ww_copy_to_host(handle_.get(), values.data(), data(), bytes()));
    return values;
  }

  Element* data() const { return static_cast<Element*>(memory_.get()); }
  size_t size() const { return count_; }
  size_t bytes() const { return count_ * sizeof(Element); }

 private:
  Handle handle_;
  size_t count_;
  std::shared_ptr<void> memory_;
};

}  // namespace ww

#endif  // WARPWRIGHT_WARPWRIGHT_HPP
