// The warpwright command: finds the verb, runs it, and turns errors into exit codes.
#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <string_view>

#include "cli/verb.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace warpwright::cli {

Verb::Verb(const char* name, const char* summary, const char* example, Function run)
    : name(name), summary(summary), example(example), run(run) {
  all().push_back(this);
}

std::vector<const Verb*>& Verb::all() {
  static std::vector<const Verb*> verbs;
  return verbs;
}

namespace {

void print_overview(std::FILE* stream) {
  fmt::print(stream, "Assemble, generate, check and time GPU kernels.\n\n");
  fmt::print(stream, "Usage: warpwright VERB [arguments]\n\n");
  for (const Verb* verb : Verb::all())
    fmt::print(stream, "  {:<14}{}\n", verb->name, verb->summary);
  fmt::print(stream,
             "\n'warpwright VERB --help' shows a verb's options and an example.\n"
             "Exit codes: 0 success, 1 a check failed, 2 bad input or usage, 3 a missing GPU or "
             "tool.\n");
}

const Verb& find_verb(const std::string& name) {
  std::vector<std::string> names;
  for (const Verb* verb : Verb::all()) {
    if (verb->name == name) return *verb;
    names.emplace_back(verb->name);
  }
  const std::string guess = closest(name, names);
  throw Error(
      Failure::bad_input, "'" + name + "' is not a verb",
      {guess.empty() ? "the verbs are " + join(names, ", ") : "did you mean '" + guess + "'?"});
}

int dispatch(std::vector<std::string> words) {
  std::ranges::sort(Verb::all(), {}, [](const Verb* verb) { return std::string_view(verb->name); });
  if (words.empty()) {
    print_overview(stderr);
    return static_cast<int>(Failure::bad_input);
  }
  if (words[0] == "--version") {
    fmt::print("warpwright {}\n", WW_VERSION);
    return 0;
  }
  if (words[0] == "--help" || words[0] == "-h" || words[0] == "help") {
    if (words.size() == 1) {
      print_overview(stdout);
      return 0;
    }
    words.erase(words.begin());
    words.emplace_back("--help");
  }
  const auto has_two_words = [&](const Verb* verb) {
    return verb->name == words[0] + " " + words[1];
  };
  if (words.size() > 1 && std::ranges::any_of(Verb::all(), has_two_words)) {
    words[1] = words[0] + " " + words[1];
    words.erase(words.begin());
  }
  const Verb& verb = find_verb(words[0]);
  Options options(verb, {words.begin() + 1, words.end()});
  return verb.run(options);
}

int report(const char* prefix, const std::exception& error, Failure failure) {
  std::fflush(stdout);
  std::fprintf(stderr, "%s%s\n", prefix, error.what());
  return static_cast<int>(failure);
}

}  // namespace
}  // namespace warpwright::cli

int main(int count, char** words) {
  using namespace warpwright;
  try {
    const int code = cli::dispatch({words + 1, words + count});
    if (std::fflush(stdout) != 0)
      throw Error(Failure::bad_input, "cannot write to standard output");
    return code;
  } catch (const cli::HelpShown&) {
    return 0;
  } catch (const Error& error) {
    return cli::report("", error, error.failure());
  } catch (const std::exception& error) {
    return cli::report("error: ", error, Failure::bad_input);
  }
}
