// Encodes tensor maps, under the rules that cuda.h gives.
#include <algorithm>

#include "emulator/driver/system.hpp"
#include "emulator/memory/tensor_map.hpp"

namespace warpwright::emulator {
namespace {

static_assert(sizeof(TensorMap) <= sizeof(CUtensorMap));

std::pair<TensorMap::Element, uint8_t> element_of(CUtensorMapDataType type) {
  using enum TensorMap::Element;
  switch (type) {
    case CU_TENSOR_MAP_DATA_TYPE_UINT8:
      return {unsigned_integer, 1};
    case CU_TENSOR_MAP_DATA_TYPE_UINT16:
      return {unsigned_integer, 2};
    case CU_TENSOR_MAP_DATA_TYPE_UINT32:
      return {unsigned_integer, 4};
    case CU_TENSOR_MAP_DATA_TYPE_UINT64:
      return {unsigned_integer, 8};
    case CU_TENSOR_MAP_DATA_TYPE_INT32:
      return {signed_integer, 4};
    case CU_TENSOR_MAP_DATA_TYPE_INT64:
      return {signed_integer, 8};
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT16:
      return {f16, 2};
    case CU_TENSOR_MAP_DATA_TYPE_BFLOAT16:
      return {bf16, 2};
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT32:
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT32_FTZ:
      return {f32, 4};
    case CU_TENSOR_MAP_DATA_TYPE_TFLOAT32:
    case CU_TENSOR_MAP_DATA_TYPE_TFLOAT32_FTZ:
      return {tf32, 4};
    case CU_TENSOR_MAP_DATA_TYPE_FLOAT64:
      return {f64, 8};
    default:
      throw Refusal{CUDA_ERROR_INVALID_VALUE, "sm_90 has no tensor maps of that type"};
  }
}

CUresult save(CUtensorMap* output, TensorMap map, void* address) {
  map.address = reinterpret_cast<uintptr_t>(address);
  require(reinterpret_cast<uintptr_t>(output) % 64 == 0,
          "a tensor map must be aligned to 64 bytes");
  require(map.address % 16 == 0, "a tensor's address must be a multiple of 16");
  give(output, CUtensorMap{});
  std::memcpy(output, &map, sizeof map);
  return CUDA_SUCCESS;
}

// What both kinds of map have. `row` is the number of elements along the box's inner side.
TensorMap describe(CUtensorMapDataType type, cuuint32_t rank, const cuuint64_t* extents,
                   const cuuint64_t* strides, cuuint32_t row, const cuuint32_t* steps,
                   CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                   CUtensorMapFloatOOBfill fill) {
  require(swizzle <= CU_TENSOR_MAP_SWIZZLE_128B, "sm_90 has no such swizzle");
  require(interleave == CU_TENSOR_MAP_INTERLEAVE_NONE, "the emulator lacks interleaved tensors",
          CUDA_ERROR_NOT_SUPPORTED);
  const auto [element, element_bytes] = element_of(type);
  TensorMap map{.rank = static_cast<uint8_t>(rank),
                .element_bytes = element_bytes,
                .element = element,
                .swizzle_bytes = static_cast<uint8_t>(swizzle == 0 ? 0 : 16 << swizzle),
                .fills_with_nan = fill != CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE};
  for (uint32_t axis = 0; axis < rank; ++axis) {
    require(extents[axis] >= 1 && extents[axis] <= uint64_t{1} << 32,
            "a tensor's extents must be 1 to 2^32");
    require(axis == 0 || (strides[axis - 1] % 16 == 0 && strides[axis - 1] < uint64_t{1} << 40),
            "a tensor's strides must be multiples of 16 bytes, below 2^40");
    require(steps[axis] >= 1 && steps[axis] <= 8, "a tensor's element strides must be 1 to 8");
    map.extents[axis] = extents[axis];
    map.strides[axis] = axis == 0 ? element_bytes : strides[axis - 1];
    map.steps[axis] = axis == 0 ? 1 : steps[axis];
  }
  require(row >= 1 && row <= 256, "a box's sides must be 1 to 256");
  map.box[0] = row;
  const uint32_t row_bytes = row * element_bytes;
  require(row_bytes % 16 == 0, "a box's inner side must be a multiple of 16 bytes");
  require(map.swizzle_bytes == 0 || row_bytes <= map.swizzle_bytes,
          "a box's inner side must not be wider than its swizzle");
  require(!map.fills_with_nan || element >= TensorMap::Element::f16,
          "only a tensor of floats can be filled with NaN");
  return map;
}

CUresult encode_tiled(CUtensorMap* output, CUtensorMapDataType type, cuuint32_t rank, void* address,
                      const cuuint64_t* extents, const cuuint64_t* strides, const cuuint32_t* box,
                      const cuuint32_t* steps, CUtensorMapInterleave interleave,
                      CUtensorMapSwizzle swizzle, CUtensorMapL2promotion /*promotion*/,
                      CUtensorMapFloatOOBfill fill) {
  require(rank >= 1 && rank <= TensorMap::most_dimensions, "a tensor's rank must be 1 to 5");
  TensorMap map = describe(type, rank, extents, strides, box[0], steps, interleave, swizzle, fill);
  for (uint32_t axis = 1; axis < rank; ++axis) {
    require(box[axis] >= 1 && box[axis] <= 256, "a box's sides must be 1 to 256");
    map.box[axis] = box[axis];
  }
  return save(output, map, address);
}

CUresult encode_im2col(CUtensorMap* output, CUtensorMapDataType type, cuuint32_t rank,
                       void* address, const cuuint64_t* extents, const cuuint64_t* strides,
                       const int* lower, const int* upper, cuuint32_t channels, cuuint32_t pixels,
                       const cuuint32_t* steps, CUtensorMapInterleave interleave,
                       CUtensorMapSwizzle swizzle, CUtensorMapL2promotion /*promotion*/,
                       CUtensorMapFloatOOBfill fill) {
  require(rank >= 3 && rank <= TensorMap::most_dimensions, "an im2col map's rank must be 3 to 5");
  require(pixels >= 1 && pixels <= 1024, "an im2col box must have 1 to 1024 pixels");
  TensorMap map =
      describe(type, rank, extents, strides, channels, steps, interleave, swizzle, fill);
  map.is_im2col = true;
  map.box[1] = pixels;
  const int limit = 1 << (map.spatial_bits() - 1);
  for (uint32_t axis = 0; axis < rank - 2; ++axis) {
    require(
        std::min(lower[axis], upper[axis]) >= -limit && std::max(lower[axis], upper[axis]) < limit,
        "an im2col map's corners must fit 16, 8 or 5 signed bits, for rank 3, 4 or 5");
    require(static_cast<int64_t>(extents[axis + 1]) + upper[axis] > lower[axis],
            "an im2col map's bounding box must not be empty");
    map.lower[axis] = static_cast<int16_t>(lower[axis]);
    map.upper[axis] = static_cast<int16_t>(upper[axis]);
  }
  return save(output, map, address);
}

CUresult replace_address(CUtensorMap* encoded, void* address) {
  TensorMap map;
  std::memcpy(static_cast<void*>(&map), encoded, sizeof map);
  require(map.mark == TensorMap::encoded, "that is not an encoded tensor map");
  return save(encoded, map, address);
}

}  // namespace

void provide_tensor_maps(runtime::Driver& table) {
  table.tensor_map_encode_tiled = encode_tiled;
  table.tensor_map_encode_im2col = encode_im2col;
  table.tensor_map_replace_address = replace_address;
}

}  // namespace warpwright::emulator
