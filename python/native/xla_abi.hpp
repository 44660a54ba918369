// The binary interface of XLA's foreign functions, at version 0.3, as far as our handler uses it.
// Later minor versions only append, so the build needs no JAX and one module serves its releases.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>

namespace warpwright::python::xla {

struct Error;
struct Extension;

// Every struct that may grow starts with this.
struct Head {
  std::size_t size;
  Extension* extension;
};

struct Version {
  Head head;
  int major_version, minor_version;
};

// XLA calls a handler once with this extension and no arguments, to learn what it is.
struct Extension {
  static constexpr int asks_for_metadata = 1;
  struct Metadata {
    static constexpr std::uint32_t may_be_captured = 1;
    std::size_t size;
    Version version;
    std::uint32_t traits;
  };

  std::size_t size;
  int kind;
  Extension* next;
  Metadata* metadata;
};

struct Text {
  const char* data;
  std::size_t size;

  std::string_view view() const { return {data, size}; }
};

struct Scalar {
  int type;
  const void* value;
};

struct Buffer {
  Head head;
  int type;
  void* data;
  std::int64_t rank;
  const std::int64_t* extents;
};

struct Buffers {
  Head head;
  std::int64_t count;
  const int* kinds;
  const Buffer* const* items;

  std::span<const Buffer* const> all() const { return {items, static_cast<std::size_t>(count)}; }
};

// Sorted by name. A value is a Text, a Scalar or more Attributes.
struct Attributes {
  Head head;
  std::int64_t count;
  const int* kinds;
  const Text* const* names;
  const void* const* values;
};

struct ErrorRequest {
  Head head{sizeof(ErrorRequest), nullptr};
  const char* message;
  int code;  // As gRPC numbers them.
};

struct StreamRequest {
  Head head{sizeof(StreamRequest), nullptr};
  void* context;
  void* stream;
};

struct Api {
  Head head;
  Version version;
  const void* internals;
  Error* (*make_error)(ErrorRequest*);
  const void* unused[3];
  Error* (*find_stream)(StreamRequest*);
};

struct Frame {
  Head head;
  const Api* api;
  void* context;
  int stage;
  Buffers inputs, outputs;
  Attributes attributes;
};

}  // namespace warpwright::python::xla
