#include "asm/syntax/parser.hpp"

#include <fmt/core.h>

#include <unordered_set>

#include "asm/cubin/bytes.hpp"
#include "asm/syntax/statement_parser.hpp"
#include "support/text.hpp"

namespace warpwright::sass {
namespace {

struct ParameterType {
  std::string_view name;
  uint32_t size;  // Also its alignment.
};

constexpr ParameterType parameter_types[] = {
    {"ptr", 8}, {"u8", 1},  {"u16", 2}, {"u32", 4}, {"u64", 8}, {"i8", 1},          {"i16", 2},
    {"i32", 4}, {"i64", 8}, {"f16", 2}, {"f32", 4}, {"f64", 8}, {"tensor_map", 128}};

constexpr uint32_t most_parameter_bytes = 4096;
constexpr size_t deepest_nesting = 200;

void read_origin(Scanner& scanner) {
  const std::string file = scanner.quoted();
  const auto line = ExpressionParser(scanner, nullptr).bounded(1, INT32_MAX, "the line");
  scanner.set_origin(file, static_cast<int>(line));
}

// Everything from one .kernel to the next.
class KernelParser {
 public:
  KernelParser(Scanner& scanner, Kernel& kernel, const Chip& chip)
      : scanner_(scanner),
        kernel_(kernel),
        chip_(chip),
        names_(scanner, kernel),
        statements_(scanner, names_, kernel),
        numbers_(scanner, &names_) {
    constexpr auto parameter = Meaning::Kind::parameter;
    names_.declare("block_dim", {parameter, chip.block_dim, 12});
    names_.declare("grid_dim", {parameter, chip.grid_dim, 12});
    names_.declare("stack_pointer", {parameter, chip.stack_pointer, 4});
    names_.declare("dynamic_shared_bytes", {parameter, chip.dynamic_shared_bytes, 4});
    names_.declare("global_descriptor", {parameter, chip.global_descriptor, 8});
    dynamic_shared_ = &names_.declare("dynamic_shared", {Meaning::Kind::number, chip_.shared_base});
  }

  void read() {
    while (scanner_.next_statement()) {
      if (statements_.accept_statement(region_)) continue;
      const Scanner::Position start = scanner_.position();
      const Place where = scanner_.place();
      const std::string_view directive = scanner_.dotted_word();
      if (directive == ".kernel" || directive == ".target") {
        scanner_.rewind(start);
        break;
      }
      read_directive(directive, where);
      scanner_.expect_statement_end();
    }
    if (!blocks_.empty()) scanner_.fail(blocks_.back().place, "this block has no .end");
    names_.finish();
    kernel_.files = scanner_.files();
  }

 private:
  struct Block {
    bool is_scope;
    int32_t outer_region;
    Place place;
  };

  void read_directive(std::string_view name, const Place& where) {
    if (name == ".line") return read_origin(scanner_);
    if (name == ".reg") return each([&] { read_variable(RegisterFile::general); });
    if (name == ".ureg") return each([&] { read_variable(RegisterFile::uniform); });
    if (name == ".pred") return each([&] { read_variable(RegisterFile::predicate); });
    if (name == ".upred") return each([&] { read_variable(RegisterFile::uniform_predicate); });
    if (name == ".param") return each([&] { read_parameter(); });
    if (name == ".shared") return each([&] { read_shared(); });
    if (name == ".const") return each([&] { read_constant(); });
    if (name == ".scope" || name == ".ordered") return open_block(name == ".scope", where);
    if (name == ".end") return close_block(where);
    read_setting(name, where);
  }

  void read_setting(std::string_view name, const Place& where) {
    if (name == ".threads") {
      kernel_.threads =
          static_cast<int>(numbers_.bounded(1, chip_.threads_per_block, "the number of threads"));
    } else if (name == ".max_registers") {
      kernel_.max_registers =
          static_cast<int>(numbers_.bounded(3, chip_.registers_per_thread, "the register limit"));
    } else if (name == ".launch_registers") {
      kernel_.declared_registers =
          static_cast<int>(numbers_.bounded(24, chip_.registers_per_thread, "the count"));
    } else if (name == ".local") {
      kernel_.local_bytes = round_up(numbers_.bounded(0, 512 << 10, "the local size"), 8);
    } else if (name == ".cluster") {
      read_cluster(where);
    } else {
      const std::string near =
          closest(name.substr(0, 100),
                  {".cluster", ".const", ".end", ".kernel", ".launch_registers", ".line", ".local",
                   ".max_registers", ".ordered", ".param", ".pred", ".raw", ".reg", ".scope",
                   ".shared", ".target", ".threads", ".upred", ".ureg"});
      scanner_.fail(where, fmt::format("there is no directive '{}'", name),
                    {near.empty() ? "a label ends in ':'" : "did you mean '" + near + "'?"});
    }
    if (!settings_.insert(name).second) {
      scanner_.fail(where, fmt::format("{} is given twice for this kernel", name));
    }
  }

