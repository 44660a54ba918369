// Loads an edited kernel beside the program's own.
#include <fmt/core.h>

#include "stand_in/compare/compare.hpp"

namespace warpwright::stand_in {
namespace {

std::optional<Buffer> find_variable(CUmodule module, const sass::Elf& elf,
                                    const sass::ElfSymbol& symbol,
                                    std::string_view section_prefix) {
  Buffer variable{.name = symbol.name};
  const bool found = symbol.type == symbol.object && symbol.section < elf.sections.size() &&
                     elf.sections[symbol.section].name.starts_with(section_prefix) &&
                     cuModuleGetGlobal(&variable.address, &variable.bytes, module,
                                       symbol.name.c_str()) == CUDA_SUCCESS;
  return found ? std::optional(variable) : std::nullopt;
}

// Code finds a variable through an address that the driver fills in: in a constant bank, or in the
// immediates of two instructions. This fills in the address of the program's variable instead.
void bind_variables(sass::Elf& elf, CUmodule program) {
  for (sass::Section& section : elf.sections) {
    if (!section.is_relocations() || section.info >= elf.sections.size()) continue;
    sass::Section& target = elf.sections[section.info];
    if (!target.is_code() && !target.name.starts_with(".nv.constant")) continue;
    const std::vector<sass::Relocation> relocations = sass::read_relocations(section);
    section.data.clear();
    for (const sass::Relocation& relocation : relocations) {
      const auto variable =
          relocation.symbol < elf.symbols.size() && relocation.offset + 8 <= target.data.size()
              ? find_variable(program, elf, elf.symbols[relocation.symbol], ".nv.global")
              : std::nullopt;
      if (!variable) {
        sass::append_relocation(section, relocation);
        continue;
      }
      constexpr uint32_t high_word = 57;
      const CUdeviceptr address =
          (variable->address + relocation.addend) >> (relocation.type == high_word ? 32 : 0);
      const size_t skipped = target.is_code() ? 4 : 0;
      std::memcpy(&target.data[relocation.offset + skipped], &address, sizeof address - skipped);
    }
  }
}

void require_same_parameters(const sass::CubinKernel& edited, CUfunction original) {
  for (size_t index = 0; index <= edited.parameters.size(); ++index) {
    size_t offset = 0, size = 0;
    if (cuFuncGetParamInfo(original, index, &offset, &size) != CUDA_SUCCESS) size = 0;
    const size_t edited_size = index < edited.parameters.size() ? edited.parameters[index].size : 0;
    if (size == edited_size) continue;
    throw Error(
        Failure::bad_input,
        fmt::format("parameter {} of '{}' has {} bytes in the program, and {} in the edited cubin",
                    index + 1, edited.name, size, edited_size));
  }
}

}  // namespace

Replacement::Replacement(const sass::Cubin& cubin, const std::string& name, CUfunction original) {
  require_same_parameters(*cubin.find_kernel(name), original);
  CUmodule program = nullptr, own = nullptr;
  check(cuFuncGetModule(&program, original), "find the kernel's module");
  sass::Elf elf = cubin.elf;
  bind_variables(elf, program);
  auto mode = CU_STREAM_CAPTURE_MODE_RELAXED;
  cuThreadExchangeStreamCaptureMode(&mode);
  check(cuModuleLoadData(&own, sass::write_elf(elf).data()), "load the edited cubin");
  check(cuModuleGetFunction(&function, own, name.c_str()), "load the edited kernel");
  cuThreadExchangeStreamCaptureMode(&mode);
  for (const sass::ElfSymbol& symbol : elf.symbols) {
    if (const auto variable = find_variable(program, elf, symbol, ".nv.global"))
      variables.push_back(*variable);
    auto constant = find_variable(program, elf, symbol, ".nv.constant3");
    const auto copy = constant ? find_variable(own, elf, symbol, ".nv.constant3") : std::nullopt;
    if (!copy) continue;
    constant->bytes = std::min(constant->bytes, copy->bytes);
    constants.emplace_back(*constant, copy->address);
  }
}

void Replacement::follow(CUfunction original, CUstream stream) const {
  for (const auto& [constant, copy] : constants) {
    check(cuMemcpyAsync(copy, constant.address, constant.bytes, stream), "copy " + constant.name);
  }
  for (const auto which : {CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES,
                           CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT,
                           CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED}) {
    int wanted = 0, present = 0;
    cuFuncGetAttribute(&wanted, which, original);
    cuFuncGetAttribute(&present, which, function);
    if (wanted != present)
      check(cuFuncSetAttribute(function, which, wanted), "set the edited kernel's attributes");
  }
}

}  // namespace warpwright::stand_in
