#pragma once

#include <atomic>
#include <memory>
#include <mutex>

namespace warpwright::runtime {

// A value that is made on first use, by one thread.
template <typename Value>
class Lazy {
 public:
  template <typename Make>
  const Value& get(Make make) const {
    if (!ready_.load(std::memory_order_acquire)) {
      const std::lock_guard lock(mutex_);
      if (!value_) value_ = std::make_unique<Value>(make());
      ready_.store(true, std::memory_order_release);
    }
    return *value_;
  }

 private:
  mutable std::atomic<bool> ready_ = false;
  mutable std::mutex mutex_;
  mutable std::unique_ptr<Value> value_;
};

}  // namespace warpwright::runtime
