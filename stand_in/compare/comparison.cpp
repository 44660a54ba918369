// Runs the program's kernel and the edited one on the same inputs.
#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <chrono>
#include <cmath>
#include <fstream>
#include <thread>

#include "asm/isa/float_format.hpp"
#include "stand_in/compare/compare.hpp"

namespace warpwright::stand_in {
namespace {

using sass::Bytes;

// A copy of the buffers. It is on the device, where the emulator knows what is uninitialized.
class Snapshot {
 public:
  Snapshot(const std::vector<Buffer>& buffers, CUstream stream)
      : buffers_(buffers), stream_(stream) {
    for (const Buffer& buffer : buffers) {
      check(WW_INNER(cuMemAlloc)(&copies_.emplace_back(), buffer.bytes),
            "keep a copy of the program's memory");
      check(cuMemcpyAsync(copies_.back(), buffer.address, buffer.bytes, stream),
            "copy the program's memory");
    }
  }
  Snapshot(const Snapshot&) = delete;
  Snapshot& operator=(const Snapshot&) = delete;
  ~Snapshot() {
    for (const CUdeviceptr copy : copies_) WW_INNER(cuMemFree)(copy);
  }

  void restore() const {
    for (size_t i = 0; i < copies_.size(); ++i) {
      check(cuMemcpyAsync(buffers_[i].address, copies_[i], buffers_[i].bytes, stream_),
            "restore the program's memory");
    }
  }

