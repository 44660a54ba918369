#include "support/hash.hpp"

#include <fmt/core.h>

#include <boost/uuid/detail/sha1.hpp>

namespace warpwright {
namespace {

using Hasher = boost::uuids::detail::sha1;

std::string finish(Hasher& hasher) {
  Hasher::digest_type digest;  // Five words before Boost 1.86, twenty bytes since.
  hasher.get_digest(digest);
  std::string text;
  for (const auto piece : digest) text += fmt::format("{:0{}x}", piece, 2 * sizeof piece);
  return text;
}

}  // namespace

std::string content_hash(std::string_view content) {
  Hasher hasher;
  hasher.process_bytes(content.data(), content.size());
  return finish(hasher);
}

std::string content_hash(std::initializer_list<std::string_view> parts) {
  Hasher hasher;
  for (const std::string_view part : parts) {
    const std::string length = std::to_string(part.size()) + ":";
    hasher.process_bytes(length.data(), length.size());
    hasher.process_bytes(part.data(), part.size());
  }
  return finish(hasher);
}

}  // namespace warpwright