  void read_cluster(const Place& where) {
    if (!chip_.has(Feature::clusters)) {
      scanner_.fail(where, fmt::format("{} has no clusters", chip_.name));
    }
    kernel_.cluster = {1, 1, 1};
    for (uint32_t& extent : kernel_.cluster) {
      extent = numbers_.bounded(1, 16, "the cluster's extent");
      if (&extent == &kernel_.cluster.back() || !scanner_.accept(',')) break;
    }
    const uint32_t blocks = kernel_.cluster[0] * kernel_.cluster[1] * kernel_.cluster[2];
    if (blocks > 16) {
      scanner_.fail(where, fmt::format("the cluster has {} blocks, but the most is 16", blocks));
    }
  }

  template <class Read>
  void each(Read read_one) {
    do {
      read_one();
    } while (scanner_.accept_comma());
  }

  std::string_view read_new_name() {
    if (!starts_name(scanner_.peek())) scanner_.fail_expecting("a name");
    return scanner_.word();
  }

  uint32_t read_alignment(uint32_t otherwise) {
    const Place where = scanner_.place();
    if (!scanner_.accept_word("align")) return otherwise;
    const auto alignment = static_cast<uint32_t>(numbers_.bounded(1, 1024, "the alignment"));
    if (!std::has_single_bit(alignment)) {
      scanner_.fail(where, fmt::format("the alignment {} is not a power of two", alignment));
    }
    return alignment;
  }

  void read_variable(RegisterFile file) {
    Variable variable{
        .file = file, .place = scanner_.place(), .declared_at = kernel_.statements.size()};
    const std::string_view name = read_new_name();
    variable.name = name;
    if (scanner_.accept('[')) {
      variable.count = static_cast<int>(numbers_.bounded(1, 4096, "the number of elements"));
      scanner_.expect(']', "after the number of elements");
    }
    if (scanner_.accept('=')) {
      const Place where = scanner_.place();
      const std::optional<Register> pin = physical_register(scanner_.word());
      if (!pin || pin->file != file || pin->index + variable.count > file_size(file)) {
        scanner_.fail(where, fmt::format("'{}' cannot be pinned here", name),
                      {fmt::format("give a numbered register of its own kind, with room for {} "
                                   "from there on",
                                   variable.count)});
      }
      variable.pin = pin->index;
    }
    const auto index = static_cast<int64_t>(kernel_.variables.size());
    names_.declare(name, {Meaning::Kind::variable, index, 0, variable.place});
    kernel_.variables.push_back(std::move(variable));
  }

  void read_parameter() {
    const Place where = scanner_.place();
    const std::string_view name = read_new_name();
    scanner_.expect(':', "and the parameter's type");
    Parameter parameter{std::string(name)};
    const uint32_t alignment = read_alignment(read_parameter_type(parameter));
    const uint32_t end = kernel_.parameters.empty()
                             ? chip_.parameter_base
                             : kernel_.parameters.back().offset + kernel_.parameters.back().size;
    parameter.offset = round_up(end, alignment);
    if (parameter.offset + parameter.size - chip_.parameter_base > most_parameter_bytes) {
      scanner_.fail(where, fmt::format("with '{}' the parameters exceed {} bytes", name,
                                       most_parameter_bytes));
    }
    names_.declare(name, {Meaning::Kind::parameter, parameter.offset, parameter.size, where});
    kernel_.parameters.push_back(std::move(parameter));
  }

  // Returns the type's alignment.
  uint32_t read_parameter_type(Parameter& parameter) {
    const Place where = scanner_.place();
    parameter.type = scanner_.word();
    if (parameter.type == "bytes") {
      scanner_.expect('[', "and the size");
      parameter.size = numbers_.bounded(1, most_parameter_bytes, "the size");
      scanner_.expect(']', "after the size");
      return 8;
    }
    std::string known;
    for (const ParameterType& type : parameter_types) {
      if (type.name == parameter.type) return parameter.size = type.size;
      known += fmt::format("{}, ", type.name);
    }
    scanner_.fail(where, fmt::format("there is no parameter type '{}'", parameter.type),
                  {"the types are " + known + "and bytes[N]"});
  }

