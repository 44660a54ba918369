// cuBLASLt and cuDNN, opened at run time, as the libraries to beat.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "harness/device/library.hpp"

namespace warpwright::harness {

// Opens one of NVIDIA's libraries, such as "cublasLt", for good. Throws Error if it is missing.
void* open_vendor_library(const std::string& name,
                          const std::vector<std::string>& versions = {".13", ".12", ""});

class Peer {
 public:
  virtual ~Peer() = default;

  virtual std::string name() const = 0;
  // Its default comes first. None if it cannot compute the problem.
  virtual std::vector<Contender> contenders(const Problem& problem) = 0;
};

// Offers the top 8 candidates of its heuristic, for a workspace of 64 MiB. For f32_split, they
// compute plain f32.
std::unique_ptr<Peer> open_cublaslt();

// For convolutions. Offers the first 10 engines of its heuristic in each of its two layouts; for a
// problem with channels first, only in that one.
std::unique_ptr<Peer> open_cudnn();

}  // namespace warpwright::harness
