#include "asm/cubin/fatbin.hpp"

#include <elf.h>
#include <fmt/core.h>
#include <lz4.h>
#include <zstd.h>

#include <algorithm>
#include <memory>
#include <set>

#include "asm/cubin/cubin.hpp"
#include "support/text.hpp"

namespace warpwright::sass {
namespace {

constexpr uint32_t fatbin_magic = 0xba55ed50;
constexpr uint64_t largest_cubin = uint64_t{1} << 30;

struct FatbinHeader {
  uint32_t magic;
  uint16_t version;
  uint16_t header_size;
  uint64_t size;  // Of the entries that follow.
};

struct EntryHeader {
  static constexpr uint16_t ptx = 1, cubin = 2;
  static constexpr uint64_t lz4 = 0x2000, zstd = 0x8000, accelerated = 0x100000, family = 0x200000;

  uint16_t kind;
  uint16_t version;
  uint32_t header_size;
  uint64_t padded_size;
  uint32_t compressed_size;
  uint32_t options_offset;
  uint32_t code_version;
  uint32_t architecture;
  uint64_t name_offset_and_size;
  uint64_t flags;
  uint64_t reserved;
  uint64_t unpacked_size;
};

bool is_fatbin(ByteView file) {
  return file.size() >= 4 && load<uint32_t>(file, 0) == fatbin_magic;
}

EmbeddedCubin describe(const EntryHeader& entry, ByteView payload) {
  const auto has = [&](uint64_t flag) { return (entry.flags & flag) != 0; };
  std::string target = fmt::format("sm_{}", entry.architecture);
  if (has(EntryHeader::accelerated)) target += 'a';
  if (has(EntryHeader::family)) target += 'f';
  if (!has(EntryHeader::lz4 | EntryHeader::zstd)) {
    return {target, payload, EmbeddedCubin::Compression::none, payload.size()};
  }
  return {
      target, slice(payload, 0, entry.compressed_size),
      has(EntryHeader::zstd) ? EmbeddedCubin::Compression::zstd : EmbeddedCubin::Compression::lz4,
      entry.unpacked_size};
}

void list_entries(std::vector<EmbeddedCubin>& cubins, ByteView entries,
                  uint16_t kind = EntryHeader::cubin) {
  while (!entries.empty()) {
    const auto entry = load<EntryHeader>(entries, 0);
    if (entry.header_size < sizeof entry) throw Damaged("a fatbin entry's header is too short");
    const ByteView payload = slice(entries, entry.header_size, entry.padded_size);
    if (entry.kind == kind) cubins.push_back(describe(entry, payload));
    entries = entries.subspan(entry.header_size + payload.size());
  }
}

// A linker joins the fatbins of its inputs, with zeros between them.
void list_fatbins(std::vector<EmbeddedCubin>& cubins, ByteView bytes) {
  while (!bytes.empty()) {
    if (bytes[0] == 0) {
      bytes = bytes.subspan(1);
      continue;
    }
    const auto header = load<FatbinHeader>(bytes, 0);
    if (header.magic != fatbin_magic || header.header_size < sizeof header) {
      throw Damaged("a fatbin has no valid header");
    }
    list_entries(cubins, slice(bytes, header.header_size, header.size));
    bytes = bytes.subspan(header.header_size + header.size);
  }
}

// Programs that load their kernels themselves, as our runtime does, keep fatbins among other data.
void find_fatbins(std::vector<EmbeddedCubin>& cubins, ByteView bytes) {
  constexpr uint8_t start[] = {0x50, 0xed, 0x55, 0xba, 1, 0, sizeof(FatbinHeader), 0};
  while (const auto found = std::ranges::search(bytes, start)) {
    bytes = ByteView(found.begin(), bytes.end());
    const ByteView entries = slice(bytes, sizeof(FatbinHeader), load<FatbinHeader>(bytes, 0).size);
    list_entries(cubins, entries);
    bytes = bytes.subspan(sizeof(FatbinHeader) + entries.size());
  }
}

// The output grows as data arrives, so a false size costs no memory.
Bytes unpack_zstd(const EmbeddedCubin& cubin) {
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                     ZSTD_freeDCtx);
  Bytes bytes;
  ZSTD_inBuffer in{cubin.stored.data(), cubin.stored.size(), 0};
  for (size_t filled = 0; filled == bytes.size() && filled <= cubin.size;) {
    bytes.resize(std::min(cubin.size + 1, 2 * filled + 32 * cubin.stored.size() + 1));
    ZSTD_outBuffer out{bytes.data(), bytes.size(), filled};
    const size_t left = ZSTD_decompressStream(context.get(), &out, &in);
    if (ZSTD_isError(left) != 0) break;
    filled = out.pos;
    if (left == 0 && filled == cubin.size) {
      bytes.resize(filled);
      return bytes;
    }
  }
  throw Damaged("a cubin in it is not valid zstd data of the stated size");
}

Bytes unpack_lz4(const EmbeddedCubin& cubin) {
  constexpr uint64_t best_ratio = 255;
  Bytes bytes(std::min(cubin.size, best_ratio * cubin.stored.size()));
  const int size = LZ4_decompress_safe(
      reinterpret_cast<const char*>(cubin.stored.data()), reinterpret_cast<char*>(bytes.data()),
      static_cast<int>(cubin.stored.size()), static_cast<int>(bytes.size()));
  if (size <= 0 || static_cast<uint64_t>(size) != cubin.size) {
    throw Damaged("a cubin in it is not valid LZ4 data of the stated size");
  }
  return bytes;
}

}  // namespace