 private:
  const std::vector<Buffer>& buffers_;
  CUstream stream_;
  std::vector<CUdeviceptr> copies_;
};

Bytes download(const Buffer& buffer) {
  Bytes bytes(buffer.bytes);
  check(cuMemcpy(reinterpret_cast<CUdeviceptr>(bytes.data()), buffer.address, buffer.bytes),
        "read the results");
  return bytes;
}

// The last element of a buffer may be short.
double element(const Bytes& bytes, size_t at, size_t size, std::string_view type) {
  uint64_t bits = 0;
  std::memcpy(&bits, &bytes[at], std::min(size, bytes.size() - at));
  if (type == "f64") return std::bit_cast<double>(bits);
  if (type == "i32") return static_cast<int32_t>(bits);
  const auto format = type == "f32"   ? sass::float32
                      : type == "f16" ? sass::float16
                                      : sass::bfloat16;
  return std::bit_cast<double>(sass::widen(bits, format));
}

// Empty if the two agree. `largest` takes the greatest difference that is tolerated.
std::string difference(const ComparisonRequest& request, const Bytes& original, const Bytes& edited,
                       double& largest) {
  if (original == edited) return {};
  const std::string& type = request.type;
  const size_t size = type == "f64" ? 8 : type.ends_with("32") ? 4 : 2;
  double scale = 0;
  for (size_t at = 0; at < original.size(); at += size) {
    const double value = std::abs(element(original, at, size, type));
    if (std::isfinite(value)) scale = std::max(scale, value);
  }
  size_t count = 0;
  std::string first;
  for (size_t at = 0; at < original.size(); at += size) {
    if (std::memcmp(&original[at], &edited[at], std::min(size, original.size() - at)) == 0)
      continue;
    const double was = element(original, at, size, type), is = element(edited, at, size, type);
    if (request.tolerance > 0 && std::abs(is - was) <= request.tolerance * scale) {
      largest = std::max(largest, std::abs(is - was) / scale);
    } else if (count++ == 0) {
      first = fmt::format("[{}] was {:.9g} and is {:.9g}", at / size, was, is);
    }
  }
  if (count == 0) return {};
  return fmt::format("{} of {} {} values differ; {}", count, (original.size() + size - 1) / size,
                     type, first);
}

std::string name_of(const Buffer& buffer, const Launch& launch) {
  if (!buffer.name.empty()) return "variable " + buffer.name;
  const auto argument = std::ranges::find_if(
      launch.arguments, [&](CUdeviceptr value) { return value - buffer.address < buffer.bytes; });
  if (argument == launch.arguments.end()) return fmt::format("the buffer at {:#x}", buffer.address);
  return fmt::format("the buffer of argument {}", argument - launch.arguments.begin() + 1);
}

// The medians of runs that take turns, in microseconds.
std::array<double, 2> time_both(const Launch& launch, const std::array<CUfunction, 2>& kernels,
                                const Snapshot& inputs) {
  constexpr size_t runs = 15;
  CUevent start = nullptr, end = nullptr;
  check(cuEventCreate(&start, 0), "create an event");
  check(cuEventCreate(&end, 0), "create an event");
  std::array<std::vector<float>, 2> times;
  for (size_t run = 0; run < 2 * runs; ++run) {
    // The stream waits until all is queued, so that the host's part of a launch is not timed.
    const auto pause = [](void*) { std::this_thread::sleep_for(std::chrono::microseconds(500)); };
    check(cuLaunchHostFunc(launch.stream, pause, nullptr), "hold the stream");
    inputs.restore();
    cuEventRecord(start, launch.stream);
    check(launch.start(kernels[run % 2]), "launch a kernel to time it");
    cuEventRecord(end, launch.stream);
    check(cuEventSynchronize(end), "run a kernel to time it");
    cuEventElapsedTime(&times[run % 2].emplace_back(), start, end);
  }
  cuEventDestroy(start);
  cuEventDestroy(end);
  for (auto& each : times) std::ranges::sort(each);
  return {1000.0 * times[0][runs / 2], 1000.0 * times[1][runs / 2]};
}

}  // namespace

void note(const ComparisonRequest& request, const std::string& line) {
  std::ofstream(request.journal, std::ios::app) << line + "\n";
}

CUresult compare(const ComparisonRequest& request, const Launch& launch, CUfunction original,
                 CUfunction edited, const std::vector<Buffer>& buffers) {
  const auto emulated =
      reinterpret_cast<uint64_t (*)()>(inner_symbol("warpwright_emulated_instructions"));
  const auto instructions = [&] { return emulated != nullptr ? emulated() : 0; };
  if (const CUresult earlier = cuCtxSynchronize(); earlier != CUDA_SUCCESS) return earlier;
  const Snapshot inputs(buffers, launch.stream);

  const uint64_t before = instructions();
  if (const CUresult refusal = launch.start(original); refusal != CUDA_SUCCESS) return refusal;
  check(cuCtxSynchronize(), "run the program's own " + launch.title);
  const uint64_t between = instructions();
  std::vector<Bytes> expected(buffers.size());
  std::ranges::transform(buffers, expected.begin(), download);

  inputs.restore();
  check(launch.start(edited), "start the edited " + launch.title);
  check(cuCtxSynchronize(), "run the edited " + launch.title);
  std::string differences;
  double largest = 0;
  for (size_t i = 0; i < buffers.size(); ++i) {
    const std::string text = difference(request, expected[i], download(buffers[i]), largest);
    if (!text.empty())
      differences += fmt::format("\n  in {}, {}", name_of(buffers[i], launch), text);
  }

  std::string cost =
      fmt::format("{} instructions before, {} after", between - before, instructions() - between);
  if (emulated == nullptr) {
    const auto [old_time, new_time] = time_both(launch, {original, edited}, inputs);
    cost = fmt::format("{:.1f} µs before, {:.1f} µs after ({:.3f} times as fast)", old_time,
                       new_time, old_time / new_time);
  }
  const std::string verdict = !differences.empty() ? fmt::format("{} results", difference_label)
                              : largest > 0        ? fmt::format("results within {:.2g}", largest)
                                                   : "same results";
  note(request, fmt::format("{}: {}; {}{}", launch.title, verdict, cost, differences));
  return CUDA_SUCCESS;
}

}  // namespace warpwright::stand_in
