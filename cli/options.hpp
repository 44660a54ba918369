// A verb's command line: bind variables to flags, then parse.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

namespace warpwright::cli {

struct Verb;

// Thrown by Options::parse once it has printed the help.
struct HelpShown {};

// Each throws std::invalid_argument, which holds what was expected instead of the text.
void convert(const std::string& text, std::string& value);
void convert(const std::string& text, int& value);
void convert(const std::string& text, std::int64_t& value);
void convert(const std::string& text, std::uint64_t& value);
void convert(const std::string& text, float& value);
void convert(const std::string& text, double& value);

template <class T>
void convert(const std::string& text, std::optional<T>& value) {
  convert(text, value.emplace());
}

template <class T>
void convert(const std::string& text, std::vector<T>& values) {
  convert(text, values.emplace_back());
}

class Options {
 public:
  struct Option {
    std::string name;         // "output" or "output,o"; empty for a positional argument.
    std::string placeholder;  // "FILE"; empty for a flag that takes no value.
    std::string help;
    std::function<void(const std::string&)> store;
    bool repeats = false;
    bool needed = false;
    bool given = false;
    std::vector<std::string> choices = {};

    Option& required(bool is_required = true);
    Option& one_of(std::vector<std::string> values);
  };

  Options(const Verb& verb, std::vector<std::string> words);

  // A variable keeps its value when its option is absent. A vector takes repeated options.
  template <class T>
  Option& value(const char* name, T& variable, const char* placeholder, std::string help) {
    const auto store = [&variable](const std::string& text) { convert(text, variable); };
    constexpr bool repeats = requires { variable.emplace_back(); };
    return options_.emplace_back(Option{name, placeholder, std::move(help), store, repeats});
  }

  // Required, unless followed by .required(false). A vector takes all the remaining words.
  template <class T>
  Option& positional(const char* placeholder, T& variable, std::string help) {
    return value("", variable, placeholder, std::move(help)).required();
  }

  void flag(const char* name, bool& variable, std::string help);

  // Fills the variables. Throws Error on a wrong command line, and HelpShown after --help.
  void parse();

  // After parse: whether the option with this long name was on the command line.
  bool given(const std::string& name) const;
  // Likewise. Throws Error if an option that is not among `names` was, and `user` has no use for
  // it.
  void allow_only(const std::vector<std::string>& names, const std::string& user) const;

 private:
  void read_words();
  std::string usage() const;

  const Verb& verb_;
  std::vector<std::string> words_;
  std::vector<Option> options_;
};

}  // namespace warpwright::cli
