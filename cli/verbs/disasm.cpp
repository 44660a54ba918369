#include <fmt/core.h>

#include "asm/assemble.hpp"
#include "asm/cubin/cubin.hpp"
#include "asm/cubin/fatbin.hpp"
#include "cli/outputs.hpp"
#include "cli/verb.hpp"
#include "support/files.hpp"

namespace warpwright::cli {
namespace {

struct Request {
  std::string input;
  std::string output;
  std::string target;
  std::string kernel;
  std::optional<int> index;
  bool list = false;
  bool all = false;
  bool extract = false;
  sass::DisassembleOptions style;
};

Request read_request(Options& options) {
  Request request;
  options.positional("IN", request.input,
                     "a cubin, a fatbin, or a host object, library or program");
  options.value("output,o", request.output, "OUT", "the file to write; the default is stdout");
  options.value("arch", request.target, "TARGET", "take only the cubins for this target");
  options.value("kernel", request.kernel, "TEXT", "take only cubins with this in a kernel's name");
  options.value("index", request.index, "N", "take only this cubin, as --list numbers them");
  options.flag("list", request.list, "list the cubins and their kernels");
  options.flag("all", request.all, "write each cubin into the folder OUT, as N.TARGET.sass");
  options.flag("extract", request.extract, "write the cubin itself, not its text");
  options.flag("addresses", request.style.addresses, "show the offset of each instruction");
  options.parse();
  if ((request.all || request.extract) && request.output.empty()) {
    throw Error(Failure::bad_input, "--all and --extract need --output");
  }
  return request;
}

bool has_kernel(const sass::EmbeddedCubin& embedded, const Request& request) {
  const sass::Cubin cubin = sass::read_cubin(sass::unpack(embedded, request.input), request.input);
  return std::ranges::any_of(cubin.kernels, [&](const sass::CubinKernel& kernel) {
    return kernel.name.find(request.kernel) != std::string::npos;
  });
}

std::vector<int> choose(const std::vector<sass::EmbeddedCubin>& cubins, const Request& request) {
  std::vector<int> chosen;
  for (int index = 0; index < std::ssize(cubins); ++index) {
    const std::string& target = cubins[index].target;
    const bool fits = request.target.empty() || target == request.target ||
                      target.substr(0, target.find_first_of("af")) == request.target;
    if (fits && request.index.value_or(index) == index &&
        (request.kernel.empty() || has_kernel(cubins[index], request))) {
      chosen.push_back(index);
    }
  }
  const SourceLocation where{request.input};
  if (cubins.empty()) {
    throw Error(where, "it holds no cubin", {"PTX is not machine code; compile with -arch=sm_NN"});
  }
  if (chosen.empty()) {
    throw Error(where, fmt::format("none of its {} cubins fits the options", cubins.size()),
                {"--list alone shows them all"});
  }
  if (chosen.size() > 1 && !request.all && !request.list) {
    throw Error(where, fmt::format("it holds {} cubins to choose from", chosen.size()),
                {"--list shows them; --arch, --kernel and --index narrow the choice",
                 "--all -o FOLDER takes every one"});
  }
  return chosen;
}

std::string describe(int index, const sass::Cubin& cubin, size_t bytes) {
  std::string text = fmt::format("{}  {}  {} bytes\n", index, cubin.target, bytes);
  for (const sass::CubinKernel& kernel : cubin.kernels) {
    text += fmt::format("    {}  {} instructions, {} registers\n", kernel.name,
                        kernel.code.size() / sass::instruction_bytes, kernel.registers);
  }
  return text;
}

std::string path_for(int index, const sass::EmbeddedCubin& cubin, const Request& request) {
  if (!request.all) return request.output;
  return fmt::format("{}/{}.{}.{}", request.output, index, cubin.target,
                     request.extract ? "cubin" : "sass");
}

void emit(const std::string& path, const std::string& text) {
  if (!path.empty()) return write_file(path, text);
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw Error(Failure::bad_input, "cannot write to standard output");
  }
}

int disassemble(Options& options) {
  const Request request = read_request(options);
  require_other_file(request.output, request.input);
  const sass::Bytes file = read_bytes(request.input);
  const std::vector<sass::EmbeddedCubin> cubins = sass::list_cubins(file, request.input);
  std::string list;
  for (const int index : choose(cubins, request)) {
    const std::string name = sass::name_of_cubin(request.input, index, cubins.size());
    const sass::Bytes cubin = sass::unpack(cubins[index], name);
    if (request.list) {
      list += describe(index, sass::read_cubin(cubin, name), cubin.size());
    } else if (request.extract) {
      write_file(path_for(index, cubins[index], request), cubin);
    } else {
      emit(path_for(index, cubins[index], request), sass::disassemble(cubin, name, request.style));
    }
  }
  if (request.list) emit(request.output, list);
  return 0;
}

const Verb verb("disasm", "Print a cubin as text that asm turns back into it",
                "warpwright disasm kernel.cubin -o kernel.sass\n"
                "warpwright disasm libmine.so --arch sm_90 --kernel softmax",
                disassemble);

}  // namespace
}  // namespace warpwright::cli
