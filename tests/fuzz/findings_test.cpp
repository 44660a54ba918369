// Replays each input with which a fuzzer once broke a reader. A file's name starts with the
// fuzzer's.
#include <gtest/gtest.h>

#include <map>

#include "support/files.hpp"
#include "tests/fuzz/catalog.hpp"
#include "tests/fuzz/cubin.hpp"
#include "tests/fuzz/shapes.hpp"

namespace warpwright {
namespace {

TEST(Findings, AreReadOrRefused) {
  const std::map<std::string, void (*)(std::span<const uint8_t>)> readers = {
      {"sass", sass::survive_text},
      {"cubin", sass::survive_cubin},
      {"catalog", runtime::survive_catalog},
      {"shapes", harness::survive_shapes}};
  std::error_code absent;  // tests/fuzz/run makes the folder.
  for (const auto& file :
       std::filesystem::directory_iterator(WW_SOURCE_DIR "/tests/fuzz/findings", absent)) {
    const std::string name = file.path().filename();
    EXPECT_NO_THROW(readers.at(name.substr(0, name.find('-')))(read_bytes(file))) << name;
  }
}

}  // namespace
}  // namespace warpwright
