#include "generator/stages/scaffold.hpp"

#include <algorithm>
#include <boost/algorithm/string/replace.hpp>
#include <cctype>
#include <filesystem>
#include <map>

#include "generator/stages/expansion.hpp"
#include "support/error.hpp"
#include "support/files.hpp"
#include "support/text.hpp"

namespace warpwright::generator {
namespace {

namespace fs = std::filesystem;

// The files that the generator reads and writes use these names for other things.
constexpr std::string_view reserved[] = {"operation", "catalog", "generated",
                                         "none",      "true",    "false"};

void check_name(const std::string& name) {
  const auto is_plain = [](unsigned char letter) {
    return std::islower(letter) || std::isdigit(letter) || letter == '_';
  };
  if (name.empty() || !std::islower(name[0]) || !std::ranges::all_of(name, is_plain)) {
    throw Error(Failure::bad_input, "'" + name + "' cannot name an operation",
                {"use small letters, digits and underscores, starting with a letter: rms_norm"});
  }
  if (fs::exists(data_folder() / "sass_templates" / name) || std::ranges::count(reserved, name)) {
    throw Error(Failure::bad_input, "Warpwright uses the name '" + name + "' itself",
                {"choose another, such as my_" + name});
  }
}

std::string class_name(const std::string& name) {
  std::vector<std::string> words = split(name, '_');
  for (std::string& word : words) {
    if (!word.empty()) word[0] = static_cast<char>(std::toupper(word[0]));
  }
  return join(words, "");
}

}  // namespace

NewOperation write_new_operation(const std::string& name, const std::string& folder) {
  check_name(name);
  const auto renamed = [&](std::string text) {
    boost::replace_all(text, "my_operation", name);
    boost::replace_all(text, "MyOperation", class_name(name));
    return text;
  };
  const fs::path model = data_folder() / "generator/expand/templates/new";
  NewOperation made;
  std::map<std::string, std::string> files;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(model)) {
    const fs::path& file = entry.path();
    if (fs::is_directory(file) || file.extension() == ".pyc") continue;
    const std::string path = fs::path(folder) / renamed(file.lexically_relative(model));
    const std::string text = renamed(read_text(file));
    if (!fs::exists(path)) {
      files[path] = text;
    } else if (file.filename() == "spec.toml") {
      made.table = text.substr(text.find("[[variants]]"));
    } else {
      throw Error(Failure::bad_input, "'" + path + "' exists already",
                  {"move it, or choose another name or folder"});
    }
  }
  for (const auto& [path, text] : files) write_file(made.paths.emplace_back(path), text);
  return made;
}

}  // namespace warpwright::generator
