#include <gmock/gmock.h>

#include "asm/cubin/fatbin.hpp"
#include "asm/cubin/writer.hpp"

namespace warpwright::sass {
namespace {

KernelImage sample() {
  return {{.name = "sample",
           .code = Bytes(256, 0x5a),
           .parameter_bytes = 12,
           .parameters = {{0, 8}, {8, 4}},
           .registers = 40,
           .barriers = 3,
           .shared_bytes = 1024 + 4096,
           .frame_bytes = 16,
           .stack_bytes = 32,
           .max_threads = {256, 1, 1},
           .required_cluster = {2, 1, 1},
           .debug = {{"a.sass"}, {{0, 7}, {0, 0}}, {{"tid", "R3", 0, 32}}, {{"x", "ptr"}}}},
          {0x10}};
}

TEST(Cubin, ReadsWhatWasWritten) {
  const KernelImage bare{{.name = "bare", .code = Bytes(128), .registers = 4}};
  const Bytes file = write_cubin("sm_90a", {bare, sample()});
  EXPECT_EQ(image_size(file.data()), file.size());
  EXPECT_EQ(write_elf(read_elf(file, "a")), file);

  const Cubin cubin = read_cubin(file, "a");
  EXPECT_EQ(cubin.target, "sm_90a");
  EXPECT_EQ(cubin.find_kernel("bare")->parameter_base, 0x210);
  EXPECT_EQ(cubin.find_kernel("other"), nullptr);
  const CubinKernel& kernel = *cubin.find_kernel("sample");
  EXPECT_EQ(kernel.code, sample().kernel.code);
  EXPECT_EQ(kernel.parameter_base, 0x210);
  ASSERT_EQ(kernel.parameters.size(), 2);
  EXPECT_EQ(kernel.parameters[1].offset, 8);
  EXPECT_EQ(kernel.parameters[1].size, 4);
  EXPECT_EQ(kernel.registers, 40);
  EXPECT_EQ(kernel.barriers, 3);
  EXPECT_EQ(kernel.shared_bytes, 1024 + 4096);
  EXPECT_EQ(kernel.stack_bytes, 32);
  EXPECT_EQ(kernel.max_threads[0], 256);
  EXPECT_EQ(kernel.required_cluster[0], 2);
  EXPECT_EQ(to_string(kernel.debug.location(0)), "a.sass:7");
  EXPECT_EQ(kernel.debug.location(16).file, "");
  EXPECT_EQ(kernel.debug.registers.at(0).where, "R3");
}

TEST(Cubin, IgnoresTheLineTableOfEditedCode) {
  Cubin cubin = read_cubin(write_cubin("sm_90", {sample()}), "a");
  cubin.elf.sections[cubin.kernels[0].section].data[0] ^= 1;
  EXPECT_TRUE(read_cubin(write_elf(cubin.elf), "a").kernels[0].debug.lines.empty());
}

TEST(Cubin, SelectsByTarget) {
  const Bytes plain = write_cubin("sm_90", {sample()});
  EXPECT_EQ(select_cubin(plain, "sm_90a", "a"), plain);
  EXPECT_THROW(select_cubin(plain, "sm_80", "a"), Error);
  EXPECT_THROW(select_cubin(write_cubin("sm_90a", {sample()}), "sm_90", "a"), Error);
}

TEST(Cubin, RefusesEveryTruncation) {
  const Bytes file = write_cubin("sm_90a", {sample()});
  for (size_t size = 0; size < file.size(); ++size) {
    EXPECT_THROW(read_cubin(ByteView(file).first(size), "a"), Error) << size;
  }
}

}  // namespace
}  // namespace warpwright::sass
