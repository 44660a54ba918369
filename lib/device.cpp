#include "lib/device.hpp"

#include <algorithm>
#include <cctype>

#include "lib/status.hpp"
#include "lib/text.hpp"

namespace warpwright::runtime {
namespace {

struct Chip {
  int capability;
  std::int64_t shared_bytes_per_block;
  std::int64_t shared_bytes_per_sm;
  std::int64_t ffma_per_cycle;
  std::int64_t mma_per_cycle;
  std::int64_t tensor_per_cycle;
};

// From the chips' records, which are beside the instruction tables.
constexpr Chip chips[] = {
#include "chip_records.inc"
};

struct Model {
  std::string_view key;
  std::string_view name;  // As the driver gives it, since tuning entries are keyed by it.
  int compute_capability;
  int sm_count;
  std::int64_t l2_mib;
  std::int64_t clock_mhz;
  std::int64_t bus_bytes_per_ns;
};

// The makers' figures.
constexpr Model models[] = {
    {"a100", "NVIDIA A100-SXM4-80GB", 80, 108, 40, 1410, 2039},
    {"rtx3090", "NVIDIA GeForce RTX 3090", 86, 82, 6, 1695, 936},
    {"a10", "NVIDIA A10", 86, 72, 6, 1695, 600},
    {"l40s", "NVIDIA L40S", 89, 142, 96, 2520, 864},
    {"l4", "NVIDIA L4", 89, 58, 48, 2040, 300},
    {"rtx4090", "NVIDIA GeForce RTX 4090", 89, 128, 72, 2520, 1008},
    {"h100", "NVIDIA H100 80GB HBM3", 90, 132, 50, 1980, 3352},
    {"h100-pcie", "NVIDIA H100 PCIe", 90, 114, 50, 1755, 2039},
    {"h20", "NVIDIA H20", 90, 78, 60, 1980, 4000},
    {"h200", "NVIDIA H200", 90, 132, 60, 1980, 4814},
    {"b200", "NVIDIA B200", 100, 148, 126, 1965, 7700},
    {"rtx5090", "NVIDIA GeForce RTX 5090", 120, 170, 96, 2407, 1792},
};

const Chip& nearest_chip(int capability) {
  return *std::ranges::min_element(
      chips, {}, [&](const Chip& chip) { return std::abs(chip.capability - capability); });
}

// The device has its name and its capability already.
void set_rates(DeviceInfo& device, std::int64_t clock_mhz, std::int64_t bus_bytes_per_ns) {
  const Chip& chip = nearest_chip(device.compute_capability);
  device.clock_mhz = std::max<std::int64_t>(clock_mhz, 1);
  // A copy reaches this share of the bus on an H100 and on an H200.
  device.bytes_per_ns = std::max<std::int64_t>(bus_bytes_per_ns * 895 / 1000, 1);
  device.ffma_per_cycle = chip.ffma_per_cycle;
  // GeForce cards make f32 sums at half of their chip's rate.
  const bool is_halved = std::string_view(device.name).find("GeForce") != std::string_view::npos;
  device.mma_per_cycle = chip.mma_per_cycle / (is_halved ? 2 : 1);
  device.tensor_per_cycle = chip.tensor_per_cycle / (is_halved ? 2 : 1);
}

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
  info.shared_bytes_per_sm = attribute(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR);
  // The clocks are in kHz, and the bus carries two bits on each line in a cycle.
  const std::int64_t bus_bytes = attribute(CU_DEVICE_ATTRIBUTE_GLOBAL_MEMORY_BUS_WIDTH) / 4;
  set_rates(info, attribute(CU_DEVICE_ATTRIBUTE_CLOCK_RATE) / 1000,
            bus_bytes * attribute(CU_DEVICE_ATTRIBUTE_MEMORY_CLOCK_RATE) / 1'000'000);
  return info;
}

DeviceInfo known_device(std::string_view name) {
  std::string keys;
  for (const Model& model : models) {
    if (same_letters(name, model.key) || same_letters(name, model.name)) {
      const Chip& chip = nearest_chip(model.compute_capability);
      DeviceInfo info{.size = sizeof info,
                      .compute_capability = model.compute_capability,
                      .sm_count = model.sm_count,
                      .shared_bytes = chip.shared_bytes_per_block,
                      .l2_bytes = model.l2_mib << 20,
                      .shared_bytes_per_sm = chip.shared_bytes_per_sm};
      model.name.copy(info.name, sizeof info.name - 1);
      set_rates(info, model.clock_mhz, model.bus_bytes_per_ns);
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

DeviceInfo with_rates(DeviceInfo device) {
  for (const auto rate :
       {&DeviceInfo::shared_bytes_per_sm, &DeviceInfo::clock_mhz, &DeviceInfo::bytes_per_ns,
        &DeviceInfo::ffma_per_cycle, &DeviceInfo::mma_per_cycle, &DeviceInfo::tensor_per_cycle}) {
    if (device.*rate <= 0) device.*rate = typical_device(device.compute_capability).*rate;
  }
  return device;
}

DeviceInfo posing_as(DeviceInfo device, int compute_capability) {
  if (compute_capability == device.compute_capability) return device;
  if (compute_capability > device.compute_capability) {
    fail(WW_ERROR_INVALID_ARGUMENT, device.name, " is an sm_", device.compute_capability,
         ", so it cannot run the code of the later sm_", compute_capability, "; the emulator can");
  }
  const std::string name = concat(device.name, " as sm_", compute_capability);
  device.name[name.copy(device.name, sizeof device.name - 1)] = '\0';
  device.compute_capability = compute_capability;
  device.shared_bytes =
      std::min(device.shared_bytes, nearest_chip(compute_capability).shared_bytes_per_block);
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
