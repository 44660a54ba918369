// A kernel's arguments and launch shape, as `warpwright run` spells them. See docs/emulator.md.
#pragma once

#include "asm/cubin/cubin.hpp"
#include "emulator/host/npy.hpp"
#include "emulator/host/session.hpp"

namespace warpwright::emulator {

// "4", "4,2" or "4,2,1"; what is left out is `rest`. `flag` is for errors.
Extent parse_extent(const std::string& text, const std::string& flag, uint32_t rest);

class KernelArguments {
 public:
  // Reads the input files and puts the arrays on the device. Throws Error.
  KernelArguments(Session& session, const sass::CubinKernel& kernel,
                  const std::vector<std::string>& words);

  const std::vector<Argument>& values() const { return values_; }

  // Writes the arrays that have an output path, and returns those paths.
  std::vector<std::string> save();

 private:
  struct Output {
    std::string path;
    CUdeviceptr address;
    Array array;
  };

  Argument parse(const std::string& word, const std::string& type, uint32_t bytes);
  Argument parse_array(const std::string& word, uint32_t bytes);

  Session& session_;
  std::vector<Argument> values_;
  std::vector<Output> outputs_;
};

}  // namespace warpwright::emulator
