#include "harness/oracle/oracle.hpp"

#include <fmt/format.h>

#include <list>
#include <span>

#include "harness/oracle/products.hpp"
#include "support/error.hpp"

namespace warpwright::harness {
namespace {

using Bytes = std::vector<unsigned char>;

// One image and group of A or B, as lines of k terms.
std::vector<double> lines_of(const View& view, int64_t image, int64_t group, int64_t lines,
                             int64_t k) {
  std::vector<double> values(lines * k);
  for (int64_t index = 0; index < lines * k; ++index) {
    values[index] = view.read(image, group, index / k, index % k);
  }
  return values;
}

void multiply_on_host(const Product& product) {
  const auto& [a, b, d, m, n, k, images, groups] = product;
  for (int64_t matrix = 0; matrix < images * groups; ++matrix) {
    const int64_t image = matrix / groups, group = matrix % groups;
    const std::vector<double> left = lines_of(a, image, group, m, k);
    const std::vector<double> right = lines_of(b, image, group, n, k);
    for (int64_t index = 0; index < m * n; ++index) {
      const int64_t row = index / n, column = index % n;
      const int64_t offset = d.offset_of(image, group, row, column);
      if (offset < 0) continue;
      Sums sums = reinterpret_cast<Sums*>(d.address)[offset];
      for (int64_t term = 0; term < k; ++term)
        sums.add(left[row * k + term], right[column * k + term]);
      reinterpret_cast<Sums*>(d.address)[offset] = sums;
    }
  }
}

// What generated/reference.cu.j2 leaves after the expected values.
struct StrayRead {
  int32_t line;  // Negative if every read was inside its tensor.
  int32_t tensor;
  std::array<int64_t, 8> indices;
  std::array<char, 184> file;
};

void reject_stray_read(StrayRead read, const Schema& schema, const std::vector<Tensor>& tensors) {
  if (read.line < 0) return;
  const Tensor& tensor = tensors.at(read.tensor);
  const size_t rank = schema.tensors[read.tensor].extents.size();
  std::vector<int64_t> extents(rank);
  for (size_t axis = 0; axis < rank; ++axis) extents[axis] = tensor.axes[axis].extent;
  read.file.back() = '\0';
  throw Error({read.file.data(), read.line},
              fmt::format("the reference reads {}({}), but {}", schema.tensors[read.tensor].name,
                          fmt::join(std::span(read.indices).first(rank), ", "),
                          tensor.elements() == 0
                              ? "that tensor is absent or empty in this problem"
                              : fmt::format("its extents are [{}]", fmt::join(extents, ", "))));
}

}  // namespace

// Runs steps where the oracle works, and gives them addresses that are valid there.
class Oracle::Job {
 public:
  explicit Job(const Oracle& oracle)
      : device_(oracle.device_), on_host_(oracle.on_host_), total_(*oracle.tally_) {}

  uint64_t reach(Region region, bool is_changed = false) {
    if (!on_host_ || region.address == 0) return region.address;
    Bytes& copy =
        copies_.emplace_back(device_.download<unsigned char>(region.address, region.bytes));
    if (is_changed) changed_.emplace_back(region.address, &copy);
    return reinterpret_cast<uint64_t>(copy.data());
  }

  Tensor reach(Tensor tensor, bool is_changed = false) {
    tensor.address =
        reach(Region{tensor.address, static_cast<size_t>(tensor.span_bytes())}, is_changed);
    return tensor;
  }

  template <typename Element>
  Element* reach(CUdeviceptr address, int64_t count) {
    return reinterpret_cast<Element*>(
        reach(Region{address, count * sizeof(Element)}, !std::is_const_v<Element>));
  }

  const Place* keep(const std::vector<Place>& places) {
    const Block& block = blocks_.emplace_back(device_.memory().take(places.size() * sizeof(Place)));
    device_.upload(*block, places.data(), places.size() * sizeof(Place));
    return reach<const Place>(*block, std::ssize(places));
  }

  template <typename Step>
  void run(const char* kernel, const Step& step, int64_t count) {
    if (!on_host_) return device_.launch(kernel, device_.blocks_for(count), step, count);
    for (int64_t index = 0; index < count; ++index) step(index);
    for (const auto& [address, copy] : changed_)
      device_.upload(address, copy->data(), copy->size());
  }

  void multiply(const Product& product) {
    if (on_host_) return multiply_on_host(product);
    const int64_t tiles = product.tiles_down() * product.tiles_across();
    device_.launch("multiply", tiles * product.images * product.groups, product);
  }

  template <typename Step>
  void count(const char* kernel, const Step& step, int64_t count) {
    if (!on_host_) return device_.launch(kernel, device_.blocks_for(count), step, count, total_);
    for (int64_t index = 0; index < count; ++index) step(index, tally_);
  }

  Tally tally() const { return on_host_ ? tally_ : device_.download<Tally>(total_, 1)[0]; }

