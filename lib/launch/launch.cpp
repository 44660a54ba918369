#include "lib/launch/launch.hpp"

#include "lib/expression/parser.hpp"
#include "lib/status.hpp"

namespace warpwright::runtime {

using format::ArgumentType;

// Turns the values of a step's expressions into a Launch, checking that each is in range.
class LaunchBuilder {
 public:
  LaunchBuilder(const Variant& variant, std::span<const std::int64_t> values, Launch& launch)
      : variant_(variant), values_(values), launch_(launch) {}

  void use_values(std::span<const std::int64_t> values) { values_ = values; }

  // Returns the number of blocks in a cluster.
  std::int64_t set_block(const Steps::Step& step, const DeviceInfo& device) {
    std::array<unsigned, 3> cluster{};
    for (std::size_t axis = 0; axis < 3; ++axis) {
      launch_.block_[axis] = within("block", step.block[axis], 1, 1024);
      launch_.grid_[axis] = cluster[axis] = within("cluster", step.cluster[axis], 1, 16);
    }
    launch_.shared_bytes_ = within("shared_bytes", step.shared_bytes, 0, device.shared_bytes);
    const std::int64_t cluster_size = cluster[0] * cluster[1] * cluster[2];
    if (cluster_size > 1) launch_.attributes_.push_back(cluster_attribute());
    return cluster_size;
  }

  // Between set_block() and set_grid(), while the grid is one cluster.
  std::int64_t resident_clusters(const Driver& driver) const {
    CUlaunchAttribute cluster = cluster_attribute();
    CUlaunchConfig configuration = launch_.configuration(nullptr);
    configuration.attrs = &cluster;
    configuration.numAttrs = 1;
    int count = 0;
    CUfunction function = nullptr;
    check(driver, driver.kernel_get_function(&function, launch_.kernel_), "find a kernel");
    check(driver, driver.occupancy_max_active_clusters(&count, function, &configuration),
          "count the clusters that fit");
    if (count < 1) reject("resident_clusters", count);
    return count;
  }

  void set_grid(const Steps::Step& step, const DeviceInfo& device) {
    for (std::size_t axis = 0; axis < 3; ++axis) {
      launch_.grid_[axis] = within("grid", step.grid[axis], 1, axis == 0 ? INT32_MAX : UINT16_MAX);
    }
    if (values_[step.dependent] != 0 && device.compute_capability >= 90) {
      CUlaunchAttribute& attribute = launch_.attributes_.emplace_back();
      attribute.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION;
      attribute.value.programmaticStreamSerializationAllowed = 1;
    }
  }

  void add(const format::Argument<NodeId>& argument) {
    Launch::Value value{.bits = static_cast<std::uint64_t>(values_[argument.value])};
    switch (argument.type) {
      case ArgumentType::u32:
        within(argument.name, argument.value, 0, UINT32_MAX);
        break;
      case ArgumentType::i32:
        within(argument.name, argument.value, INT32_MIN, INT32_MAX);
        break;
      case ArgumentType::u64:
      case ArgumentType::i64:
        value = scalar_or(argument.value, value.bits);
        break;
      case ArgumentType::f32:
        value =
            scalar_or(argument.value,
                      std::bit_cast<std::uint32_t>(static_cast<float>(values_[argument.value])));
        break;
      case ArgumentType::ptr:
        value = pointer(argument);
        break;
      case ArgumentType::tensor_map:
        value = add_map(argument) ? pointer(argument) : Launch::Value{};
        break;
    }
    launch_.arguments_.push_back(value);
  }

 private:
  [[noreturn]] void reject(std::string_view what, std::int64_t value) const {
    fail(WW_ERROR_UNSUPPORTED, "in ", variant_.name, ", '", what, "' of kernel ", launch_.name_,
         " would be ", value, ", which is out of range; the variant should rule this problem out");
  }

  std::int64_t within(std::string_view what, NodeId node, std::int64_t least,
                      std::int64_t most) const {
    if (values_[node] < least || values_[node] > most) reject(what, values_[node]);
    return values_[node];
  }

  // The position of the node's value among `allowed`.
  int one_of(std::string_view what, NodeId node, std::array<std::int64_t, 4> allowed) const {
    const auto found = std::ranges::find(allowed, values_[node]);
    if (found == allowed.end()) reject(what, values_[node]);
    return static_cast<int>(found - allowed.begin());
  }

  CUlaunchAttribute cluster_attribute() const {
    CUlaunchAttribute attribute{};
    attribute.id = CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
    attribute.value.clusterDim = {launch_.grid_[0], launch_.grid_[1], launch_.grid_[2]};
    return attribute;
  }

