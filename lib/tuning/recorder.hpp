// WARPWRIGHT_RECORD: lists the problems that a program plans, as shape files.
#pragma once

#include <map>
#include <unordered_set>

#include "lib/problem.hpp"

namespace warpwright::runtime {

class File;

// Safe to use from several threads, and any number of processes may share a file. Other operations
// have other columns, so they go beside the products: for shapes.csv, to shapes.conv.csv and so on.
class Recorder {
 public:
  explicit Recorder(std::string products_path) : products_path_(std::move(products_path)) {}
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;
  ~Recorder();

  // Appends the problem unless its file has it. Throws StatusError if the file cannot be written,
  // or holds something else. The file is then as it was, and the problem waits for the next write.
  void record(const Problem& problem);

 private:
  // What has been read of one file, so that only what others append is ever read again.
  struct Sheet {
    std::size_t bytes = 0;
    std::string header;
    std::unordered_set<std::string> rows;
    std::vector<Problem> waiting;

    std::string catch_up(const File& file);
    void write(const std::string& path);
  };

  std::string products_path_;
  std::mutex mutex_;
  std::map<std::string, Sheet> sheets_;  // By path.
};

}  // namespace warpwright::runtime
