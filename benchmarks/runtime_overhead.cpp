// What the runtime costs on the host: start-up, launching and selection (docs/runtime.md).
//
//   runtime_overhead [TYPE [CATALOG]]     TYPE is f32 by default; CATALOG a generated folder
//
// With no GPU it measures selection alone, for an H100.
#include <warpwright/warpwright.hpp>

#include <chrono>
#include <cmath>
#include <cstdio>
#include <ctime>
#include <functional>
#include <random>

#include "lib/api/handle.hpp"
#include "lib/embedding.hpp"
#include "lib/status.hpp"

namespace {

using namespace warpwright::runtime;

template <typename Work>
double microseconds(Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return std::chrono::duration<double, std::micro>(std::chrono::steady_clock::now() - start)
      .count();
}

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// The time of one of `calls` calls in a row.
template <typename Call>
double per_call(int calls, Call call) {
  return microseconds([&] {
           for (int index = 0; index < calls; ++index) call();
         }) /
         calls;
}

void report(const std::string& what, double value, const char* unit) {
  std::printf("%-58s %9.3f %s\n", what.c_str(), value, unit);
}

ww_gemm_desc weights_product(ww_type type, std::int64_t m, std::int64_t n, std::int64_t k) {
  ww_gemm_desc desc = ww_gemm_desc_of(type, m, n, k);
  desc.transpose_b = 1;
  return desc;
}

// Of this thread alone, page faults included, so that other programs disturb it little.
template <typename Work>
double cpu_microseconds(Work work) {
  const auto now = [] {
    timespec time{};
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
    return 1e6 * static_cast<double>(time.tv_sec) + 1e-3 * static_cast<double>(time.tv_nsec);
  };
  const double start = now();
  work();
  return now() - start;
}

// Problems of one kind, with log-uniform extents, since small shapes have the most candidates.
struct Series {
  std::string name;
  std::function<std::string(std::int64_t, std::int64_t, std::int64_t)> problem;
};

std::vector<Series> series_of(ww_type type) {
  std::vector<Series> all;
  for (const char* activation : {"none", "relu"}) {
    all.push_back({concat("product, activation ", activation), [=](auto m, auto n, auto k) {
                     return concat("gemm m=", m, " n=", n, " k=", k,
                                   " transpose_b=1 type_a=", type_names[type],
                                   " activation=", activation);
                   }});
  }
  for (const int side : {3, 1}) {
    for (const char* pass : {"forward", "input_gradient", "filter_gradient"}) {
      all.push_back({concat("conv ", side, "x", side, " ", pass), [=](auto c, auto k, auto) {
                       return concat("conv n=32 h=28 w=28 r=", side, " s=", side, " c=", c,
                                     " k=", k, " pass=", pass, " type=", type_names[type]);
                     }});
    }
  }
  return all;
}

// The time of each shape's selection. Every call draws the same shapes.
std::vector<double> time_series(const Series& series, const Selector& selector,
                                const DeviceInfo& device) {
  std::mt19937 random(1);
  const auto extent = [&] {
    const double octaves = std::uniform_real_distribution(0.0, 11.0)(random);
    return 8 * static_cast<std::int64_t>(std::exp2(octaves));
  };
  std::vector<double> times(500);
  for (double& time : times) {
    const std::array extents = {extent(), extent(), extent()};
    const Problem problem =
        parse_problem(std::apply(series.problem, extents), selector.variants().schemas());
    time = cpu_microseconds([&] { selector.choose(problem, device, {}); });
  }
  return times;
}

// An interrupt counts as the thread's time, so a later shape's is the least with three handles.
// Only the first of those has the code's first run, so the first shape's time is that handle's.
void measure_selection(const ww_catalog* catalog, ww_type type, const DeviceInfo& device) {
  const std::vector<Series> all = series_of(type);
  std::vector<std::vector<double>> least;
  for (int round = 0; round < 3; ++round) {
    std::optional<ww::Handle> handle;
    const double creating = cpu_microseconds([&] { handle.emplace(catalog); });
    if (round == 0) report("CPU time to create a handle", creating, "us");
    for (std::size_t index = 0; index < all.size(); ++index) {
      const std::vector<double> times = time_series(all[index], *handle->get()->selector(), device);
      if (round == 0) least.push_back(times);
      for (std::size_t shape = 1; shape < times.size(); ++shape)
        least[index][shape] = std::min(least[index][shape], times[shape]);
    }
  }
  std::printf("%-28s %8s %14s %16s %8s\n", "selection of a new shape, us", "first", "later: median",
              "99th percentile", "maximum");
  for (std::size_t index = 0; index < all.size(); ++index) {
    std::vector<double> later(least[index].begin() + 1, least[index].end());
    std::ranges::sort(later);
    std::printf("%-28s %8.0f %14.0f %16.0f %8.0f\n", all[index].name.c_str(), least[index][0],
                median(later), later[later.size() * 99 / 100], later.back());
  }
}

// While this is positive, the driver below repeats each launch that often and times it. That is a
// bare launch: the same kernel and arguments, with nothing of ours around it.
int bare_repeats = 0;
double bare_microseconds = 0;

const Driver& repeating_driver() {
  static Driver driver = open_driver("");
  static const auto launch = driver.launch_kernel;
  driver.launch_kernel = [](const CUlaunchConfig* config, CUfunction kernel, void** arguments,
                            void** extra) {
    if (bare_repeats > 0) {
      bare_microseconds +=
          per_call(bare_repeats, [&] { launch(config, kernel, arguments, extra); });
    }
    return launch(config, kernel, arguments, extra);
  };
  return driver;
}

ww::Handle create_handle(const Driver& driver, const ww_catalog* catalog) {
  const ww_options options{.size = sizeof options, .catalogs = &catalog, .catalog_count = 1};
  ww_handle* handle = nullptr;
  ww::check(create_on_driver(driver, &options, &handle));
  return ww::Handle(handle);
}

void measure_launches(const ww::Handle& handle, const ww_gemm_desc& desc, ww_gemm_args args,
                      CUstream stream) {
  // Few enough that the driver's queue never fills, which would time the GPU and not the host.
  constexpr int calls = 100;
  const ww::Plan plan = handle.plan(desc);
  const ww::Buffer<char> workspace(handle, plan.workspace_bytes());
  args.workspace = workspace.data();
  args.workspace_bytes = workspace.bytes();
  std::vector<double> bare, planned, one_call, lookup;
  for (int round = 0; round < 51; ++round) {
    bare_repeats = calls;
    bare_microseconds = 0;
    plan.run(args, stream);
    bare.push_back(bare_microseconds);
    bare_repeats = 0;
    handle.synchronize(stream);
    planned.push_back(per_call(calls, [&] { plan.run(args, stream); }));
    handle.synchronize(stream);
    one_call.push_back(per_call(calls, [&] { handle.gemm(desc, args, stream); }));
    handle.synchronize(stream);
    lookup.push_back(per_call(calls, [&] {
      const Session::Scope scope(*handle.get()->session(), stream);
      handle.get()->plan(make_problem(desc), {}, scope.context());
    }));
  }
  const ww::Candidate chosen = plan.candidate();
  std::printf("%s: %s %s, %d launches\n", to_text(make_problem(desc)).c_str(),
              chosen.variant.c_str(), chosen.knobs.c_str(), chosen.launches);
  report("  bare launches", median(bare), "us");
  report("  ww_gemm_run", median(planned), "us");
  report("  ww_gemm", median(one_call), "us");
  report("  selection, a shape seen before", 1000 * median(lookup), "ns");
}

void measure_on_device(const Driver& driver, const std::string& folder, ww_type type) {
  constexpr std::int64_t side = 1024;
  constexpr std::size_t operand_bytes = 4 * side * side;
  CUcontext context = nullptr;
  CUstream stream = nullptr;
  CUdeviceptr memory = 0;
  check(driver, driver.primary_context_retain(&context, 0), "create a context");
  check(driver, driver.context_set_current(context), "use the context");
  check(driver, driver.stream_create(&stream, CU_STREAM_NON_BLOCKING), "create a stream");
  check(driver, driver.memory_allocate(&memory, 3 * operand_bytes), "allocate the operands");
  check(driver, driver.set_bytes_async(memory, 0, 3 * operand_bytes, stream), "clear them");
  check(driver, driver.stream_synchronize(stream), "clear them");
  char* const base = reinterpret_cast<char*>(memory);
  const ww_gemm_args args = ww_gemm_args_of(base, base + operand_bytes, base + 2 * operand_bytes);

  const ww_catalog* catalog = open_catalog(folder);
  std::optional<ww::Handle> handle;
  const double creating = microseconds([&] { handle = create_handle(driver, catalog); });
  const double running = microseconds([&] {
    handle->gemm(weights_product(type, side, side, side), args, stream);
    handle->synchronize(stream);
  });
  const DeviceInfo device = handle->current_device();
  std::printf("%s, %zu variants\n", device.name,
              handle->get()->selector()->variants().variants().size());
  report("from a ready context to a handle", creating / 1000, "ms");
  report("from a ready context to the end of the first GEMM", (creating + running) / 1000, "ms");
  for (const std::int64_t m : {std::int64_t{8}, side}) {
    measure_launches(*handle, weights_product(type, m, side, side), args, stream);
  }
  measure_selection(catalog, type, device);
}

void measure(std::string_view type_name, const std::string& folder) {
  const auto* named = std::ranges::find(type_names, type_name);
  if (named == std::end(type_names))
    fail(WW_ERROR_INVALID_ARGUMENT, "'", type_name, "' is not a type");
  const auto type = static_cast<ww_type>(named - type_names.begin());
  const Driver* driver = nullptr;
  try {
    driver = &repeating_driver();
  } catch (const StatusError& error) {
    std::printf("Measuring selection only: %s\n", error.what());
    measure_selection(open_catalog(folder), type, known_device("h100"));
    return;
  }
  measure_on_device(*driver, folder, type);
}

}  // namespace

int main(int count, char** words) {
  try {
    measure(count > 1 ? words[1] : "f32", count > 2 ? words[2] : "");
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "error: %s\n", error.what());
    return 2;
  }
}
