// Disjoint sets of small integers.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

namespace warpwright::sass {

class Partition {
 public:
  explicit Partition(size_t size) : parents_(size) {
    std::iota(parents_.begin(), parents_.end(), 0);
  }

  void join(int a, int b) {
    a = root(a);
    b = root(b);
    parents_[std::max(a, b)] = std::min(a, b);
  }

  // The part of each member. Parts are numbered in the order of their first members.
  std::vector<int> number_parts() {
    std::vector<int> parts(parents_.size());
    int count = 0;
    for (int member = 0; member < std::ssize(parts); ++member) {
      parts[member] = root(member) == member ? count++ : parts[root(member)];
    }
    return parts;
  }

 private:
  int root(int member) {
    while (parents_[member] != member) {
      parents_[member] = parents_[parents_[member]];
      member = parents_[member];
    }
    return member;
  }

  std::vector<int> parents_;
};

}  // namespace warpwright::sass