  Launch::Value scalar_or(NodeId node, std::uint64_t bits) const {
    const std::size_t operand = opaque_index(values_[node]).value_or(0);
    if (operand < variant_.schema().first_scalar_operand() || operand >= max_operands)
      return {.bits = bits};
    return {static_cast<Operand>(operand)};
  }

  Launch::Value pointer(const format::Argument<NodeId>& argument) const {
    const std::size_t operand = opaque_index(values_[argument.value]).value();
    const auto offset = static_cast<std::uint64_t>(values_[argument.offset]);
    if (operand == null_operand) return {};
    if (operand < max_operands) return {static_cast<Operand>(operand), offset};
    const Rules& rules = variant_.rules();
    const std::size_t slice = operand - max_operands;
    if (rules.prepared_filter_slice == slice && values_[rules.prepared_filter_bytes] > 0) {
      return {variant_.schema().operand("prepared_filter"), offset};
    }
    return {workspace_operand, values_[rules.slice_offsets[slice]] + offset};
  }

  // Copying needs only an element's size; these few differ in what they convert or add.
  static CUtensorMapDataType map_element(std::int64_t type) {
    if (type == WW_TYPE_F16) return CU_TENSOR_MAP_DATA_TYPE_FLOAT16;
    if (type == WW_TYPE_BF16) return CU_TENSOR_MAP_DATA_TYPE_BFLOAT16;
    if (type == WW_TYPE_I32) return CU_TENSOR_MAP_DATA_TYPE_INT32;
    if (type == WW_TYPE_TF32) return CU_TENSOR_MAP_DATA_TYPE_TFLOAT32;
    constexpr CUtensorMapDataType by_size[] = {
        CU_TENSOR_MAP_DATA_TYPE_UINT8, CU_TENSOR_MAP_DATA_TYPE_UINT16,
        CU_TENSOR_MAP_DATA_TYPE_FLOAT32, CU_TENSOR_MAP_DATA_TYPE_UINT64};
    return by_size[std::countr_zero(static_cast<std::uint64_t>(element_bytes(type)))];
  }

  void set_box(std::string_view name, const format::TensorMap<NodeId>& given,
               Launch::TensorMap& map) const {
    map.is_im2col = given.is_im2col();
    for (std::size_t axis = 0; axis < given.box.size(); ++axis) {
      map.box[axis] = within(name, given.box[axis], 1, map.is_im2col && axis == 1 ? 1024 : 256);
    }
    // The offsets of a corner share 16 bits.
    for (std::size_t axis = 0; axis < given.lower.size(); ++axis) {
      const std::int64_t limit = std::int64_t{1} << (16 / given.lower.size() - 1);
      map.lower[axis] = static_cast<int>(within(name, given.lower[axis], -limit, limit - 1));
      map.upper[axis] = static_cast<int>(within(name, given.upper[axis], -limit, limit - 1));
    }
  }

  // Returns whether the map is in use.
  bool add_map(const format::Argument<NodeId>& argument) {
    const format::TensorMap<NodeId>& given = argument.map[0];
    Launch::TensorMap& map = launch_.maps_.emplace_back();
    map.argument = launch_.arguments_.size();
    const auto is_zero = [this](NodeId node) { return values_[node] == 0; };
    if (is_zero(given.when) || std::ranges::any_of(given.extents, is_zero)) return false;

    const std::string_view name = argument.name;
    map.rank = static_cast<cuuint32_t>(given.extents.size());
    map.element =
        map_element(within(name, given.element, WW_TYPE_F32, std::ssize(element_types) - 1));
    map.swizzle = static_cast<CUtensorMapSwizzle>(one_of(name, given.swizzle, {0, 32, 64, 128}));
    map.l2_promotion =
        static_cast<CUtensorMapL2promotion>(one_of(name, given.l2_promotion, {0, 64, 128, 256}));
    for (std::size_t axis = 0; axis < map.rank; ++axis) {
      map.extents[axis] = within(name, given.extents[axis], 1, std::int64_t{1} << 32);
      if (!given.element_strides.empty()) {
        map.element_strides[axis] = within(name, given.element_strides[axis], 1, 8);
      }
      if (axis == 0) continue;
      map.strides[axis - 1] = within(name, given.strides[axis - 1], 0, (std::int64_t{1} << 40) - 1);
      if (map.strides[axis - 1] % 16 != 0) reject(name, values_[given.strides[axis - 1]]);
    }
    set_box(name, given, map);
    return true;
  }

