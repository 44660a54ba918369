#include "lib/operations/epilogue_name.hpp"

#include <algorithm>
#include <map>
#include <mutex>
#include <string>

#include "lib/status.hpp"

namespace warpwright::runtime {
namespace {

struct Names {
  std::mutex mutex;
  std::map<std::int64_t, std::string> by_number;
};

// Never destroyed: a program may call the library while it exits.
Names& names() {
  static auto* all = new Names;
  return *all;
}

bool is_identifier(std::string_view name) {
  const auto is_letter = [](char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_';
  };
  return !name.empty() && is_letter(name[0]) &&
         std::ranges::all_of(name, [&](char c) { return is_letter(c) || (c >= '0' && c <= '9'); });
}

}  // namespace

std::int64_t epilogue_number(std::string_view name) {
  if (!is_identifier(name)) {
    fail(WW_ERROR_INVALID_ARGUMENT, "epilogue is \"", name,
         "\", but it must be a C identifier: the name of one of a spec's [[epilogues]]");
  }
  std::uint64_t hash = 0xcbf29ce484222325;
  for (const char c : name) hash = (hash ^ static_cast<unsigned char>(c)) * 0x100000001b3;
  const auto number = static_cast<std::int64_t>(hash >> 2 | 1);
  const std::lock_guard lock(names().mutex);
  names().by_number.try_emplace(number, name);
  return number;
}

const char* epilogue_name(std::int64_t number) {
  const std::lock_guard lock(names().mutex);
  const auto found = names().by_number.find(number);
  return found == names().by_number.end() ? nullptr : found->second.c_str();
}

}  // namespace warpwright::runtime
