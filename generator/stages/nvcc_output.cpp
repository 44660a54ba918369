#include "generator/stages/nvcc_output.hpp"

#include <boost/algorithm/string/replace.hpp>
#include <cctype>
#include <filesystem>
#include <map>
#include <vector>

#include "support/text.hpp"

namespace warpwright::generator {
namespace {

// The pointer has served its purpose, which is to instantiate the kernel and to give its symbol.
void rename_entry(std::string& ptx, const std::string& name) {
  constexpr std::string_view pointer = " warpwright_entry = ";
  const size_t found = ptx.find(pointer);
  if (found == std::string::npos) return;
  const size_t start = ptx.rfind('\n', found);
  const size_t end = ptx.find(';', found);
  const std::string symbol = ptx.substr(found + pointer.size(), end - found - pointer.size());
  ptx.erase(start, end + 1 - start);
  boost::replace_all(ptx, ".entry " + symbol + "(", ".entry " + name + "(");
  boost::replace_all(ptx, ".entry " + symbol + "\n", ".entry " + name + "\n");
}

// The mangled name of a private symbol holds the folder's hash and nvcc's process number, in parts
// that each follow their length, of two digits.
void name_private_symbols_alike(std::string& ptx) {
  for (const std::string part : {"_INTERNAL_", "_GLOBAL__N__"}) {
    for (size_t at = 2; (at = ptx.find(part, at)) != std::string::npos; ++at) {
      if (!std::isdigit(ptx[at - 2]) || !std::isdigit(ptx[at - 1])) continue;
      const size_t length = std::stoul(ptx.substr(at - 2, 2));
      ptx.replace(at - 2, 2 + length, std::to_string(part.size()) + part);
    }
  }
}

std::vector<std::string> words_of(std::string line) {
  boost::replace_all(line, "\t", " ");
  return split(trim(line), ' ');
}

// By their numbers, from lines such as: .file 1 "/folder/name". The toolkit's are left out.
std::map<std::string, std::string> own_files(const std::vector<std::string>& lines,
                                             const std::string& folder) {
  std::map<std::string, std::string> files;
  for (const std::string& line : lines) {
    if (!trim(line).starts_with(".file")) continue;
    const std::filesystem::path path = split(line, '"').at(1);
    const std::string name = path.lexically_normal().lexically_relative(folder);
    if (!name.empty() && !name.starts_with("..")) files[words_of(line).at(1)] = name;
  }
  return files;
}

}  // namespace

std::string tidy_nvcc_ptx(std::string ptx, const std::string& folder, const std::string& name) {
  rename_entry(ptx, name);
  name_private_symbols_alike(ptx);
  const std::vector<std::string> lines = split(ptx, '\n');
  const auto files = own_files(lines, folder);
  std::string text;
  std::string place;
  for (const std::string& line : lines) {
    const std::vector<std::string> words = words_of(line);
    if (words.empty()) continue;
    if (words[0] == ".file") break;  // Only debugging sections follow.
    if (words[0] != ".loc") {
      text.append(line).append(words[0].starts_with("//") ? "" : place) += '\n';
    } else if (const auto file = files.find(words.at(1)); file != files.end()) {
      place = " // @" + file->second + ":" + words.at(2);
    }
  }
  return text;
}

std::string translate_nvcc_report(std::string_view report) {
  std::vector<std::string> lines;
  for (std::string line : split(report, '\n')) {
    if (trim(line).empty() || line.starts_with("Remark:") ||
        line.find("detected in the compilation of") != std::string::npos) {
      continue;
    }
    const size_t close = line.find("): ");
    const size_t open = line.rfind('(', close);
    if (line[0] != ' ' && close != std::string::npos && open != std::string::npos &&
        std::isdigit(line[open + 1])) {
      line.erase(close, 1)[open] = ':';
    }
    lines.push_back(line.starts_with("./") ? line.substr(2) : line);
  }
  return join(lines, "\n");
}

}  // namespace warpwright::generator
