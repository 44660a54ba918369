#include "cli/options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <boost/program_options/options_description.hpp>
#include <boost/program_options/parsers.hpp>
#include <charconv>
#include <iostream>
#include <sstream>

#include "cli/verb.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace warpwright::cli {
namespace {

namespace po = boost::program_options;
using Option = Options::Option;

constexpr unsigned help_width = 100;

template <class Number>
void convert_number(const std::string& text, Number& value, const char* expected) {
  const char* const end = text.data() + text.size();
  const auto [stop, error] = std::from_chars(text.data(), end, value);
  if (error == std::errc::result_out_of_range) throw std::invalid_argument("a smaller number");
  if (error != std::errc() || stop != end) throw std::invalid_argument(expected);
}

std::string long_name(const Option& option) { return option.name.substr(0, option.name.find(',')); }

std::string label(const Option& option) {
  return option.name.empty() ? option.placeholder : "--" + long_name(option);
}

std::string help_text(const Option& option) {
  if (option.choices.empty()) return option.help;
  return fmt::format("{} [{}]", option.help, join(option.choices, ", "));
}

po::options_description describe(const std::vector<Option>& options) {
  po::options_description description("Options", help_width, help_width * 2 / 3);
  for (const Option& option : options) {
    if (option.name.empty()) continue;
    const std::string help = help_text(option);
    if (option.placeholder.empty()) {
      description.add_options()(option.name.c_str(), help.c_str());
    } else {
      description.add_options()(option.name.c_str(),
                                po::value<std::string>()->value_name(option.placeholder),
                                help.c_str());
    }
  }
  description.add_options()("help,h", "show this help");
  return description;
}

// Takes a negative number as an argument, which would otherwise be read as a short option.
std::vector<po::option> negative_number(std::vector<std::string>& words) {
  const std::string word = words.front();
  if (!word.starts_with('-') || word.find_first_of("0123456789.") != 1) return {};
  words.erase(words.begin());
  return {po::option("", {word})};
}

// Throws std::invalid_argument with the whole complaint.
void assign(Option& option, const std::string& text) {
  if (option.given && !option.repeats) {
    throw std::invalid_argument(label(option) + " is given twice");
  }
  option.given = true;
  try {
    if (!option.choices.empty() && std::ranges::count(option.choices, text) == 0) {
      throw std::invalid_argument("one of " + join(option.choices, ", "));
    }
    option.store(text);
  } catch (const std::invalid_argument& expected) {
    throw std::invalid_argument(
        fmt::format("{} is '{}', but must be {}", label(option), text, expected.what()));
  }
}

}  // namespace

void convert(const std::string& text, std::string& value) { value = text; }
void convert(const std::string& text, int& value) { convert_number(text, value, "an integer"); }
void convert(const std::string& text, float& value) { convert_number(text, value, "a number"); }
void convert(const std::string& text, double& value) { convert_number(text, value, "a number"); }

void convert(const std::string& text, std::int64_t& value) {
  convert_number(text, value, "an integer");
}

void convert(const std::string& text, std::uint64_t& value) {
  convert_number(text, value, "an integer, 0 or more");
}

Option& Option::required(bool is_required) {
  needed = is_required;
  return *this;
}

Option& Option::one_of(std::vector<std::string> values) {
  choices = std::move(values);
  return *this;
}

Options::Options(const Verb& verb, std::vector<std::string> words)
    : verb_(verb), words_(std::move(words)) {}

void Options::flag(const char* name, bool& variable, std::string help) {
  options_.push_back({name, "", std::move(help), [&variable](const auto&) { variable = true; }});
}

bool Options::given(const std::string& name) const {
  return std::ranges::any_of(
      options_, [&](const Option& option) { return option.given && long_name(option) == name; });
}

void Options::allow_only(const std::vector<std::string>& names, const std::string& user) const {
  for (const Option& option : options_) {
    const std::string name = long_name(option);
    if (!option.given || name.empty() || std::ranges::count(names, name) > 0) continue;
    throw Error(Failure::bad_input, fmt::format("{} does not take --{}", user, name));
  }
}

std::string Options::usage() const {
  std::string text = fmt::format("warpwright {} [options]", verb_.name);
  for (const Option& option : options_) {
    if (option.name.empty()) {
      const std::string word = option.placeholder + (option.repeats ? "..." : "");
      text += option.needed ? " " + word : " [" + word + "]";
    } else if (option.needed) {
      text += fmt::format(" {} {}", label(option), option.placeholder);
    }
  }
  return text;
}

void Options::read_words() {
  // Abbreviated flags would stop working whenever a similar one is added.
  const int style = po::command_line_style::unix_style & ~po::command_line_style::allow_guessing;
  const po::options_description description = describe(options_);
  po::command_line_parser parser(words_);
  const auto parsed =
      parser.options(description).style(style).extra_style_parser(negative_number).run();
  for (const po::option& word : parsed.options) {
    const std::string text = word.value.empty() ? "" : word.value.front();
    const auto option = std::ranges::find_if(options_, [&](const Option& candidate) {
      const bool is_full = candidate.name.empty() && candidate.given && !candidate.repeats;
      return long_name(candidate) == word.string_key && !is_full;
    });
    if (option == options_.end()) throw std::invalid_argument("unexpected argument '" + text + "'");
    assign(*option, text);
  }
  for (const Option& option : options_) {
    if (option.needed && !option.given) throw std::invalid_argument(label(option) + " is missing");
  }
}

void Options::parse() {
  const std::ranges::subrange own(words_.begin(), std::ranges::find(words_, "--"));
  if (std::ranges::count(own, "--help") + std::ranges::count(own, "-h") > 0) {
    std::cout << verb_.summary << ".\n\nUsage: " << usage() << "\n\n";
    for (const Option& option : options_) {
      if (option.name.empty()) fmt::print("  {:<20}  {}\n", option.placeholder, help_text(option));
    }
    std::cout << "\n" << describe(options_) << "\nExample:\n";
    std::istringstream example(verb_.example);
    for (std::string line; std::getline(example, line);) std::cout << "  " << line << "\n";
    throw HelpShown();
  }
  try {
    read_words();
  } catch (const std::logic_error& complaint) {  // Ours, and Boost's too.
    throw Error(Failure::bad_input, complaint.what(),
                {"usage: " + usage(), fmt::format("see 'warpwright {} --help'", verb_.name)});
  }
}

}  // namespace warpwright::cli
