#include "asm/cubin/debug_table.hpp"

// The section holds a version, a checksum of the code, and then the four lists of a DebugTable.
// Each list begins with its length. Numbers take 32 bits, and strings end in a zero.

namespace warpwright::sass {
namespace {

constexpr uint32_t version = 1;

class Cursor {
 public:
  explicit Cursor(ByteView bytes) : bytes_(bytes) {}

  template <class T = uint32_t>
  T number() {
    offset_ += sizeof(T);
    return load<T>(bytes_, offset_ - sizeof(T));
  }

  std::string text() {
    const std::string_view found = load_string(bytes_, offset_);
    offset_ += found.size() + 1;
    return std::string(found);
  }

 private:
  ByteView bytes_;
  uint64_t offset_ = 0;
};

void append_text(Bytes& bytes, const std::string& text) {
  append_string(bytes, text.substr(0, text.find('\0')));
}

}  // namespace

SourceLocation DebugTable::location(uint64_t code_offset) const {
  const uint64_t index = code_offset / 16;
  if (index >= lines.size() || lines[index].line == 0) return {};
  return {files[lines[index].file], static_cast<int>(lines[index].line)};
}

Bytes write_debug_table(const DebugTable& table, ByteView code) {
  Bytes bytes;
  append(bytes, version);
  append(bytes, checksum(code));
  append<uint32_t>(bytes, table.files.size());
  for (const std::string& file : table.files) append_text(bytes, file);
  append<uint32_t>(bytes, table.lines.size());
  for (const DebugTable::Line& line : table.lines) append(bytes, line);
  append<uint32_t>(bytes, table.registers.size());
  for (const DebugTable::RegisterName& name : table.registers) {
    append_text(bytes, name.name);
    append_text(bytes, name.where);
    append(bytes, name.begin);
    append(bytes, name.end);
  }
  append<uint32_t>(bytes, table.parameters.size());
  for (const DebugTable::Parameter& parameter : table.parameters) {
    append_text(bytes, parameter.name);
    append_text(bytes, parameter.type);
  }
  return bytes;
}

DebugTable read_debug_table(ByteView section, ByteView code) {
  Cursor in(section);
  DebugTable table;
  if (in.number() != version || in.number<uint64_t>() != checksum(code)) return table;
  for (uint32_t left = in.number(); left > 0; --left) table.files.push_back(in.text());
  for (uint32_t left = in.number(); left > 0; --left) {
    const DebugTable::Line line{in.number(), in.number()};
    if (line.line != 0 && line.file >= table.files.size()) {
      throw Damaged("the line table names a file that it lacks");
    }
    table.lines.push_back(line);
  }
  for (uint32_t left = in.number(); left > 0; --left) {
    table.registers.push_back({in.text(), in.text(), in.number(), in.number()});
  }
  for (uint32_t left = in.number(); left > 0; --left) {
    table.parameters.push_back({in.text(), in.text()});
  }
  return table;
}

}  // namespace warpwright::sass
