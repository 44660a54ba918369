// Replays each input with which a fuzzer once broke a reader. A file's name starts with the
// fuzzer's.
#include <gtest/gtest.h>

#include <filesystem>
#include <map>
#include <random>

#include "support/files.hpp"
#include "tests/fuzz/catalog.hpp"
#include "tests/fuzz/cubin.hpp"
#include "tests/fuzz/shapes.hpp"

namespace warpwright {
namespace {

const std::map<std::string, void (*)(std::span<const uint8_t>)> readers = {
    {"sass", sass::survive_text},
    {"cubin", sass::survive_cubin},
    {"catalog", runtime::survive_catalog},
    {"shapes", harness::survive_shapes}};

TEST(Fuzzers, FindingsAreReadOrRefused) {
  std::error_code absent;  // tests/fuzz/run makes the folder.
  for (const auto& file :
       std::filesystem::directory_iterator(WW_SOURCE_DIR "/tests/fuzz/findings", absent)) {
    const std::string name = file.path().filename();
    EXPECT_NO_THROW(readers.at(name.substr(0, name.find('-')))(read_bytes(file.path()))) << name;
  }
}

TEST(Fuzzers, DamagedSeedsAreReadOrRefused) {
  std::mt19937 random(1);
  for (const auto& [reader, path] :
       {std::pair{"catalog", "/tests/interface/stored/0.1/library/old.wwcat"},
        std::pair{"shapes", "/tests/interface/stored/0.1/shapes.csv"},
        std::pair{"shapes", "/tests/harness/cublaslt.log"}}) {
    const std::vector<uint8_t> seed = read_bytes(WW_SOURCE_DIR + std::string(path));
    for (int round = 0; round < 100; ++round) {
      std::vector<uint8_t> bytes = seed;
      // A catalog's records follow its images.
      const size_t tail = std::min<size_t>(bytes.size(), 8192);
      bytes[bytes.size() - 1 - random() % tail] ^= 1 << random() % 8;
      EXPECT_NO_THROW(readers.at(reader)(bytes)) << path << " in round " << round;
    }
  }
}

}  // namespace
}  // namespace warpwright
