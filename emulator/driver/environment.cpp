#include "emulator/driver/environment.hpp"

#include <fmt/core.h>

#include <charconv>
#include <cstdlib>

#include "emulator/reports/reporter.hpp"
#include "support/error.hpp"
#include "support/text.hpp"

namespace warpwright::emulator {
namespace {

class Variable {
 public:
  Variable(const char* name, const char* rule) : name_(name), rule_(rule) {
    if (const char* value = std::getenv(name)) text_ = value;
  }

  const std::string& text() const { return text_; }

  template <typename Number>
  Number number(const std::string& part, Number least) const {
    Number value{};
    const auto [end, error] = std::from_chars(part.data(), part.data() + part.size(), value);
    if (error != std::errc() || end != part.data() + part.size() || value < least) refuse();
    return value;
  }

  bool is_on() const {
    if (!text_.empty() && text_ != "0" && text_ != "1") refuse();
    return text_ == "1";
  }

  [[noreturn]] void refuse() const {
    throw Error(Failure::bad_input, fmt::format("{} is '{}', and must be {}", name_, text_, rule_));
  }

 private:
  const char* name_;
  const char* rule_;
  std::string text_;
};

}  // namespace

Configuration configuration_from_environment() {
  Configuration configuration;
  std::vector<std::string> names;
  for (const sass::Chip& known : sass::Chip::all()) names.emplace_back(known.name);
  const std::string choice = "one of " + join(names, ", ");
  const Variable chip("WARPWRIGHT_CHIP", choice.c_str());
  if (!chip.text().empty()) configuration.chip = sass::Chip::find(chip.text());
  if (configuration.chip == nullptr) chip.refuse();
  const Variable sms("WARPWRIGHT_EMULATOR_SMS", "an SM count for each device, such as 132,114");
  if (!sms.text().empty()) configuration.sm_counts.clear();
  for (const std::string& count : split(sms.text(), ',')) {
    configuration.sm_counts.push_back(sms.number(count, 1));
  }
  const Variable seed("WARPWRIGHT_EMULATOR_SEED", "a whole number");
  if (!seed.text().empty()) configuration.seed = seed.number<uint64_t>(seed.text(), 0);
  const Variable patience("WARPWRIGHT_EMULATOR_PATIENCE", "a positive number of instructions");
  if (!patience.text().empty()) {
    configuration.patience = patience.number<uint64_t>(patience.text(), 1);
  }
  const Variable threads("WARPWRIGHT_EMULATOR_THREADS", "a positive number");
  if (!threads.text().empty()) configuration.threads = threads.number(threads.text(), 1);
  configuration.reporter = std::make_shared<Reporter>(policy_from_environment());
  return configuration;
}

ReportPolicy policy_from_environment() {
  ReportPolicy policy{.keep_going = Variable("WARPWRIGHT_EMULATOR_KEEP_GOING", "0 or 1").is_on(),
                      .suppressions = Variable("WARPWRIGHT_EMULATOR_SUPPRESSIONS", "a file").text(),
                      .journal = Variable("WARPWRIGHT_EMULATOR_JOURNAL", "a file").text(),
                      .profile = Variable("WARPWRIGHT_EMULATOR_PROFILE", "0 or 1").is_on()};
  const Variable most("WARPWRIGHT_EMULATOR_MAX_REPORTS", "a whole number");
  if (!most.text().empty()) policy.max_reports = most.number(most.text(), 0);
  return policy;
}

std::vector<InjectedFailure> failures_from_environment() {
  const Variable list("WARPWRIGHT_EMULATOR_FAIL",
                      "a list of FUNCTION:CALL:RESULT, such as cuMemAlloc:3:2");
  std::vector<InjectedFailure> failures;
  for (const std::string& entry : split(list.text(), ',')) {
    const std::vector<std::string> parts = split(entry, ':');
    if (parts.size() != 3) list.refuse();
    failures.push_back({.function = parts[0],
                        .result = static_cast<CUresult>(list.number(parts[2], 1)),
                        .after = list.number(parts[1], 1) - 1});
  }
  return failures;
}

}  // namespace warpwright::emulator
