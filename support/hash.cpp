#include "support/hash.hpp"

#include <sha1.h>

#include <cstdint>

namespace warpwright {
namespace {

// Tuning files and catalogs store these hashes, so the algorithm is part of their formats.
class Hasher {
 public:
  Hasher() { SHA1Init(&state_); }

  void add(std::string_view bytes) {
    SHA1Update(&state_, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
  }

  std::string finish() {
    char digits[SHA1_DIGEST_STRING_LENGTH];
    return SHA1End(&state_, digits);
  }

 private:
  SHA1_CTX state_;
};

}  // namespace

std::string content_hash(std::string_view content) {
  Hasher hasher;
  hasher.add(content);
  return hasher.finish();
}

std::string content_hash(std::initializer_list<std::string_view> parts) {
  Hasher hasher;
  for (const std::string_view part : parts) {
    hasher.add(std::to_string(part.size()) + ":");
    hasher.add(part);
  }
  return hasher.finish();
}

}  // namespace warpwright
