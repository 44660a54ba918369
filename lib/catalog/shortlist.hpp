// An operation's screen and shortlists (format.hpp), decoded and checked. Their programs stay in
// the catalog.
#pragma once

#include <deque>
#include <functional>

#include "lib/catalog/variant.hpp"
#include "lib/expression/program.hpp"

namespace warpwright::runtime {

bool any_runs_on(std::span<const std::string_view> targets, int compute_capability);

struct Shortlist {
  struct Member {
    const Variant* variant;
    std::span<const std::string_view> terms;
    std::size_t first_term;  // Counting those of all the screen's members.
    Words settings, gates, varying, common;
    Program program;
    Words results;
  };

  Words::Word passes;  // A slot of the screen's program.
  std::span<const std::string_view> targets;
  Program program;
  std::vector<Member> members;
};

class Screen {
 public:
  // Null for a variant that is to be left out.
  using FindVariant = std::function<const Variant*(std::string_view name)>;

  // `bytes` must outlive it. Throws StatusError if they are damaged.
  Screen(std::string_view bytes, format::Stored<format::Screen> stored, const FindVariant& find);
  Screen(Screen&&) = default;

  const std::vector<Shortlist>& shortlists() const { return shortlists_; }
  std::size_t term_count() const { return term_count_; }

  // Those for this kind of problem on this device, whatever the shape.
  std::vector<const Shortlist*> pass(const Problem& problem, const DeviceInfo& device,
                                     Program::Slots& slots) const;

 private:
  Screen(std::string_view bytes, const format::Screen& record, const FindVariant& find);
  void add_member(const format::Shortlist::Member& member, const Variant& variant);

  Program program_;
  std::vector<Shortlist> shortlists_;
  std::size_t term_count_ = 0;
  std::deque<std::vector<std::string_view>> targets_, terms_;
};

}  // namespace warpwright::runtime
