#include "lib/tuning/tuning_file.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "lib/operations/conv.hpp"
#include "lib/operations/gemm.hpp"
#include "lib/status.hpp"
#include "lib/text.hpp"
#include "lib/tuning/file.hpp"

namespace warpwright::runtime {
namespace {

using nlohmann::json;

constexpr const char* format_name = "warpwright-tuning";
constexpr int format_version = 1;
constexpr std::array<std::string_view, 8> feature_kinds = {
    "predicted", "term", "share", "family", "knob", "tile", "field", "lowest_bit"};

// Printing a list or an object recurses, and a damaged file may nest them without end.
std::string shown(const json& value) {
  return value.is_structured() ? concat("an ", value.type_name()) : value.dump();
}

double amount(const json& value) {
  const auto number = value.get<double>();
  if (!(number >= 0 && number < 1e15)) throw std::range_error(value.dump() + " is out of range");
  return number;
}

int whole_amount(const json& value) {
  if (!value.is_number_unsigned() || value > INT_MAX) {
    throw std::range_error(shown(value) + " is not a count");
  }
  return value;
}

// Returns `read()`, and puts `place` before the cause of its failure.
template <typename Read>
auto within(const std::string& place, Read read) {
  try {
    return read();
  } catch (const json::exception& error) {
    const std::string_view cause = error.what();
    throw std::runtime_error(concat(place, ":", cause.substr(cause.find(']') + 1)));
  } catch (const std::exception& error) {
    throw std::runtime_error(concat(place, ": ", error.what()));
  }
}

// What we do not know would be ignored now, and lost when the file is next written.
void require_known(const json& object, std::initializer_list<std::string_view> names) {
  for (const auto& member : object.get_ref<const json::object_t&>()) {
    if (std::ranges::count(names, member.first) > 0) continue;
    throw std::runtime_error(concat("\"", member.first, "\" is not part of the format"));
  }
}

// Calls `read(key, value)` for the members of an object, which may be absent.
template <typename Read>
void for_members(const json& parent, const char* name, Read read) {
  if (!parent.contains(name)) return;
  within(name, [&] {
    for (const auto& member : parent[name].get_ref<const json::object_t&>()) {
      within(concat("\"", member.first, "\""), [&] { read(member.first, member.second); });
    }
  });
}

template <typename Amounts = TermWeights>
Amounts read_amounts(const json& object) {
  Amounts amounts;
  for (const auto& [key, value] : object.get_ref<const json::object_t&>())
    amounts.insert(amounts.end(), {key, amount(value)});
  return amounts;
}

Feature read_feature(const std::string& text) {
  const Assignment parts(text);
  const auto* kind = std::ranges::find(feature_kinds, parts.name);
  if (kind == feature_kinds.end()) throw std::range_error(concat("'", text, "' is not a feature"));
  return {static_cast<Feature::Kind>(kind - feature_kinds.begin()), std::string(parts.value)};
}

const json::array_t& list_of(std::size_t count, const json& list) {
  const auto& items = list.get_ref<const json::array_t&>();
  if (items.size() == count) return items;
  throw std::range_error(concat("a list has ", items.size(), " items, but should have ", count));
}

float number_within(float most, const json& value) {
  const auto number = value.get<double>();
  if (std::abs(number) > most) throw std::range_error(value.dump() + " is out of range");
  return static_cast<float>(number);
}

Correction read_correction(const json& object) {
  require_known(object, {"features", "trees"});
  Correction correction;
  for (const json& feature : object.at("features").get_ref<const json::array_t&>())
    correction.features.push_back(read_feature(feature));
  for (const json& given : object.at("trees").get_ref<const json::array_t&>()) {
    require_known(given, {"questions", "leaves"});
    auto& [questions, leaves] = correction.trees.emplace_back();
    std::ranges::transform(
        list_of(questions.size(), given.at("questions")), questions.begin(), [&](const json& pair) {
          const std::uint32_t feature = whole_amount(list_of(2, pair)[0]);
          if (feature >= correction.features.size())
            throw std::range_error(concat("there is no feature number ", feature));
          return Correction::Question{feature, number_within(1e30F, pair[1])};
        });
    std::ranges::transform(list_of(leaves.size(), given.at("leaves")), leaves.begin(),
                           [](const json& leaf) { return number_within(100, leaf); });
  }
  return correction;
}

// A declared operation's problems can be checked only when they meet its catalog.
const std::string& checked(const std::string& problem) {
  const std::array built_in = {&gemm_schema(), &conv_schema()};
  if (find_schema(built_in, problem.substr(0, problem.find(' '))) != nullptr)
    parse_problem(problem, built_in);
  return problem;
}

GpuTuning read_gpu(const json& gpu) {
  require_known(gpu, {"name", "sm_count", "compute_capability", "winners", "family_weights",
                      "variant_weights", "corrections", "timings"});
  GpuTuning tuning{.compute_capability = whole_amount(gpu.at("compute_capability"))};
  for_members(gpu, "winners", [&](const std::string& problem, const json& winner) {
    tuning.winners[checked(problem)] = {
        winner.at("variant"),
        winner.at("hash"),
        winner.at("knobs"),
        amount(winner.at("median_us")),
        amount(winner.at("spread_us")),
        winner.contains("rival_us") ? amount(winner["rival_us"]) : 0};
  });
  for_members(gpu, "family_weights", [&](const std::string& family, const json& weights) {
    tuning.model.families[family] = read_amounts(weights);
  });
  for_members(gpu, "variant_weights", [&](const std::string& variant, const json& weights) {
    tuning.model.variants[variant] = read_amounts(weights);
  });
  for_members(gpu, "corrections", [&](const std::string& task, const json& correction) {
    tuning.model.corrections[task] = read_correction(correction);
  });
  for_members(gpu, "timings", [&](const std::string& problem, const json& variants) {
    Timings& timings = tuning.timings[checked(problem)];
    for (const auto& [variant, times] : variants.get_ref<const json::object_t&>()) {
      timings[variant] = read_amounts<Timings::mapped_type>(times);
    }
  });
  return tuning;
}

TuningFile parse(const std::string& text, const std::string& path) {
  const auto reject = [&](const auto&... cause) { fail(WW_ERROR_BAD_FILE, path, cause...); };
  json root;
  try {
    root = json::parse(text);
  } catch (const json::exception& error) {
    const std::string_view cause = error.what();
    reject(" is cut short, or is not JSON:", cause.substr(cause.find(']') + 1, 160));
  }
  if (!root.is_object() || root["format"] != format_name) {
    reject(" is not a tuning file: its \"format\" is not \"", format_name, "\"");
  }
  const json& version = root["version"];
  if (!version.is_number())
    reject(" is damaged: its \"version\" is ", shown(version), ", not a number");
  if (version != format_version) {
    reject(" has format version ", version.dump(), ", but this release reads version ",
           format_version, "; upgrade Warpwright, or tune again");
  }
  TuningFile file;
  try {
    require_known(root, {"format", "version", "gpus"});
    within("gpus", [&] {
      for (const json& gpu : root["gpus"].get_ref<const json::array_t&>()) {
        const GpuKey key{gpu.at("name"), whole_amount(gpu.at("sm_count"))};
        merge_tuning(file, {{key, within(key.name, [&] { return read_gpu(gpu); })}});
      }
    });
  } catch (const std::exception& error) {
    reject(" is damaged: ", error.what());
  }
  return file;
}

// The writer is ours so that each entry is one line, which is what makes the file diffable.
std::string text_of(const std::string& text) { return json(text).dump(); }

std::string text_of(double number) {
  char digits[32];
  return {digits,
          std::to_chars(digits, std::end(digits), number, std::chars_format::general, 6).ptr};
}

std::string text_of(const Winner& winner) {
  return concat("{\"variant\": ", text_of(winner.variant), ", \"knobs\": ", text_of(winner.knobs),
                ", \"hash\": ", text_of(winner.hash),
                ", \"median_us\": ", text_of(winner.median_us),
                ", \"spread_us\": ", text_of(winner.spread_us),
                winner.rival_us > 0 ? ", \"rival_us\": " + text_of(winner.rival_us) : "", "}");
}

std::string text_of(const Correction& correction) {
  const auto feature_text = [](const Feature& feature) {
    return text_of(concat(feature_kinds.at(static_cast<std::size_t>(feature.kind)),
                          feature.name.empty() ? "" : "=", feature.name));
  };
  const auto question_text = [](const Correction::Question& question) {
    return concat("[", question.feature, ", ", text_of(question.threshold), "]");
  };
  const auto tree_text = [&](const Correction::Tree& tree) {
    const auto leaf_text = [](float leaf) { return text_of(leaf); };
    return concat("\n        {\"questions\": [", join(tree.questions, question_text),
                  "], \"leaves\": [", join(tree.leaves, leaf_text, ","), "]}");
  };
  return concat("{\"features\": [", join(correction.features, feature_text), "], \"trees\": [",
                join(correction.trees, tree_text, ","), "\n      ]}");
}

std::string text_of(const TermWeights& weights) {
  const auto weight_text = [](const auto& each) {
    return concat(text_of(each.first), ": ", text_of(each.second));
  };
  return concat("{", join(weights, weight_text), "}");
}

template <typename Value, typename Less>
std::string text_of(const std::map<std::string, Value, Less>& members,
                    const char* line_start = "") {
  std::string text;
  for (const auto& [key, value] : members) {
    const char* separator = text.empty() ? "" : *line_start == '\0' ? ", " : ",";
    text += concat(separator, line_start, text_of(key), ": ", text_of(value));
  }
  return concat("{", text, *line_start == '\0' ? "}" : "\n    }");
}

std::string print(const TuningFile& file) {
  std::string text = concat("{\n  \"format\": \"", format_name,
                            "\",\n  \"version\": ", format_version, ",\n  \"gpus\": [");
  const auto section = [&](const char* name, const auto& members) {
    if (!members.empty()) text += concat(",\n    \"", name, "\": ", text_of(members, "\n      "));
  };
  for (const auto& [gpu, tuning] : file) {
    text += concat(text.ends_with('[') ? "" : ", ", "{\n    \"name\": ", text_of(gpu.name),
                   ",\n    \"sm_count\": ", gpu.sm_count,
                   ",\n    \"compute_capability\": ", tuning.compute_capability);
    section("winners", tuning.winners);
    section("family_weights", tuning.model.families);
    section("variant_weights", tuning.model.variants);
    section("corrections", tuning.model.corrections);
    section("timings", tuning.timings);
    text += "\n  }";
  }
  return text + "]\n}\n";
}

template <typename Map>
void overwrite(Map& into, const Map& newer) {
  for (const auto& [key, value] : newer) into[key] = value;
}

// Replaces the file in one step, keeping its permissions. The caller holds the lock.
void replace(const std::string& path, const std::string& text) {
  const std::string draft = path + ".new";
  try {
    const File file(draft, O_WRONLY | O_CREAT | O_TRUNC);
    file.write(text);
    file.flush();
    const auto status = std::filesystem::status(path);
    if (exists(status)) std::filesystem::permissions(draft, status.permissions());
    std::filesystem::rename(draft, path);
  } catch (...) {
    unlink(draft.c_str());
    throw;
  }
}

TuningFile update_under_lock(const std::string& path, const TuningFile& additions) {
  // The file itself is replaced, so the lock is a second file. Its holder removes it, and whoever
  // was waiting on the removed one starts again.
  const std::string lock_path = path + ".lock";
  std::optional<File> lock;
  do {
    lock.emplace(lock_path, O_RDWR | O_CREAT).lock();
  } while (!lock->is_current());
  const std::unique_ptr<const char, int (*)(const char*)> remove_lock(lock_path.c_str(), unlink);

  TuningFile file;
  if (std::filesystem::exists(path) && std::filesystem::file_size(path) > 0) {
    file = read_tuning_file(path);
  }
  merge_tuning(file, additions);
  const std::string text = print(file);
  file = parse(text, "what was to be written to " + path);
  replace(path, text);
  return file;
}

}  // namespace

void merge_tuning(TuningFile& into, const TuningFile& newer) {
  for (const auto& [gpu, added] : newer) {
    GpuTuning& tuning = into[gpu];
    tuning.compute_capability = added.compute_capability;
    overwrite(tuning.winners, added.winners);
    overwrite(tuning.model.families, added.model.families);
    overwrite(tuning.model.variants, added.model.variants);
    overwrite(tuning.model.corrections, added.model.corrections);
    for (const auto& [problem, timings] : added.timings) {
      for (const auto& [variant, times] : timings)
        overwrite(tuning.timings[problem][variant], times);
    }
  }
}

TuningFile read_tuning_file(const std::string& path) {
  return parse(File(path, O_RDONLY).read_rest(), path);
}

TuningFile update_tuning_file(const std::string& path, const TuningFile& additions) {
  try {
    // Through symbolic links, so that they survive, and all writers of a file share one lock.
    const auto target = std::filesystem::weakly_canonical(std::filesystem::absolute(path));
    std::filesystem::create_directories(target.parent_path());
    return update_under_lock(target, additions);
  } catch (const std::filesystem::filesystem_error& error) {
    fail(WW_ERROR_BAD_FILE, "could not write ", path, ": ", error.code().message());
  }
}

}  // namespace warpwright::runtime
