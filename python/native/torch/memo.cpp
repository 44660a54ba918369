#include "python/native/torch/memo.hpp"

#include <bit>

namespace warpwright::pytorch {
namespace {

// Each holds a plan of a few kilobytes. Planning again takes microseconds, so a full memo starts
// afresh, and keeps only the counts.
constexpr std::size_t most_signatures = 8192;

}  // namespace

bool Signature::add(const Value& value) {
  const Kind kind = value.kind();
  words.push_back(static_cast<std::int64_t>(kind));
  switch (kind) {
    case Kind::none:
      return true;
    case Kind::tensor: {
      const TensorFacts facts = facts_of(value.object);
      words.insert(words.end(),
                   {facts.dtype, facts.device, facts.has_names,
                    reinterpret_cast<std::int64_t>(facts.data) % 16, std::ssize(facts.shape)});
      words.insert(words.end(), facts.shape.begin(), facts.shape.end());
      words.insert(words.end(), facts.strides.begin(), facts.strides.end());
      return true;
    }
    case Kind::integer:
      words.push_back(value.integer);
      return true;
    case Kind::real:
      words.push_back(std::bit_cast<std::int64_t>(value.real));
      return true;
    case Kind::boolean:
      words.push_back(value.boolean);
      return true;
    case Kind::list:
      words.push_back(std::ssize(value.items()));
      return std::ranges::all_of(value.items(), [this](const Value& item) { return add(item); });
    case Kind::text:
      words.push_back(std::ssize(value.text()));
      words.insert(words.end(), value.text().begin(), value.text().end());
      return true;
    default:
      return false;
  }
}

std::size_t Memo::Hash::operator()(const Signature& signature) const {
  auto hash = reinterpret_cast<std::uint64_t>(signature.served);
  for (const std::int64_t word : signature.words) {
    hash = std::rotl(hash, 7) + static_cast<std::uint64_t>(word) * 0x9e3779b97f4a7c15;
  }
  return hash;
}

std::shared_ptr<Outcome> Memo::find(const Signature& signature) const {
  const std::lock_guard lock(mutex_);
  const auto found = outcomes_.find(signature);
  return found != outcomes_.end() ? found->second : nullptr;
}

void Memo::add(Signature signature, const std::shared_ptr<Outcome>& outcome) {
  const std::lock_guard lock(mutex_);
  if (outcomes_.size() == most_signatures) {
    for (const auto& [old, kept] : outcomes_)
      other_calls_[{old.served, kept->reason}] += kept->calls;
    outcomes_.clear();
  }
  ++outcomes_.try_emplace(std::move(signature), outcome).first->second->calls;
}

void Memo::count(const Served& served, const std::string& reason) {
  const std::lock_guard lock(mutex_);
  ++other_calls_[{&served, reason}];
}

std::vector<Memo::Row> Memo::rows(bool clear) {
  const std::lock_guard lock(mutex_);
  std::vector<Row> rows;
  for (const auto& [signature, outcome] : outcomes_) {
    const std::int64_t calls = clear ? outcome->calls.exchange(0) : outcome->calls.load();
    if (calls == 0) continue;
    const std::vector arguments(signature.words.begin() + Signature::circumstances,
                                signature.words.end());
    rows.emplace_back(signature.served->name, arguments, outcome->reason, calls);
  }
  for (const auto& [key, calls] : other_calls_) {
    if (calls > 0)
      rows.emplace_back(key.first->name, std::vector<std::int64_t>(), key.second, calls);
  }
  if (clear) other_calls_.clear();
  return rows;
}

}  // namespace warpwright::pytorch