 private:
  Device& device_;
  bool on_host_;
  CUdeviceptr total_;
  Tally tally_;
  std::list<Bytes> copies_;
  std::vector<std::pair<CUdeviceptr, const Bytes*>> changed_;
  std::vector<Block> blocks_;
};

Oracle::Oracle(Device& device, bool on_host, const Library* library)
    : device_(device),
      on_host_(on_host),
      library_(library),
      tally_(device.memory().take(sizeof(Tally))) {
  device.set_bytes(*tally_, 0, sizeof(Tally));
}

void Oracle::fill(Fill step) {
  Job job(*this);
  step.tensor = job.reach(step.tensor, true);
  job.run("fill", step, step.tensor.elements());
}

Block Oracle::expect_product(const Problem& problem, std::vector<Tensor> tensors) {
  Job job(*this);
  const size_t d = Roles(problem).d;
  const int64_t count = tensors[d].elements();
  Block block = device_.memory().take(count * sizeof(Sums));
  device_.set_bytes(*block, 0, count * sizeof(Sums));
  const auto sums = reinterpret_cast<uint64_t>(job.reach<Sums>(*block, count));
  for (size_t index = 0; index < tensors.size(); ++index) {
    if (index != d) tensors[index] = job.reach(tensors[index]);
  }
  if (problem.scalar("alpha") != 0) {
    Product product =
        product_of(problem, tensors, [&](const auto& places) { return job.keep(places); });
    product.d.address = sums;
    job.multiply(product);
  }
  Finish finish = finish_of(problem, tensors);
  finish.sums = sums;
  job.run("finish", finish, count);
  return block;
}

Block Oracle::run_reference(const Problem& problem, const std::vector<Tensor>& tensors) {
  const Contender reference = library_->reference(problem);
  Block workspace = device_.memory().take(std::max<size_t>(reference.workspace_bytes, 1));
  device_.set_bytes(*workspace, poison, reference.workspace_bytes);
  Arguments args(problem);
  std::ranges::transform(tensors, args.tensors.begin(), [](const Tensor& tensor) {
    return reinterpret_cast<void*>(tensor.address);
  });
  args.workspace = reinterpret_cast<void*>(*workspace);
  args.workspace_bytes = reference.workspace_bytes;
  reference.launch(args, device_.stream());
  return workspace;
}

void Oracle::make_inputs(Problem problem, const std::vector<Tensor>& tensors) {
  problem.sample = 0;
  run_reference(problem, tensors);
}

// A reference variant writes no output. It leaves each one's values and tolerances in its
// workspace.
std::vector<Block> Oracle::expect(const Problem& problem, const std::vector<Tensor>& tensors) {
  if (problem.schema->is_built_in()) return {expect_product(problem, tensors)};
  const Block workspace = run_reference(problem, tensors);

  std::vector<Block> blocks;
  CUdeviceptr next = *workspace;
  for (size_t index = 0; index < tensors.size(); ++index) {
    const int64_t count = tensors[index].elements();
    if (problem.schema->tensors[index].access == WW_READ || count == 0) continue;
    const Block& block = blocks.emplace_back(device_.memory().take(count * sizeof(Expectation)));
    device_.set_bytes(*block, 0, count * sizeof(Expectation));
    Job job(*this);
    job.run("settle",
            Settle{tensors[index].type, job.reach<const Settle::Expected>(next, count),
                   job.reach<Expectation>(*block, count), problem.sample > 1},
            count);
    next += count * sizeof(Settle::Expected);
  }
  reject_stray_read(device_.download<StrayRead>(next, 1)[0], *problem.schema, tensors);
  return blocks;
}

void Oracle::overwrite(const Tensor& result, CUdeviceptr expectations, bool with_value) {
  Job job(*this);
  const int64_t count = result.elements();
  job.run("overwrite",
          Overwrite{job.reach(result, true), job.reach<const Expectation>(expectations, count),
                    with_value},
          count);
}

Tally Oracle::judge(const Tensor& result, CUdeviceptr expectations, Region buffer,
                    const std::vector<Region>& guards) {
  Job job(*this);
  device_.set_bytes(*tally_, 0, sizeof(Tally));
  const int64_t count = result.elements();
  const int size = size_of(result.type);
  job.count("compare",
            Compare{job.reach(result), job.reach<const Expectation>(expectations, count)}, count);
  job.count("count_written", CountWritten{job.reach(buffer), size, false}, buffer.bytes / size);
  for (const Region& guard : guards) {
    job.count("count_written", CountWritten{job.reach(guard), 1, true}, guard.bytes);
  }
  return job.tally();
}

void Oracle::sweep(Region region) {
  const int64_t count = region.bytes / 8;
  device_.launch("count_written", device_.blocks_for(count), CountWritten{region.address, 8, true},
                 count, *tally_);
}

std::vector<double> download_values(const Device& device, const Tensor& tensor) {
  const Bytes bytes = device.download<unsigned char>(tensor.address, tensor.span_bytes());
  std::vector<double> values(tensor.elements());
  for (int64_t index = 0; index < tensor.elements(); ++index) {
    values[index] = decode(tensor.type, &bytes[tensor.offset_of(index) * size_of(tensor.type)]);
  }
  return values;
}

}  // namespace warpwright::harness
