// Measures a list of shapes within a time budget, and writes the results. It is the body of both
// bench and tune.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "cli/measuring/flags.hpp"
#include "harness/bench/scoreboard.hpp"
#include "harness/clock.hpp"

namespace warpwright::cli {

class Campaign {
 public:
  struct Flags {
    void add_to(Options& options);

    ShapeFlags shapes;
    RigFlags rig;
    Shard shard;
    Seconds budget;
    bool peer = false;
    bool search = false;
    double prune = 0;  // 0: no pruning.
    std::string csv;
    std::string candidates;
    std::string report;
    bool json = false;
  };

  struct Hooks {
    std::function<void(const harness::Row&)> on_row;
    std::function<void()> on_save;  // Every few rows, and at the end.
  };

  explicit Campaign(const Flags& flags);

  harness::Rig& rig() { return rig_; }
  // This shard's. They may be thinned out before run().
  std::vector<harness::Shape>& shapes() { return shapes_; }

  // Returns the exit code.
  int run(const Hooks& hooks = {});
  // Prints for people: to stderr, if stdout is for JSON.
  void say(const std::string& text) const;

 private:
  harness::Search search_for(size_t index) const;
  void show_progress(size_t done) const;
  void save(const Hooks& hooks) const;
  harness::Record facts() const;

  const Flags& flags_;
  harness::Clock clock_;
  std::vector<harness::Shape> shapes_;
  harness::Rig rig_;
  std::unique_ptr<harness::Peer> peer_;
  harness::Contest contest_;
  std::vector<harness::Row> rows_;
  std::vector<double> work_left_;  // From each shape on, in arbitrary units.
  double start_seconds_ = 0;
};

}  // namespace warpwright::cli
