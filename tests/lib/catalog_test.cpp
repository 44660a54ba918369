// Packing a catalog, and reading it back.
#include <filesystem>

#include "tests/lib/fixture.hpp"

namespace warpwright::runtime {
namespace {

using Packing = RuntimeTest;

TEST_F(Packing, AFaultNamesItsPlaceAndWritesNothing) {
  const std::array<const char*, 3> cases[] = {
      {"\"version\": 1", "\"version\": 2", "not version 1"},
      {"\"name\": \"toy\"", "\"name\": \"my toy\"", "must be a C identifier"},
      {"\"kernels\": [", "\"kernels\": ", "catalog.json: error: parse error"},
      {"toy.cubin", "absent.cubin", "absent.cubin"},
      {"\"aligned\"", "\"plain\"", "two variants have this name"},
      {"\"hash\"", "\"hush\"", "key 'hash' not found\nnote: in variant plain"},
      {"sm_90a", "hopper", "'hopper' is not a target"},
      {"\"kernel\": \"toy_reduce\"", "\"kernel\": \"reduce\"", "is not among the kernels"},
      {"waves * ", "wave * ", "variant plain, cost term 'loop': unknown name 'wave'"},
      {"waves * ", "resident_clusters * ", "only a step's grid and arguments"},
      {"\"warps\"", "\"lda\"", "knob 'lda': the name is already taken"},
      {"[1, 2, 4]", "[]", "knob 'split'"},
      {"whole ? d : partials", "whole ? d : m", "argument 'd': \"whole ? d : m\" is not a pointer"},
      {"\"i32\"", "\"int\"", "\"int\" is not an argument type"},
      {"[32, 1, 1]", "[32]", "block must be three expressions"},
      {"[64, 8]", "[64]", "as many box sides"},
      {"200000", "1.5", "1.5 is not an expression"}};
  for (const auto& fault : cases) {
    EXPECT_THAT(failure_of([&] { toy_catalog({{fault[0], fault[1]}}); }), HasSubstr(fault[2]));
    EXPECT_FALSE(std::filesystem::exists(folder_ / "toy.wwcat"));
  }
}

TEST_F(Packing, IsRepeatableAndStoresEqualImagesOnce) {
  toy_catalog();
  const auto first = read_bytes(folder_ / "toy.wwcat");
  toy_catalog();
  EXPECT_EQ(read_bytes(folder_ / "toy.wwcat"), first);
  EXPECT_EQ(summary_.kernels, 3);
  EXPECT_LT(summary_.bytes, 2 * read_bytes(WW_TOY_CUBIN).size());
}

TEST_F(Packing, AForeignShortOrNewerCatalogIsRefused) {
  const ww_catalog* good = toy_catalog();
  std::string bytes(static_cast<const char*>(good->data), good->bytes);
  const auto failure = [&](std::size_t size) {
    const ww_catalog catalog{bytes.data(), size};
    return failure_of([&] { create(&catalog); });
  };
  EXPECT_THAT(failure(3), HasSubstr("not a Warpwright catalog"));
  EXPECT_THAT(failure(1000), HasSubstr("has 1000 bytes, but should have"));
  bytes[8] = 5;
  EXPECT_THAT(failure(bytes.size()), HasSubstr("format version 5"));
}

TEST_F(Packing, ADamagedCatalogGivesAStatusOrAnAnswer) {
  const ww_catalog* good = toy_catalog();
  const ww_device_info device = ww::known_device("h100");
  int refused = 0;
  for (std::size_t position = read_bytes(WW_TOY_CUBIN).size(); position < good->bytes;
       position += 3) {
    std::string bytes(static_cast<const char*>(good->data), good->bytes);
    bytes[position] ^= static_cast<char>(1 << position % 8);
    const ww_catalog catalog{bytes.data(), bytes.size()};
    const std::string failure = failure_of([&] {
      const ww::Handle handle = create(&catalog);
      handle.candidates(f32_product(2, 4, 4), &device);
      handle.candidates(mapped_product(), &device);
    });
    ASSERT_THAT(failure, testing::AnyOf("no failure", HasSubstr("WW_ERROR_BAD_FILE"))) << position;
    refused += failure != "no failure";
  }
  EXPECT_GT(refused, 100);
}

}  // namespace
}  // namespace warpwright::runtime
