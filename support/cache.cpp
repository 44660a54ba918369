#include "support/cache.hpp"

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <vector>

#include "support/error.hpp"
#include "support/files.hpp"
#include "support/hash.hpp"

// An entry is a checksum of the key and the rest, the messages, a zero byte, and the cubin.

namespace warpwright {
namespace {

namespace fs = std::filesystem;

constexpr std::uintmax_t usual_megabytes = 1024;
constexpr std::uintmax_t subfolders = 256;  // A key's first two digits name its subfolder.

std::uintmax_t bytes_for_each_subfolder() {
  const char* given = std::getenv("WARPWRIGHT_CACHE_MEGABYTES");
  const std::uintmax_t megabytes = given == nullptr ? 0 : std::strtoull(given, nullptr, 10);
  return (megabytes == 0 ? usual_megabytes : std::min<std::uintmax_t>(megabytes, 1U << 30)) *
         (1U << 20) / subfolders;
}

// Keys spread evenly, so trimming only the subfolder that has grown bounds the whole, and no store
// has to list it all. Another process may be removing the same files.
void remove_least_recently_used(const fs::path& newest) {
  struct Entry {
    fs::file_time_type used;
    fs::path path;
  };
  std::error_code ignored;
  std::vector<Entry> entries;
  for (fs::directory_iterator file(newest.parent_path(), ignored), end; file != end;
       file.increment(ignored)) {
    const std::string name = file->path().filename();
    const bool is_ours = name.size() == newest.filename().native().size() &&
                         name.find_first_not_of("0123456789abcdef") == std::string::npos;
    if (is_ours) entries.push_back({file->last_write_time(ignored), file->path()});
  }
  std::ranges::sort(entries, std::greater(), &Entry::used);
  const std::uintmax_t limit = bytes_for_each_subfolder();
  std::uintmax_t total = 0;
  for (const Entry& entry : entries) {
    const std::uintmax_t bytes = fs::file_size(entry.path, ignored);
    total += ignored ? 0 : bytes;
    if (total > limit && entry.path != newest) fs::remove(entry.path, ignored);
  }
}

}  // namespace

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
  std::error_code ignored;
  fs::last_write_time(path(key), fs::file_time_type::clock::now(), ignored);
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
  remove_least_recently_used(path(key));
}

std::string Cache::path(const std::string& key) const {
  return folder_ + "/" + key.substr(0, 2) + "/" + key.substr(2);
}

}  // namespace warpwright
