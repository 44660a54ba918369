// The emulated device has the limits of its chip, and takes only the code that the chip would.
#include <filesystem>
#include <unordered_set>

#include "asm/cubin/cubin.hpp"
#include "asm/isa/isa.hpp"
#include "emulator/driver/environment.hpp"
#include "emulator/instructions/decoder.hpp"
#include "support/files.hpp"
#include "tests/emulator/fixture.hpp"

namespace warpwright::emulator {
namespace {

Session session_on(const char* chip) {
  reset({.chip = &sass::Chip::of(chip)});
  return Session(driver());
}

void run_collatz(const char* chip, const std::string& built_for, uint32_t shared_bytes = 0) {
  Session session = session_on(chip);
  const CUdeviceptr steps = session.allocate(12);
  const sass::Bytes cubin = read_bytes(program_folder() + "/" + built_for + "/control.cubin");
  session.launch(session.load(cubin, "collatz"),
                 {.block = {3, 1, 1}, .dynamic_shared_bytes = shared_bytes}, {steps});
  EXPECT_THAT(session.download<int>(steps, 3), testing::ElementsAre(0, 1, 7));
}

std::vector<int> attributes_of(const char* chip) {
  const Session session = session_on(chip);
  std::vector<int> values;
  for (const auto which :
       {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
        CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN,
        CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR, CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH}) {
    EXPECT_EQ(driver().device_get_attribute(&values.emplace_back(), which, 0), CUDA_SUCCESS);
  }
  return values;
}

TEST(Chips, TheDeviceReportsItsChip) {
  EXPECT_THAT(attributes_of("sm_80"), testing::ElementsAre(8, 0, 163 << 10, 2048, 0));
  EXPECT_THAT(attributes_of("sm_86"), testing::ElementsAre(8, 6, 99 << 10, 1536, 0));
  EXPECT_THAT(attributes_of("sm_120"), testing::ElementsAre(12, 0, 99 << 10, 1536, 1));
}

TEST(Chips, CodeRunsOnlyOnLaterChipsOfItsGeneration) {
  run_collatz("sm_89", "sm_80");
  EXPECT_REPORT(run_collatz("sm_80", "sm_86"), "no machine code for sm_80");
  EXPECT_REPORT(run_collatz("sm_90", "sm_89"), "no machine code for sm_90");
  EXPECT_REPORT(run_collatz("sm_120", "sm_100"), "no machine code for sm_120");
}

TEST(Chips, TheLimitsAreTheDevicesAndNotTheCubins) {
  run_collatz("sm_80", "sm_80", 163 << 10);
  run_collatz("sm_86", "sm_80", 99 << 10);
  EXPECT_REPORT(run_collatz("sm_86", "sm_80", (99 << 10) + 1), "shared memory");
}

// Running a variant reaches only some of its instructions, and only on some chips.
TEST(Chips, EveryShippedInstructionIsEmulated) {
  const std::string folder = program_folder() + "/../../default_library/cubins";
  if (!std::filesystem::exists(folder)) GTEST_SKIP() << "the default library has not been built";
  std::map<std::string, std::unordered_set<std::string>> seen;  // Words, by target.
  std::map<std::string, std::string> refusals;                  // Each with a file that has it.
  for (const auto& file : std::filesystem::directory_iterator(folder)) {
    if (file.path().extension() != ".cubin") continue;
    const sass::Cubin cubin = sass::read_cubin(read_bytes(file.path()), file.path());
    const sass::Isa& isa = sass::Isa::of(cubin.target);
    auto& words = seen[cubin.target];
    for (const sass::CubinKernel& kernel : cubin.kernels) {
      for (size_t offset = 0; offset < kernel.code.size(); offset += sass::instruction_bytes) {
        constexpr size_t bytes_before_control = 13;
        const auto* start = reinterpret_cast<const char*>(&kernel.code[offset]);
        if (!words.emplace(start, bytes_before_control).second) continue;
        try {
          const auto instruction = isa.decode(sass::load<sass::Word>(kernel.code, offset), offset);
          if (!instruction) throw Fault{"the table does not explain a word"};
          emulator::bind(*instruction);
        } catch (const Fault& fault) {
          refusals[fault.message] = file.path().filename();
        }
      }
    }
  }
  EXPECT_THAT(seen, testing::Not(testing::IsEmpty()));
  EXPECT_THAT(refusals, testing::IsEmpty());
}

TEST(Chips, AnUnknownOneIsRefusedWithTheChoices) {
  setenv("WARPWRIGHT_CHIP", "86", 1);
  EXPECT_REPORT(configuration_from_environment(), "WARPWRIGHT_CHIP is '86'.*sm_80, sm_86");
  unsetenv("WARPWRIGHT_CHIP");
}

}  // namespace
}  // namespace warpwright::emulator