  const Variant& variant_;
  std::span<const std::int64_t> values_;
  Launch& launch_;
};

std::optional<Launch> Launch::prepare(Session& session, const Context& context,
                                      const Variant& variant, const Steps::Step& step,
                                      Inputs inputs, std::span<const std::int64_t> values) {
  const auto is_zero = [&](NodeId node) { return values[node] == 0; };
  if (is_zero(step.when)) return std::nullopt;
  if (!step.needs_occupancy && std::ranges::any_of(step.grid, is_zero)) return std::nullopt;

  const DeviceInfo& info = context.info;
  const format::Kernel& kernel = variant.catalog().root.kernels[step.kernel];
  Launch launch;
  launch.name_ = kernel.name;
  LaunchBuilder builder(variant, values, launch);
  const std::int64_t cluster_size = builder.set_block(step, info);
  launch.kernel_ = session.load_kernel(kernel.image.data(), kernel.name.data(), context.device,
                                       launch.shared_bytes_, cluster_size);

  launch.needs_its_sms_ = step.needs_occupancy || cluster_size > 1;
  // This throws if a green context has no room for such a cluster.
  if (cluster_size > 1 && !context.is_whole) builder.resident_clusters(session.driver());

  std::vector<std::int64_t> with_occupancy;
  if (step.needs_occupancy) {
    inputs[resident_clusters_input] = builder.resident_clusters(session.driver());
    with_occupancy.resize(values.size());
    variant.steps().graph.evaluate(inputs, with_occupancy);
    builder.use_values(values = with_occupancy);
    if (std::ranges::any_of(step.grid, is_zero)) return std::nullopt;
  }
  builder.set_grid(step, info);
  launch.arguments_.reserve(step.arguments.size());
  for (const auto& argument : step.arguments) builder.add(argument);
  return launch;
}

CUresult Launch::TensorMap::encode(const Driver& driver, std::uint64_t address,
                                   CUtensorMap& map) const {
  if (is_im2col) {
    return driver.tensor_map_encode_im2col(
        &map, element, rank, reinterpret_cast<void*>(address), extents.data(), strides.data(),
        lower.data(), upper.data(), box[0], box[1], element_strides.data(),
        CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle, l2_promotion, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
  }
  return driver.tensor_map_encode_tiled(&map, element, rank, reinterpret_cast<void*>(address),
                                        extents.data(), strides.data(), box.data(),
                                        element_strides.data(), CU_TENSOR_MAP_INTERLEAVE_NONE,
                                        swizzle, l2_promotion, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

CUlaunchConfig Launch::configuration(CUstream stream) const {
  return {grid_[0],
          grid_[1],
          grid_[2],
          block_[0],
          block_[1],
          block_[2],
          shared_bytes_,
          stream,
          const_cast<CUlaunchAttribute*>(attributes_.data()),
          static_cast<unsigned>(attributes_.size())};
}

bool Launch::takes(Operand operand) const {
  return std::ranges::find(arguments_, operand, &Value::operand) != arguments_.end();
}

void Launch::connect(const std::array<Operand, max_operands>& sources) {
  addresses_.reserve(arguments_.size());
  varying_.reserve(arguments_.size());
  for (Value& value : arguments_) {
    if (value.operand != null_operand) {
      value.operand = sources[value.operand];
      if (value.operand == null_operand) value.bits = 0;
    }
    if (value.operand != null_operand) varying_.push_back(addresses_.size());
    addresses_.push_back(&value.bits);
  }
}

void Launch::run(const Driver& driver, const Binding& binding, CUstream stream) const {
  // The driver reads as many bytes of each value as the kernel's parameter has.
  std::array<std::uint64_t, max_arguments> values;
  std::array<void*, max_arguments> addresses;
  std::ranges::copy(addresses_, addresses.begin());
  for (const std::size_t index : varying_) {
    values[index] = arguments_[index].resolve(binding);
    addresses[index] = &values[index];
  }
  alignas(128) std::array<CUtensorMap, max_tensor_maps> encoded;
  for (std::size_t index = 0; index < maps_.size(); ++index) {
    const TensorMap& map = maps_[index];
    const std::uint64_t base = *static_cast<const std::uint64_t*>(addresses[map.argument]);
    addresses[map.argument] = &encoded[index];
    if (base == 0) {
      encoded[index] = {};
    } else if (const CUresult result = map.encode(driver, base, encoded[index])) {
      check(driver, result, concat("encode tensor map ", index, " of kernel ", name_));
    }
  }
  const CUlaunchConfig config = configuration(stream);
  const CUresult result = driver.launch_kernel(&config, reinterpret_cast<CUfunction>(kernel_),
                                               addresses.data(), nullptr);
  if (result != CUDA_SUCCESS) check(driver, result, concat("launch kernel ", name_));
}

}  // namespace warpwright::runtime
