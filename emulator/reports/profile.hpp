// The counts of a whole run, by kernel and source line.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "emulator/reports/counts.hpp"

namespace warpwright::emulator {

// A source line or, if `file` is empty, an instruction.
struct ProfilePlace {
  std::string file;
  int line = 0;
  uint32_t offset = 0;
  std::string instruction;

  auto operator<=>(const ProfilePlace&) const = default;
};

using ProfileRows = std::map<ProfilePlace, Counts>;

struct KernelProfile {
  Counts total() const;

  std::string name;
  uint64_t launches = 0;
  ProfileRows rows;
};

using Profile = std::vector<KernelProfile>;  // With the most instructions first.

// Each kernel's totals and its costliest lines.
std::string profile_table(const Profile& profile);
// Every line, beside its source. The page refers to no other file.
std::string profile_page(const Profile& profile);

// The rest is what the table and the page share.
struct ProfileColumn {
  const char* title;
  const char* meaning;
  std::string (*text)(const Counts&);
  double (*waste)(const Counts&);  // From 0 to 1: the share of the work that is lost.
};
const std::vector<ProfileColumn>& profile_columns();

std::string short_name(const ProfilePlace& place);  // "scan.cu:12" or "0x1a0".

class SourceFiles {
 public:
  // The line or the instruction. Empty if the file cannot be read.
  std::string text(const ProfilePlace& place);

 private:
  std::map<std::string, std::vector<std::string>> files_;
};

}  // namespace warpwright::emulator
