// The names of one kernel, in nested scopes. Labels may be used before they are defined.
#pragma once

#include <deque>
#include <optional>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "asm/program.hpp"
#include "asm/syntax/scanner.hpp"

namespace warpwright::sass {

struct Meaning {
  enum class Kind : uint8_t { variable, parameter, number };

  Kind kind = Kind::number;
  int64_t value = 0;  // Its index in Kernel::variables, its offset in bank 0, or the number.
  uint32_t size = 0;  // Of a parameter, in bytes.
  Place place;
  bool used = false;
};

// R7, URZ, PT or B1. The number is not checked against the size of its file.
std::optional<Register> physical_register(std::string_view name);

// How many registers of a file can be named by number.
int file_size(RegisterFile file);

// Holds views of the names, so their text must outlive it.
class Names {
 public:
  Names(Scanner& scanner, Kernel& kernel);

  void open_scope();
  void close_scope();
  void finish();  // Closes the kernel's own scope; every label must then be known.

  Meaning& declare(std::string_view name, const Meaning& meaning);
  Meaning* find(std::string_view name);  // Null when unknown.
  [[noreturn]] void fail_unknown(std::string_view name, const Place& where) const;

  // Returns its index in Kernel::labels.
  int32_t define_label(std::string_view name, const Place& where);
  // Once the label is known, sets it in that operand of the statement that is being read.
  void use_label(std::string_view name, size_t operand, const Place& where);

 private:
  struct LabelUse {
    std::string_view name;
    size_t statement;
    size_t operand;
    Place place;
  };
  struct Scope {
    std::unordered_map<std::string_view, Meaning> meanings;
    std::unordered_map<std::string_view, std::pair<int32_t, Place>> labels;
    std::vector<LabelUse> pending;
  };

  std::vector<LabelUse> resolve_labels();  // Returns the uses that the innermost scope leaves open.
  std::string first_seen(const Place& where) const;

  Scanner& scanner_;
  Kernel& kernel_;
  std::deque<Scope> scopes_;
};

}  // namespace warpwright::sass
