// What became of the calls so far, by signature. It spares a repeated call its planning, and is
// what report() shows.
#pragma once

#include <atomic>
#include <map>
#include <mutex>
#include <tuple>
#include <unordered_map>

#include "python/native/torch/call.hpp"

namespace warpwright::pytorch {

// All that decides a call's fate: everything but addresses and tensors' contents.
struct Signature {
  const Served* served = nullptr;
  // The circumstances, and then the arguments, as _report.py reads them.
  std::vector<std::int64_t> words;

  static constexpr std::size_t circumstances = 2;

  // Appends the value, and returns false if it is of a kind that we cannot read.
  bool add(const Value& value);
  bool operator==(const Signature&) const = default;
};

struct Outcome {
  std::string reason;  // Why it is left. Empty if it is served.
  std::vector<Step> steps;
  std::atomic<std::int64_t> calls = 0;
};

// Safe to use from several threads.
class Memo {
 public:
  // An operator's name, its arguments' words if they are still known, a reason, and a count.
  using Row = std::tuple<std::string, std::vector<std::int64_t>, std::string, std::int64_t>;

  std::shared_ptr<Outcome> find(const Signature& signature) const;
  // Counts one call of it too.
  void add(Signature signature, const std::shared_ptr<Outcome>& outcome);
  // For a call whose fate says nothing about the next.
  void count(const Served& served, const std::string& reason);

  std::vector<Row> rows(bool clear);

  std::mutex& mutex() const { return mutex_; }  // To hold across a fork.

 private:
  struct Hash {
    std::size_t operator()(const Signature& signature) const;
  };

  mutable std::mutex mutex_;
  std::unordered_map<Signature, std::shared_ptr<Outcome>, Hash> outcomes_;
  std::map<std::pair<const Served*, std::string>, std::int64_t> other_calls_;
};

}  // namespace warpwright::pytorch
