#include "support/cache.hpp"

#include <cstdlib>

#include "support/error.hpp"
#include "support/files.hpp"
#include "support/hash.hpp"

// An entry is a checksum of the key and the rest, the messages, a zero byte, and the cubin.

namespace warpwright {

std::string Cache::default_folder() {
  const auto variable = [](const char* name) -> std::string {
    const char* value = std::getenv(name);
    return value == nullptr ? "" : value;
  };
  if (auto folder = variable("WARPWRIGHT_CACHE"); !folder.empty()) return folder;
  if (auto folder = variable("XDG_CACHE_HOME"); !folder.empty()) {
    return folder + "/warpwright/kernels";
  }
  const std::string home = variable("HOME");
  return home.empty() ? "" : home + "/.cache/warpwright/kernels";
}

std::optional<Compiled> Cache::find(const std::string& key) const {
  if (folder_.empty()) return std::nullopt;
  std::string entry;
  try {
    const auto bytes = read_bytes(path(key));
    entry.assign(bytes.begin(), bytes.end());
  } catch (const Error&) {
    return std::nullopt;
  }
  const size_t checksum_size = content_hash("").size();
  if (entry.size() < checksum_size) return std::nullopt;
  const std::string body = entry.substr(checksum_size);
  if (!entry.starts_with(content_hash({key, body}))) return std::nullopt;
  const size_t messages_end = body.find('\0');
  return Compiled{body.substr(messages_end + 1), body.substr(0, messages_end)};
}

void Cache::store(const std::string& key, const Compiled& compiled) const {
  if (folder_.empty()) return;
  const std::string body = compiled.messages + '\0' + compiled.cubin;
  try {
    write_file(path(key), content_hash({key, body}) + body);
  } catch (const Error&) {
    return;  // The kernel will be compiled again next time.
  }
}

std::string Cache::path(const std::string& key) const {
  return folder_ + "/" + key.substr(0, 2) + "/" + key.substr(2);
}

}  // namespace warpwright
