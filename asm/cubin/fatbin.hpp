// Finds the cubins inside a fatbin, or inside a host object, library or program.
#pragma once

#include <string>
#include <vector>

#include "asm/cubin/bytes.hpp"

namespace warpwright::sass {

struct EmbeddedCubin {
  enum class Compression { none, lz4, zstd };

  std::string target;  // Such as "sm_90a".
  ByteView stored;     // Points into the container.
  Compression compression = Compression::none;
  uint64_t size = 0;  // Once unpacked.
};

// In file order; PTX is passed over, and a plain cubin gives itself. `name` is for errors.
std::vector<EmbeddedCubin> list_cubins(ByteView file, const std::string& name);
// The PTX of one fatbin, which unpack() gives as text.
std::vector<EmbeddedCubin> list_ptx(ByteView fatbin, const std::string& name);
Bytes unpack(const EmbeddedCubin& cubin, const std::string& name);
// How messages call one of the `count` cubins of the file `name`.
std::string name_of_cubin(const std::string& name, size_t index, size_t count);

// The first cubin for `target`; one for sm_90 serves sm_90a if there is no better.
Bytes select_cubin(ByteView file, std::string_view target, const std::string& name);

// The length of the cubin or fatbin at `image`, for interfaces that pass only a pointer, such as
// cuModuleLoadData. It is 0 for anything else.
size_t image_size(const void* image);

}  // namespace warpwright::sass
