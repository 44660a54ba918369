#include "cli/inspecting/library_flags.hpp"

#include "harness/device/status.hpp"
#include "lib/embedding.hpp"

namespace warpwright::cli {

void LibraryFlags::add_to(Options& options) {
  options.value("catalog", catalogs, "DIR",
                "a library from 'warpwright generate', instead of the default; may be repeated");
  options.value("tuning", tuning, "FILE", "a file from 'warpwright tune'; may be repeated");
}

void LibraryFlags::add_device_to(Options& options) {
  options.value("device", device, "DEVICE", "by default WARPWRIGHT_DEVICE, else the GPU")
      .one_of({"gpu", "emulator"});
}

ww::Handle LibraryFlags::open() const {
  std::vector<const ww_catalog*> opened;
  for (const std::string& folder : catalogs.empty() ? std::vector<std::string>{""} : catalogs) {
    opened.push_back(harness::reporting_status([&] { return runtime::open_catalog(folder); }));
  }
  const ww_options options{sizeof options, opened.data(), opened.size(), device.c_str()};
  ww_handle* created = nullptr;
  harness::require(ww_create_from(&options, &created));
  ww::Handle handle(created);
  for (const std::string& file : tuning) harness::require(ww_load_tuning(created, file.c_str()));
  return handle;
}

}  // namespace warpwright::cli
