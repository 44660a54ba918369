// A handle's expressions and their kernels.
#pragma once

#include <map>
#include <mutex>

#include "lib/fusion/launch.hpp"

namespace warpwright::fusion {

// Safe to use from several threads. Everything throws StatusError.
class Evaluator {
 public:
  void evaluate(runtime::Session& session, const char* text, const Call& call);
  void evaluate(runtime::Session& session, std::span<const ww_prebuilt> choices, const Call& call);
  ww_result_info infer(const char* text, std::span<const ww_operand> operands, const char* name);

 private:
  // What is found stays where it is. Making a value does not hold up those who want another.
  template <typename Key, typename Value>
  class Memo {
   public:
    template <typename Make>
    const Value& get(Key key, Make make) {
      std::unique_lock lock(mutex_);
      const auto& entry = entries_[std::move(key)];
      lock.unlock();
      return entry.get(make);
    }

   private:
    std::mutex mutex_;
    std::map<Key, runtime::Lazy<Value>> entries_;
  };

  struct Prebuilt {
    Signature signature;
    std::vector<Kernel> kernels;
  };

  const Signature& signature_of(const char* text, const std::string& operands);

  Memo<std::pair<std::string, std::string>, Signature> signatures_;
  Memo<std::tuple<const Signature*, std::string, int>, std::string> images_;
  Memo<const ww_prebuilt*, Prebuilt> prebuilt_;
};

}  // namespace warpwright::fusion
