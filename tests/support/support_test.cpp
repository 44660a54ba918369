#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <filesystem>

#include "support/error.hpp"
#include "support/files.hpp"
#include "support/hash.hpp"
#include "support/parallel.hpp"
#include "support/process.hpp"
#include "support/text.hpp"

namespace warpwright {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Error, ReportsPlaceMessageAndNotes) {
  const Error error({"a.sass", 3, 7}, "wrong", {"first"});
  EXPECT_STREQ(error.with_note("second").what(),
               "a.sass:3:7: error: wrong\nnote: first\nnote: second");
  EXPECT_EQ(Error(Failure::missing, "gone").with_note("more").failure(), Failure::missing);
}

TEST(Files, TextLosesItsByteOrderMarkAndCarriageReturns) {
  const TemporaryFolder folder;
  write_file(folder / "text", "\xEF\xBB\xBFone\r\ntwo\rthree\nfour\r");
  EXPECT_EQ(read_text(folder / "text"), "one\ntwo\nthree\nfour\n");
}

TEST(Files, FailuresNameThePathAndTheCause) {
  const TemporaryFolder folder;
  write_file(folder / "binary", std::string_view("a\0b", 3));
  EXPECT_THAT([&] { read_text(folder / "binary"); }, ThrowsMessage<Error>(HasSubstr("UTF-8")));
  EXPECT_THAT([&] { read_text(folder / "absent"); },
              ThrowsMessage<Error>(HasSubstr("absent': No such")));
  EXPECT_THAT([&] { read_bytes(folder.path()); },
              ThrowsMessage<Error>(HasSubstr("Is a directory")));
  EXPECT_THAT([&] { write_file(folder / "binary/below", "x"); },
              ThrowsMessage<Error>(HasSubstr("Not a directory")));
}

TEST(Files, WritingKeepsLinksAndPermissionsAndLeavesNoDraft) {
  const TemporaryFolder folder;
  write_file(folder / "new/file", "old");
  fs::permissions(folder / "new/file", fs::perms::owner_all);
  fs::create_symlink("new/file", folder / "link");
  write_file(folder / "link", "new");
  EXPECT_TRUE(fs::is_symlink(folder / "link"));
  EXPECT_EQ(read_text(folder / "new/file"), "new");
  EXPECT_EQ(fs::status(folder / "new/file").permissions(), fs::perms::owner_all);
  EXPECT_EQ(std::distance(fs::directory_iterator(folder / "new"), {}), 1);
}

TEST(Hash, IsSha1AndSeparatesParts) {
  EXPECT_EQ(content_hash("abc"), "a9993e364706816aba3e25717850c26c9cd0d89d");
  EXPECT_EQ(content_hash({"a", "", "bc"}), content_hash("1:a0:2:bc"));  // Tuning files store these.
  EXPECT_NE(content_hash({"a", "b", "cd"}), content_hash({"a", "bc", "d"}));
}

TEST(Process, GivesStatusAndBothStreams) {
  const ProcessResult result = run_process({"sh", "-c", "seq 100000; echo oops >&2; exit 4"});
  EXPECT_EQ(result.status, 4);
  EXPECT_THAT(result.output, testing::EndsWith("\n100000\n"));
  EXPECT_EQ(result.errors, "oops\n");
  EXPECT_TRUE(find_program("sh"));
  EXPECT_FALSE(find_program("no-such-program"));
  EXPECT_THROW(run_process({"no-such-program"}), Error);
}

TEST(Parallel, RunsEveryTaskOnceAndRethrowsTheFirstFailure) {
  std::atomic<size_t> sum = 0;
  parallel_for(100, 4, [&](size_t index) { sum += index; });
  EXPECT_EQ(sum, 4950);
  const auto fail_from_7 = [](size_t index) {
    if (index >= 7) throw std::runtime_error(std::to_string(index));
  };
  EXPECT_THAT([&] { parallel_for(100, 4, fail_from_7); },
              ThrowsMessage<std::runtime_error>(testing::StrEq("7")));
}

TEST(Text, SplitsJoinsTrimsAndGuesses) {
  EXPECT_THAT(split("a,,b,", ','), ElementsAre("a", "", "b", ""));
  EXPECT_THAT(split("", ','), ElementsAre());
  EXPECT_EQ(join({"a", "", "b"}, ", "), "a, , b");
  EXPECT_EQ(trim(" \ta b\r\n"), "a b");
  EXPECT_EQ(closest("benhc", {"asm", "bench"}), "bench");
  EXPECT_EQ(closest("xyz", {"asm", "bench"}), "");
}

}  // namespace
}  // namespace warpwright