  void read_shared() {
    const Place where = scanner_.place();
    const std::string_view name = read_new_name();
    scanner_.expect(':', "and the size in bytes");
    const int64_t size = numbers_.bounded(0, INT32_MAX, "the size");
    const uint32_t offset = round_up(shared_end_, read_alignment(16));
    if (offset + size > chip_.static_shared_bytes) {
      scanner_.fail(where,
                    fmt::format("with '{}' static shared memory takes {} bytes, but the most is {}",
                                name, offset + size, chip_.static_shared_bytes),
                    {"address the rest from dynamic_shared, and ask for it at the launch"});
    }
    if (dynamic_shared_->used) {
      scanner_.fail(where, fmt::format("'{}' would move dynamic_shared, which is in use", name),
                    {"declare static shared memory before the first use of dynamic_shared"});
    }
    names_.declare(name, {Meaning::Kind::number, chip_.shared_base + offset, 0, where});
    shared_end_ = offset + size;
    kernel_.shared_bytes = round_up(shared_end_, 16);
    dynamic_shared_->value = chip_.shared_base + kernel_.shared_bytes;
  }

  void read_constant() {
    const Place where = scanner_.place();
    const std::string_view name = read_new_name();
    scanner_.expect('=', "and the value");
    names_.declare(name, {Meaning::Kind::number, numbers_.expression(), 0, where});
  }

  void open_block(bool is_scope, const Place& where) {
    if (blocks_.size() == deepest_nesting) scanner_.fail(where, "blocks are nested too deeply");
    blocks_.push_back({is_scope, region_, where});
    if (is_scope) {
      names_.open_scope();
    } else if (region_ == Statement::unordered) {
      region_ = region_count_++;
    }
  }

  void close_block(const Place& where) {
    if (blocks_.empty()) scanner_.fail(where, "this .end has no .scope or .ordered to close");
    if (blocks_.back().is_scope) names_.close_scope();
    region_ = blocks_.back().outer_region;
    blocks_.pop_back();
  }

  Scanner& scanner_;
  Kernel& kernel_;
  const Chip& chip_;
  Names names_;
  StatementParser statements_;
  ExpressionParser numbers_;
  Meaning* dynamic_shared_ = nullptr;
  std::vector<Block> blocks_;
  std::unordered_set<std::string_view> settings_;
  uint32_t shared_end_ = 0;
  int32_t region_ = Statement::unordered;
  int32_t region_count_ = 0;
};

void read_target(Scanner& scanner, Module& module) {
  const Place where = scanner.place();
  const std::string_view target = scanner.word();
  std::vector<std::string> targets;
  for (const Chip& chip : Chip::all()) {
    if (chip.cubin_layout == CubinLayout::blackwell) continue;
    targets.emplace_back(chip.name);
    if (chip.has(Feature::wgmma)) targets.push_back(targets.back() + "a");
  }
  if (std::ranges::find(targets, target) == targets.end()) {
    scanner.fail(
        where, fmt::format("a kernel cannot be written for the target '{}'", target),
        {"the targets are " + join(targets, ", "), "for others, edit what 'disasm' prints"});
  }
  if (!module.target.empty() && module.target != target) {
    scanner.fail(where, fmt::format("the target is already {}", module.target));
  }
  module.target = target;
}

void read_kernel(Scanner& scanner, Module& module) {
  Kernel kernel{.place = scanner.place()};
  if (!starts_name(scanner.peek())) scanner.fail_expecting("the kernel's name");
  kernel.name = scanner.word();
  scanner.expect_statement_end();
  for (const Kernel& other : module.kernels) {
    if (other.name != kernel.name) continue;
    scanner.fail(kernel.place, fmt::format("the kernel '{}' is defined twice", kernel.name));
  }
  KernelParser(scanner, kernel, Chip::of(module.target)).read();
  module.kernels.push_back(std::move(kernel));
}

}  // namespace

Module parse(std::string_view source, const std::string& name) {
  Scanner scanner(source, name);
  Module module;
  while (scanner.next_statement()) {
    if (scanner.accept_word(".line")) {
      read_origin(scanner);
    } else if (scanner.accept_word(".target")) {
      read_target(scanner, module);
    } else if (module.target.empty()) {
      scanner.fail_expecting("'.target sm_90a' first");
    } else if (scanner.accept_word(".kernel")) {
      read_kernel(scanner, module);
    } else {
      scanner.fail_expecting("'.kernel' and a name");
    }
  }
  if (module.kernels.empty()) {
    scanner.fail({}, "the source has no kernel",
                 {"begin with '.target sm_90a' and '.kernel NAME'"});
  }
  return module;
}

}  // namespace warpwright::sass
