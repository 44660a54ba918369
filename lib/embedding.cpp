#include "lib/embedding.hpp"

#include <fcntl.h>

#include <filesystem>
#include <list>
#include <mutex>
#include <vector>

#include "lib/catalog/reader.hpp"
#include "lib/shared_object.hpp"
#include "lib/status.hpp"
#include "lib/tuning/file.hpp"

namespace warpwright::runtime {
namespace {

const ww_catalog* default_catalog() {
  void* library = open_companion(concat("libwarpwright.so.", WW_VERSION_MAJOR), WW_ERROR_NO_DRIVER);
  const auto get = find_symbol<decltype(&ww_default_catalog)>(library, "ww_default_catalog");
  if (get == nullptr) fail(WW_ERROR_BAD_FILE, "libwarpwright.so holds no kernels; build it again");
  return get();
}

std::string find_catalog_file(const std::string& folder) {
  if (std::filesystem::is_regular_file(folder)) return folder;
  std::error_code error;
  std::vector<std::string> found;
  for (const auto& entry : std::filesystem::directory_iterator(folder, error)) {
    if (entry.path().extension() == ".wwcat") found.push_back(entry.path());
  }
  if (error) fail(WW_ERROR_BAD_FILE, "could not open ", folder, ": ", error.message());
  if (found.size() != 1) {
    fail(WW_ERROR_BAD_FILE, folder, " holds ", found.size(),
         " .wwcat files; name one, or a folder that `warpwright generate` wrote");
  }
  return found[0];
}

}  // namespace

const ww_catalog* open_catalog(const std::string& folder) {
  if (folder.empty()) return default_catalog();
  const std::string path = find_catalog_file(folder);
  std::string bytes = File(path, O_RDONLY).read_rest();
  try {
    format::Reader::load_root(bytes);
  } catch (const StatusError& error) {
    fail(error.status(), path, ": ", error.what());
  }

  static std::mutex mutex;
  static auto& opened = *new std::list<std::pair<std::string, ww_catalog>>;
  const std::lock_guard lock(mutex);
  auto& [kept, catalog] = opened.emplace_back(std::move(bytes), ww_catalog{});
  catalog = {kept.data(), kept.size()};
  return &catalog;
}

}  // namespace warpwright::runtime