std::vector<EmbeddedCubin> list_cubins(ByteView file, const std::string& name) {
  return reporting_damage(name, [&] {
    std::vector<EmbeddedCubin> cubins;
    if (is_cubin(file)) {
      cubins.push_back(
          {target_of(read_elf(file, name)), file, EmbeddedCubin::Compression::none, file.size()});
    } else if (is_fatbin(file)) {
      list_fatbins(cubins, file);
    } else if (file.size() >= SELFMAG && std::memcmp(file.data(), ELFMAG, SELFMAG) == 0) {
      list_fatbins(cubins, find_host_section(file, ".nv_fatbin"));
      list_fatbins(cubins, find_host_section(file, "__nv_relfatbin"));
      find_fatbins(cubins, find_host_section(file, ".rodata"));
    } else {
      throw Error(SourceLocation{name}, "this is not a cubin, a fatbin or a host ELF file");
    }
    return cubins;
  });
}

std::vector<EmbeddedCubin> list_ptx(ByteView fatbin, const std::string& name) {
  return reporting_damage(name, [&] {
    std::vector<EmbeddedCubin> sources;
    if (!is_fatbin(fatbin)) return sources;
    const auto header = load<FatbinHeader>(fatbin, 0);
    list_entries(sources, slice(fatbin, header.header_size, header.size), EntryHeader::ptx);
    return sources;
  });
}

Bytes unpack(const EmbeddedCubin& cubin, const std::string& name) {
  return reporting_damage(name, [&] {
    if (cubin.size > largest_cubin) throw Damaged("a cubin in it claims to exceed 1 GiB");
    if (cubin.compression == EmbeddedCubin::Compression::zstd) return unpack_zstd(cubin);
    if (cubin.compression == EmbeddedCubin::Compression::lz4) return unpack_lz4(cubin);
    return Bytes(cubin.stored.begin(), cubin.stored.end());
  });
}

std::string name_of_cubin(const std::string& name, size_t index, size_t count) {
  return count == 1 ? name : fmt::format("{} (cubin {})", name, index);
}

Bytes select_cubin(ByteView file, std::string_view target, const std::string& name) {
  const std::vector<EmbeddedCubin> cubins = list_cubins(file, name);
  std::set<std::string> held;
  for (const std::string_view wanted : {target, target.substr(0, target.find_first_of("af"))}) {
    for (const EmbeddedCubin& cubin : cubins) {
      if (cubin.target == wanted) return unpack(cubin, name);
      held.insert(cubin.target);
    }
  }
  throw Error(SourceLocation{name}, fmt::format("it holds no machine code for {}", target),
              {held.empty() ? "it holds no cubin at all"
                            : "it has code for " + join({held.begin(), held.end()}, ", ")});
}

size_t image_size(const void* image) {
  const auto* start = static_cast<const uint8_t*>(image);
  if (is_fatbin({start, 4})) {
    const auto header = load<FatbinHeader>({start, sizeof(FatbinHeader)}, 0);
    return header.header_size + header.size;
  }
  if (std::memcmp(start, ELFMAG, SELFMAG) != 0) return 0;
  const auto header = load<Elf64_Ehdr>({start, sizeof(Elf64_Ehdr)}, 0);
  size_t size = std::max(header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr),
                         header.e_phoff + header.e_phnum * sizeof(Elf64_Phdr));
  for (size_t index = 0; index < header.e_shnum; ++index) {
    const auto section =
        load<Elf64_Shdr>({start, size}, header.e_shoff + index * sizeof(Elf64_Shdr));
    if (Section{.type = section.sh_type}.has_bytes())
      size = std::max(size, section.sh_offset + section.sh_size);
  }
  return size;
}

}  // namespace warpwright::sass
