#include "lib/device.hpp"

#include <algorithm>
#include <cctype>

#include "lib/status.hpp"
#include "lib/text.hpp"

namespace warpwright::runtime {
namespace {

struct Model {
  std::string_view key;
  std::string_view name;  // As the driver gives it, since tuning entries are keyed by it.
  int compute_capability;
  int sm_count;
  std::int64_t shared_kib;
  std::int64_t l2_mib;
};

constexpr Model models[] = {
    {"a100", "NVIDIA A100-SXM4-80GB", 80, 108, 163, 40},
    {"rtx3090", "NVIDIA GeForce RTX 3090", 86, 82, 99, 6},
    {"l40s", "NVIDIA L40S", 89, 142, 99, 96},
    {"rtx4090", "NVIDIA GeForce RTX 4090", 89, 128, 99, 72},
    {"h100", "NVIDIA H100 80GB HBM3", 90, 132, 227, 50},
    {"h100-pcie", "NVIDIA H100 PCIe", 90, 114, 227, 50},
    {"h20", "NVIDIA H20", 90, 78, 227, 60},
    {"h200", "NVIDIA H200", 90, 132, 227, 60},
    {"b200", "NVIDIA B200", 100, 148, 227, 126},
    {"rtx5090", "NVIDIA GeForce RTX 5090", 120, 170, 99, 96},
};

bool same_letters(std::string_view a, std::string_view b) {
  const auto lower = [](unsigned char letter) { return std::tolower(letter); };
  return std::ranges::equal(a, b, {}, lower, lower);
}

}  // namespace

DeviceInfo query_device(const Driver& driver, CUdevice device) {
  const auto attribute = [&](CUdevice_attribute which) {
    int value = 0;
    check(driver, driver.device_get_attribute(&value, which, device), "query the device");
    return value;
  };
  DeviceInfo info{.size = sizeof info};
  check(driver, driver.device_get_name(info.name, sizeof info.name - 1, device), "name the device");
  info.compute_capability = 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                            attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  info.sm_count = attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  info.shared_bytes = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  info.l2_bytes = attribute(CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE);
  return info;
}

DeviceInfo known_device(std::string_view name) {
  std::string keys;
  for (const Model& model : models) {
    if (same_letters(name, model.key) || same_letters(name, model.name)) {
      DeviceInfo info{.size = sizeof info,
                      .compute_capability = model.compute_capability,
                      .sm_count = model.sm_count,
                      .shared_bytes = model.shared_kib << 10,
                      .l2_bytes = model.l2_mib << 20};
      model.name.copy(info.name, sizeof info.name - 1);
      return info;
    }
    keys += concat(keys.empty() ? "" : ", ", model.key);
  }
  fail(WW_ERROR_INVALID_ARGUMENT, "'", name, "' is not a known GPU model; these are: ", keys);
}

std::vector<DeviceInfo> known_devices() {
  std::vector<DeviceInfo> devices;
  for (const Model& model : models) devices.push_back(known_device(model.key));
  return devices;
}

DeviceInfo typical_device(int compute_capability) {
  DeviceInfo device = std::ranges::min(known_devices(), {}, [&](const DeviceInfo& known) {
    return std::abs(known.compute_capability - compute_capability);
  });
  device.compute_capability = compute_capability;
  return device;
}

bool target_runs_on(std::string_view target, int compute_capability) {
  const bool ptx = target.starts_with("compute_");
  const bool exact = target.ends_with('a');
  const bool family = target.ends_with('f');
  std::string_view digits = target.substr(target.find('_') + 1);
  digits.remove_suffix(exact || family ? 1 : 0);
  const auto capability = parse_integer(digits);
  if (!capability || !(ptx || target.starts_with("sm_"))) {
    fail(WW_ERROR_BAD_FILE, "'", target, "' is not a target such as sm_90a or compute_80");
  }
  if (exact) return compute_capability == *capability;
  if (compute_capability < *capability) return false;
  return (ptx && !family) || compute_capability / 10 == *capability / 10;
}

}  // namespace warpwright::runtime
