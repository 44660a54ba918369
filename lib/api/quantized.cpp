// The C API: the typed front of packed weights. sass_templates/products/packed has their layout.
#include <warpwright/quantized.h>

#include "lib/api/layers.hpp"

namespace warpwright::runtime {

template <>
inline constexpr std::size_t first_size<ww_weight_source> = 56;

}  // namespace warpwright::runtime

using namespace warpwright::runtime;

namespace {

struct Header {
  static constexpr std::int32_t known_magic = 0x57505757, known_version = 1;

  std::int32_t magic, version, uneven_group, unused;
  std::int32_t format, is_bf16, gate, reordered, experts, weight_rows, k, group;
};

// With any source that can hold the packing.
Problem packer_of(const ww_handle& handle, const ww_packing& packing) {
  Problem problem(require_schema(handle.schemas(), "pack_weights"));
  const ww_field fields[] = {
      {"experts", packing.experts},
      {"weight_rows", packing.weight_rows},
      {"k", packing.k},
      {"type", packing.type},
      {"weights", packing.format},
      {"source", packing.format == WW_WEIGHTS_MXFP4 ? WW_SOURCE_PLAIN : WW_SOURCE_GPTQ},
      {"gate", packing.gate},
      {"group", packing.group},
      {"has_g_idx", packing.reordered}};
  for (const ww_field& field : fields) problem.set(field.name, field.value);
  return problem;
}

void check_header(const Header& header, const ww_packing& packing) {
  if (header.magic != Header::known_magic) {
    fail(WW_ERROR_INVALID_ARGUMENT, "the buffer does not hold packed weights");
  }
  if (header.version != Header::known_version) {
    fail(WW_ERROR_INVALID_ARGUMENT, "the weights were packed in version ", header.version,
         " of the layout, but this library reads version ", Header::known_version,
         "; pack them again");
  }
  const std::tuple<const char*, std::int64_t, std::int64_t> fields[] = {
      {"format", header.format, packing.format},
      {"type", header.is_bf16 != 0 ? WW_TYPE_BF16 : WW_TYPE_F16, packing.type},
      {"gate", header.gate, packing.gate},
      {"reordered", header.reordered, packing.reordered},
      {"experts", header.experts, packing.experts},
      {"weight_rows", header.weight_rows, packing.weight_rows},
      {"k", header.k, packing.k},
      {"group", header.group, std::min(packing.group, packing.k)}};
  for (const auto& [name, found, wanted] : fields) {
    if (found == wanted) continue;
    fail(WW_ERROR_INVALID_ARGUMENT, name, " is ", wanted, ", but the weights were packed with ",
         found);
  }
  if (header.uneven_group != 0) {
    const std::int64_t group = header.uneven_group - 1;
    fail(WW_ERROR_INVALID_ARGUMENT, "g_idx did not give the group ", group, " its ",
         std::min(packing.group, packing.k - group * packing.group), " columns");
  }
}

}  // namespace

ww_status ww_packed_bytes(const ww_handle* handle, const ww_packing* packing, size_t* bytes) {
  return guarded([&] {
    const Problem problem = packer_of(required(handle, "handle"), read_struct(packing, "packing"));
    required(bytes, "bytes") = 4 * resolve(problem)["packed_words"];
  });
}

ww_status ww_pack_weights(ww_handle* handle, const ww_packing* given_packing,
                          const ww_weight_source* given_source, void* packed, ww_stream stream) {
  return guarded([&] {
    const ww_packing packing = read_struct(given_packing, "packing");
    const ww_weight_source source = read_struct(given_source, "source");
    const bool is_plain = source.kind == WW_SOURCE_PLAIN,
               is_mx = source.kind == WW_SOURCE_MX_BLOCKS;
    if ((is_plain || is_mx) && (source.zeros != nullptr || source.g_idx != nullptr)) {
      reject_field("kind", source.kind, "such a source has neither zeros nor g_idx");
    }
    if (is_plain && source.scales != nullptr) {
      reject_field("kind", source.kind, "plain weights have no scales");
    }
    if (packing.reordered != (source.g_idx != nullptr)) {
      reject_field("reordered", packing.reordered, "it must be 1 with a g_idx, and 0 without");
    }
    Problem problem = packer_of(required(handle, "handle"), packing);
    problem.set("source", source.kind);
    problem.set("asymmetric", source.asymmetric);
    if (!is_mx) problem.set("source_type", source.type);
    call_with(*handle, problem,
              {{is_plain ? "w"
                : is_mx  ? "blocks"
                         : "codes",
                source.weights},
               {is_mx ? "exponents" : "scales", source.scales},
               {"zeros", source.zeros},
               {"g_idx", source.g_idx},
               {"packed", packed}},
              nullptr, 0, stream);
  });
}

ww_status ww_check_packed(ww_handle* handle, const ww_packing* packing, const void* packed,
                          ww_stream stream) {
  Header header{};
  ww_status status = ww_synchronize(handle, stream);
  if (status == WW_SUCCESS) status = ww_copy_to_host(handle, &header, packed, sizeof header);
  if (status != WW_SUCCESS) return status;
  return guarded([&] { check_header(header, read_struct(packing, "packing")); });
}
