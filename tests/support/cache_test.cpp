#include "support/cache.hpp"

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>

#include "support/files.hpp"

namespace warpwright {
namespace {

// One megabyte leaves 4 KiB for the keys that share their first two digits.
TEST(Cache, DropsWhatWasUsedLeastRecentlyAndNothingOfOthers) {
  setenv("WARPWRIGHT_CACHE_MEGABYTES", "1", 1);
  const TemporaryFolder folder;
  const Cache cache(folder.path());
  const auto key = [](char digit) { return "00" + std::string(38, digit); };
  const Compiled compiled{std::string(1500, 'x'), ""};
  write_file(folder / "00/notes.txt", std::string(9000, 'x'));
  for (const char digit : {'a', 'b'}) {
    cache.store(key(digit), compiled);
    std::filesystem::last_write_time(
        folder / ("00/" + std::string(38, digit)),
        std::filesystem::file_time_type::clock::now() - std::chrono::hours('c' - digit));
  }
  EXPECT_TRUE(cache.find(key('a')));
  cache.store(key('c'), compiled);
  unsetenv("WARPWRIGHT_CACHE_MEGABYTES");
  EXPECT_TRUE(cache.find(key('a')));
  EXPECT_FALSE(cache.find(key('b')));
  EXPECT_TRUE(cache.find(key('c')));
  EXPECT_TRUE(std::filesystem::exists(folder / "00/notes.txt"));
}

}  // namespace
}  // namespace warpwright
