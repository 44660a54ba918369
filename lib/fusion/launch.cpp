#include "lib/fusion/launch.hpp"

#include <bit>

#include "lib/fusion/choice.hpp"
#include "lib/status.hpp"

namespace warpwright::fusion {
namespace {

using runtime::check;
using runtime::concat;

class Arguments {
 public:
  Arguments(const Work& work, const LoopForm& form, const Geometry& geometry, const Call& call) {
    const WordLayout places(work.signature);
    words_.resize(places.dimension(form.rank));
    const Layout& layout = work.layout;
    set_divisor(static_cast<int>(Word::tile_divisor),
                ceil_div(layout.inner[0].extent, tile_edge(work)));
    set(Word::inner_count, count_elements(layout.inner));
    set(Word::outer_count, count_elements(layout.outer));
    set(Word::inner_rank, layout.inner.size());
    set(Word::rank, layout.rank());
    set(Word::chunk, geometry.chunk);
    set(Word::splits, geometry.splits);
    set(Word::partials, geometry.partials);
    set(Word::staged_packets, geometry.staged_packets);
    set(Word::vector_views, vector_views(work, form));
    set(Word::random_seed, call.options.random_seed);
    set(Word::random_offset, call.options.random_offset);
    set(Word::random_offset_pointer,
        reinterpret_cast<std::uint64_t>(call.options.random_offset_pointer));

    for (std::size_t index = 0; index < call.operands.size(); ++index) {
      const ww_operand& operand = call.operands[index];
      if (operand.kind == WW_OPERAND_TENSOR) continue;
      words_[places.scalar(index)] = operand.kind == WW_OPERAND_REAL
                                         ? std::bit_cast<std::uint64_t>(operand.real)
                                         : operand.integer;
    }
    set_views(work, places);
    int index = 0;
    for (const auto* group : {&layout.inner, &layout.outer}) {
      for (const Dimension& dimension : *group) {
        const int first = places.dimension(index++);
        set_divisor(first, dimension.extent);
        std::ranges::copy(dimension.strides, &words_[first + WordLayout::divisor_words]);
      }
    }
  }

  void set(Word word, std::uint64_t value) { words_[static_cast<int>(word)] = value; }
  void* data() { return words_.data(); }

 private:
  // Exact for every dividend below 2^63.
  void set_divisor(int first, std::int64_t value) {
    const std::uint64_t divisor = std::max<std::int64_t>(value, 1);
    const auto shift = std::bit_width(divisor - 1);
    const __uint128_t excess = (std::uint64_t{1} << shift) - divisor;
    words_[first] = divisor;
    words_[first + 1] = static_cast<std::uint64_t>((excess << 64) / divisor) + 1;
    words_[first + 2] = shift;
  }

  void set_views(const Work& work, const WordLayout& places) {
    for (std::size_t index = 0; index < work.binding.views.size(); ++index) {
      const BoundView& view = work.binding.views[index];
      words_[places.view(index, WordLayout::address)] = view.address;
      words_[places.view(index, WordLayout::lane_stride)] = work.layout.lanes().strides[index];
      if (work.signature.views[index].kind == Signature::View::Kind::table) {
        words_[places.view(index, WordLayout::table_extent)] = view.table_extent;
        words_[places.view(index, WordLayout::table_stride)] = view.table_stride;
      } else if (work.signature.views[index].is_output) {
        words_[places.view(index, WordLayout::type)] = view.type;
      }
    }
  }

  std::vector<std::uint64_t> words_;
};

// The caller's workspace, or else one that is allocated and freed in stream order.
class Workspace {
 public:
  Workspace(runtime::Session& session, CUdevice device, std::size_t bytes, const Call& call)
      : driver_(session.driver()),
        stream_(call.stream),
        address_(reinterpret_cast<CUdeviceptr>(call.options.workspace)),
        is_ours_(address_ == 0 && bytes > 0) {
    if (!is_ours_) return;
    check(driver_,
          driver_.memory_allocate_from_pool_async(&address_, bytes, session.workspace_pool(device),
                                                  stream_),
          concat("allocate a workspace of ", bytes, " bytes"));
  }
  Workspace(const Workspace&) = delete;
  Workspace& operator=(const Workspace&) = delete;
  ~Workspace() {
    if (is_ours_) driver_.memory_free_async(address_, stream_);
  }

  CUdeviceptr address() const { return address_; }

 private:
  const runtime::Driver& driver_;
  CUstream stream_;
  CUdeviceptr address_;
  bool is_ours_;
};

}  // namespace

void launch(runtime::Session& session, CUdevice device, const Work& work, const Kernel& kernel,
            const Call& call) {
  const LoopForm& form = kernel.form;
  const Geometry geometry = *measure(work, form);
  const runtime::Driver& driver = session.driver();
  const CUkernel function =
      session.load_kernel(kernel.image, kernel.name, device, geometry.shared_bytes, 1);
  const Workspace workspace(session, device, geometry.workspace_bytes, call);
  Arguments arguments(work, form, geometry, call);
  arguments.set(Word::workspace, workspace.address());

  const bool by_columns = has_outer_packets(form.schedule);
  const auto run = [&](int stage, const Geometry& grid) {
    arguments.set(Word::stage, stage);
    const std::int64_t in_warp = by_columns ? std::max<std::int64_t>(warp_threads / grid.teams, 1)
                                            : std::min<std::int64_t>(grid.team, warp_threads);
    arguments.set(Word::warp_shift, std::countr_zero(static_cast<std::uint64_t>(in_warp)));
    const std::int64_t fast = by_columns ? grid.groups : grid.splits;
    const std::int64_t slow = by_columns ? grid.splits : grid.groups;
    const std::int64_t layers = ceil_div(slow, UINT16_MAX);
    if (fast > INT32_MAX || layers > UINT16_MAX) {
      runtime::fail(WW_ERROR_UNSUPPORTED, "the shape ", to_text(work.binding.shape),
                    " needs more blocks than a launch has; evaluate it in parts");
    }
    CUlaunchConfig configuration{};
    configuration.gridDimX = fast;
    configuration.gridDimY = ceil_div(slow, layers);
    configuration.gridDimZ = layers;
    configuration.blockDimX = by_columns ? grid.teams : grid.team;
    configuration.blockDimY = by_columns ? grid.team : grid.teams;
    configuration.blockDimZ = 1;
    configuration.sharedMemBytes = grid.shared_bytes;
    configuration.hStream = call.stream;
    void* parameter = arguments.data();
    const CUresult result = driver.launch_kernel(
        &configuration, reinterpret_cast<CUfunction>(function), &parameter, nullptr);
    if (result != CUDA_SUCCESS) check(driver, result, concat("launch kernel ", kernel.name));
  };

  if (geometry.workspace_bytes == 0) return run(-1, geometry);
  const int passes = rounds_of(work.signature, form).passes;
  for (int stage = 0; stage < passes; ++stage) run(stage, geometry);
  const auto once = static_cast<std::size_t>(std::popcount(work.binding.once));
  run(passes, once == work.signature.outputs.size() ? merging(work, form, geometry) : geometry);
}

}  // namespace warpwright::fusion
