#include "asm/syntax/names.hpp"

#include <fmt/core.h>

#include "support/text.hpp"

namespace warpwright::sass {
namespace {

std::vector<std::string> suggestion(std::string_view name, std::vector<std::string> known,
                                    const std::string& otherwise) {
  std::sort(known.begin(), known.end());
  const std::string near = closest(name.substr(0, 100), known);
  return {near.empty() ? otherwise : fmt::format("did you mean '{}'?", near)};
}

}  // namespace

std::optional<Register> physical_register(std::string_view name) {
  const bool uniform = name.starts_with('U');
  if (uniform) name.remove_prefix(1);
  if (name.size() < 2 || name.size() > 4) return std::nullopt;

  RegisterFile file = RegisterFile::barrier;
  if (name[0] == 'R') {
    file = uniform ? RegisterFile::uniform : RegisterFile::general;
  } else if (name[0] == 'P') {
    file = uniform ? RegisterFile::uniform_predicate : RegisterFile::predicate;
  } else if (name[0] != 'B' || uniform) {
    return std::nullopt;
  }
  if (name == "RZ" || name == "PT") return Register::zero(file);
  int index = 0;
  for (const char c : name.substr(1)) {
    if (!is_digit(c)) return std::nullopt;
    index = index * 10 + (c - '0');
  }
  // R255 and P7 are mistakes, which must not pass for RZ and PT.
  return Register::physical(file, index == zero_index(file) ? index + 1 : index);
}

int file_size(RegisterFile file) { return file == RegisterFile::barrier ? 16 : zero_index(file); }

Names::Names(Scanner& scanner, Kernel& kernel) : scanner_(scanner), kernel_(kernel), scopes_(1) {}

void Names::open_scope() { scopes_.emplace_back(); }

std::vector<Names::LabelUse> Names::resolve_labels() {
  std::vector<LabelUse> open;
  for (const LabelUse& use : scopes_.back().pending) {
    const auto found = scopes_.back().labels.find(use.name);
    if (found == scopes_.back().labels.end()) {
      open.push_back(use);
      continue;
    }
    Operand& operand = kernel_.statements[use.statement].instruction.operands[use.operand];
    operand.label = found->second.first;
    // What follows a space is only the base of the offset in a register.
    if (operand.kind != OperandKind::target && !operand.after_space) {
      kernel_.labels[operand.label].address_taken = true;
    }
  }
  return open;
}

void Names::close_scope() {
  const std::vector<LabelUse> open = resolve_labels();
  scopes_.pop_back();
  scopes_.back().pending.insert(scopes_.back().pending.end(), open.begin(), open.end());
}

void Names::finish() {
  const std::vector<LabelUse> open = resolve_labels();
  if (open.empty()) return;
  std::vector<std::string> known;
  for (const auto& entry : scopes_.back().labels) known.emplace_back(entry.first);
  scanner_.fail(open.front().place, fmt::format("there is no label '{}'", open.front().name),
                suggestion(open.front().name, known,
                           "a label is visible only within its kernel and its .scope"));
}

std::string Names::first_seen(const Place& where) const {
  if (where.line == 0) return "the name is built in; choose another";
  return fmt::format("the first is at {}:{}; a .scope may use the name again",
                     scanner_.files()[where.file], where.line);
}

Meaning& Names::declare(std::string_view name, const Meaning& meaning) {
  if (physical_register(name)) {
    scanner_.fail(meaning.place, fmt::format("'{}' is a register and cannot be declared", name),
                  {"to name a fixed register, write '.reg name = R7'"});
  }
  const auto [entry, is_new] = scopes_.back().meanings.emplace(name, meaning);
  if (!is_new) {
    scanner_.fail(meaning.place, fmt::format("'{}' is declared twice", name),
                  {first_seen(entry->second.place)});
  }
  return entry->second;
}

Meaning* Names::find(std::string_view name) {
  for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
    const auto found = scope->meanings.find(name);
    if (found == scope->meanings.end()) continue;
    found->second.used = true;
    return &found->second;
  }
  return nullptr;
}

void Names::fail_unknown(std::string_view name, const Place& where) const {
  std::vector<std::string> known;
  for (const Scope& scope : scopes_) {
    for (const auto& entry : scope.meanings) known.emplace_back(entry.first);
  }
  scanner_.fail(where, fmt::format("'{}' is not declared", name),
                suggestion(name, known,
                           "declare it first with .reg, .ureg, .pred, .upred, .param, .shared or "
                           ".const"));
}

int32_t Names::define_label(std::string_view name, const Place& where) {
  const auto index = static_cast<int32_t>(kernel_.labels.size());
  const auto [entry, is_new] = scopes_.back().labels.emplace(name, std::pair(index, where));
  if (!is_new) {
    scanner_.fail(where, fmt::format("the label or tag '{}' is defined twice", name),
                  {first_seen(entry->second.second)});
  }
  kernel_.labels.push_back({std::string(name)});
  return index;
}

void Names::use_label(std::string_view name, size_t operand, const Place& where) {
  scopes_.back().pending.push_back({name, kernel_.statements.size(), operand, where});
}

}  // namespace warpwright::sass
