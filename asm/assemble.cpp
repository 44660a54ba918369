#include "asm/assemble.hpp"

#include <fmt/core.h>

#include <map>

#include "asm/cubin/writer.hpp"
#include "asm/encode.hpp"
#include "asm/listing/decode.hpp"
#include "asm/listing/listing.hpp"
#include "asm/lower.hpp"
#include "asm/syntax/parser.hpp"
#include "asm/syntax/printer.hpp"

namespace warpwright::sass {
namespace {

constexpr int fewest_registers = 4;  // What ptxas declares for an empty kernel.

DebugTable debug_table(const Kernel& kernel) {
  DebugTable table{.files = kernel.files};
  std::map<std::array<int, 3>, size_t> known;  // By variable, element and register.
  for (const Statement& statement : kernel.statements) {
    if (statement.is_label()) continue;
    const auto address = static_cast<uint32_t>(table.lines.size() * instruction_bytes);
    table.lines.push_back(
        {static_cast<uint32_t>(statement.place.file), static_cast<uint32_t>(statement.place.line)});
    for (const Binding& binding : statement.bindings) {
      const Register& name = binding.name;
      const auto [entry, is_new] =
          known.try_emplace({name.variable, name.index, binding.number}, table.registers.size());
      if (is_new) {
        table.registers.push_back({to_string(name, &kernel),
                                   to_string(Register::physical(name.file, binding.number)),
                                   address});
      }
      table.registers[entry->second].end = address + instruction_bytes;
    }
  }
  for (const Parameter& parameter : kernel.parameters) {
    table.parameters.push_back({parameter.name, parameter.type});
  }
  return table;
}

bool always_leaves(const Instruction& instruction, const Isa& isa) {
  const Flow flow = isa.classify(instruction).flow;
  const auto is_condition = [](const Operand& operand) {
    return operand.base && operand.base->file != RegisterFile::general;
  };
  return flow != Flow::next && flow != Flow::call && instruction.guard.always() &&
         std::ranges::none_of(instruction.operands, is_condition);
}

// A thread that ran past the last instruction would spin in the closing branch for ever.
void require_ending(const Kernel& kernel, const Isa& isa) {
  std::vector<bool> used(kernel.labels.size());
  for (const Statement& statement : kernel.statements) {
    for (const Operand& operand : statement.instruction.operands) {
      if (operand.label >= 0) used[operand.label] = true;
    }
  }
  const auto last = std::find_if(
      kernel.statements.rbegin(), kernel.statements.rend(),
      [&](const Statement& statement) { return !statement.is_label() || used[statement.label]; });
  const bool empty = last == kernel.statements.rend();
  if (!empty && last->kind == Statement::Kind::raw) return;
  if (!empty && !last->is_label() && always_leaves(last->instruction, isa)) return;
  throw Error(kernel.locate(empty ? kernel.place : last->place),
              fmt::format("threads can run past the end of '{}'", kernel.name),
              {"end it with an EXIT or a branch that has no condition"});
}

int registers_at_launch(const Kernel& kernel, const Resources& needs, const Chip& chip) {
  const SourceLocation where = kernel.locate(kernel.place);
  if (needs.reconfigured_registers != 0 && kernel.declared_registers == 0) {
    throw Error(where,
                fmt::format("'{}' uses USETMAXREG, but has no .launch_registers", kernel.name),
                {"state how many registers each thread starts with"});
  }
  const int most = std::max(kernel.declared_registers, needs.reconfigured_registers);
  if (most != 0 && needs.registers > most) {
    throw Error(where,
                fmt::format("'{}' needs {} registers, but never has more than {}", kernel.name,
                            needs.registers, most),
                {"lower .max_registers, or raise .launch_registers"});
  }
  const int registers =
      most != 0 ? kernel.declared_registers : std::max(needs.registers, fewest_registers);
  require_registers_fit(kernel, registers, kernel.threads, chip);
  return registers;
}

KernelImage image_of(const Kernel& source, const Isa& isa, const AssembleOptions& options) {
  const Resources needs = measure(source, isa);
  KernelImage image{.exits = needs.exits,
                    .reconfigures_registers = needs.reconfigured_registers != 0};
  CubinKernel& kernel = image.kernel;
  kernel.name = source.name;
  kernel.code = encode(source, &isa).code;
  append_closing(kernel.code, isa);
  for (const Parameter& parameter : source.parameters) {
    kernel.parameters.push_back({parameter.offset - isa.chip().parameter_base, parameter.size});
    kernel.parameter_bytes = kernel.parameters.back().offset + parameter.size;
  }
  kernel.registers = registers_at_launch(source, needs, isa.chip());
  kernel.barriers = needs.barriers;
  kernel.shared_bytes = isa.chip().shared_base + source.shared_bytes;
  kernel.frame_bytes = kernel.stack_bytes = source.local_bytes;
  if (source.threads != 0) kernel.max_threads = {static_cast<uint32_t>(source.threads), 1, 1};
  kernel.required_cluster = source.cluster;
  if (options.debug_tables) kernel.debug = debug_table(source);
  return image;
}

void set_places(Kernel& kernel, const DebugTable& debug, const std::string& file) {
  kernel.files = {file + ":" + kernel.name};
  kernel.files.insert(kernel.files.end(), debug.files.begin(), debug.files.end());
  int32_t index = 0;
  for (Statement& statement : kernel.statements) {
    statement.place = Place::at_offset(index * instruction_bytes);
    if (index < std::ssize(debug.lines) && debug.lines[index].line != 0) {
      statement.place = {static_cast<int32_t>(debug.lines[index].file + 1),
                         static_cast<int32_t>(debug.lines[index].line)};
    }
    if (!statement.is_label()) ++index;
  }
}

void set_declarations(Kernel& kernel, const CubinKernel& declared, const Chip* chip) {
  const auto& block =
      declared.required_threads[0] != 0 ? declared.required_threads : declared.max_threads;
  kernel.threads = static_cast<int>(std::min(1024U, block[0] * block[1] * block[2]));
  kernel.declared_registers = static_cast<int>(declared.registers);
  const uint32_t shared_base = chip != nullptr ? chip->shared_base : 0;
  kernel.shared_bytes = declared.shared_bytes - std::min(declared.shared_bytes, shared_base);
  kernel.local_bytes = declared.stack_bytes;
  kernel.cluster = declared.required_cluster;
}

}  // namespace

Bytes assemble(std::string_view source, const std::string& name, const AssembleOptions& options) {
  if (is_listing(source, name)) return assemble_listing(source, name, options);
  Module module = parse(source, name);
  std::vector<KernelImage> images;
  for (Kernel& kernel : module.kernels) {
    lower(kernel, module.target, options);
    if (options.check) {
      require_no_hazard(kernel, module.target);
      require_ending(kernel, Isa::of(module.target));
    }
    images.push_back(image_of(kernel, Isa::of(module.target), options));
  }
  return reporting_damage(name, [&] { return write_cubin(module.target, images); });
}

Module compile(std::string_view source, const std::string& name) {
  if (!is_listing(source, name)) {
    Module module = parse(source, name);
    for (Kernel& kernel : module.kernels) lower(kernel, module.target, {});
    return module;
  }
  Module module;
  const Cubin cubin = read_cubin(assemble_listing(source, name, {.check = false}, &module), name);
  for (Kernel& kernel : module.kernels) {
    if (const CubinKernel* declared = cubin.find_kernel(kernel.name))
      set_declarations(kernel, *declared, Chip::find(cubin.target));
  }
  return module;
}

Module decode_module(ByteView file, const std::string& name) {
  const Cubin cubin = read_cubin(file, name);
  std::map<uint32_t, const CubinKernel*> by_section;
  for (const CubinKernel& kernel : cubin.kernels) by_section[kernel.section] = &kernel;
  return reporting_damage(name, [&] {
    Module module{cubin.target};
    References references = find_references(cubin.elf);
    for (const auto& entry : references.code) {
      Kernel kernel = decode_section(cubin.elf, entry.first, find_isa(cubin.target), references);
      const CubinKernel* declared = by_section[entry.first];
      if (declared != nullptr) set_declarations(kernel, *declared, Chip::find(cubin.target));
      set_places(kernel, declared != nullptr ? declared->debug : DebugTable(), name);
      module.kernels.push_back(std::move(kernel));
    }
    return module;
  });
}

}  // namespace warpwright::sass
