// A handle's expressions and their kernels.
#pragma once

#include <list>
#include <map>
#include <memory>
#include <mutex>

#include "lib/fusion/launch.hpp"

namespace warpwright::fusion {

// Safe to use from several threads. Everything throws StatusError.
class Evaluator {
 public:
  // Those that were used last are kept, with their kernels. The others come back from the disk.
  static constexpr std::size_t kept_expressions = 2048;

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

  // Texts that differ only in their names or spacing share one.
  struct Image {
    explicit Image(const char* bytes) : bytes(bytes) {}

    const char* bytes;
    std::atomic<bool> is_in_graph = false;
  };

  using Key = std::pair<std::string, std::string>;  // The text and its operands.

  struct Expression {
    runtime::Lazy<Signature> signature;
    Memo<std::pair<std::string, int>, std::shared_ptr<Image>> images;  // By form and capability.
    std::list<const Key*>::iterator place;                             // In `recent_`.
  };

  struct Prebuilt {
    Signature signature;
    std::vector<Kernel> kernels;
  };

  std::shared_ptr<Expression> expression_of(const char* text, const std::string& operands);
  static const Signature& signature_of(const Expression& expression, const char* text,
                                       const std::string& operands);
  std::shared_ptr<Image> share_image(std::string bytes);
  void unload_unused_images(runtime::Session& session);

  Memo<const ww_prebuilt*, Prebuilt> prebuilt_;

  std::mutex mutex_;  // Guards all below.
  std::map<Key, std::shared_ptr<Expression>> expressions_;
  std::list<const Key*> recent_;  // The latest first.
  std::map<std::string, std::shared_ptr<Image>> images_;
};

}  // namespace warpwright::fusion
