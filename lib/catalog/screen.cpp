#include "lib/catalog/screen.hpp"

#include <deque>
#include <utility>

#include "lib/catalog/division.hpp"
#include "lib/catalog/reader.hpp"
#include "lib/catalog/writer.hpp"
#include "lib/expression/program.hpp"

namespace warpwright::runtime {
namespace {

static_assert(first_device_input == 96 && resident_clusters_input == 106,
              "catalogs hold the inputs' numbers: raise format::version, and then correct this");

// A shortlist ends here, which leaves room for the nodes of one more setting.
constexpr std::size_t most_nodes = Program::max_nodes * 3 / 4;

// Copies these nodes of the rules into `graph`, where the knobs are constants.
void copy_nodes(const Rules& rules, std::span<const NodeId> nodes, const Inputs& knobs,
                std::vector<NodeId>& copies, Graph& graph) {
  for (const NodeId id : nodes) {
    const Node& node = rules.graph[id];
    if (node.operation == Operation::constant) {
      copies[id] = graph.constant(node.constant());
    } else if (node.operation == Operation::input) {
      copies[id] = node.a < first_knob_input ? graph.input(node.a) : graph.constant(knobs[node.a]);
    } else {
      copies[id] = graph.apply(node.operation, copies[node.a], copies[node.b], copies[node.c]);
    }
  }
}

// The screen has the tests that neither the shape nor a knob bears on, and the shortlist the rest.
struct Tests {
  explicit Tests(const Variant& variant) {
    const Rules& rules = variant.rules();
    const std::vector<Field>& fields = variant.schema().fields;
    std::vector<bool> uses_shape(rules.graph.size());
    for (const NodeId id : rules.needed) {
      const Node& node = rules.graph[id];
      if (node.operation == Operation::input) {
        uses_shape[id] = node.a < fields.size() && !fields[node.a].is_of_kind();
      } else if (node.operation != Operation::constant) {
        uses_shape[id] = uses_shape[node.a] || uses_shape[node.b] || uses_shape[node.c];
      }
    }
    for (const Rules::Test& test : rules.tests) {
      std::vector<NodeId>& others = uses_shape[test.passes] ? of_shape : of_kind;
      (test.uses_knobs ? of_knobs : others).push_back(test.passes);
    }
    // Then settings that agree in some knobs share the start of their conjunction.
    const std::vector<std::uint64_t> knobs_of = rules.graph.dependencies(first_knob_input);
    std::ranges::stable_sort(of_knobs, {}, [&](NodeId test) {
      return std::pair(std::popcount(knobs_of[test]), knobs_of[test]);
    });
  }

  std::vector<NodeId> of_kind, of_shape, of_knobs;
};

NodeId conjunction(std::span<const NodeId> tests, std::span<const NodeId> copies, Graph& graph) {
  NodeId all = graph.constant(1);
  for (const NodeId test : tests) all = graph.apply(Operation::logical_and, all, copies[test]);
  return all;
}

NodeId add_tests_of_kind(const Variant& variant, Graph& graph) {
  const Rules& rules = variant.rules();
  const std::vector<NodeId> tests = Tests(variant).of_kind;
  std::vector<NodeId> copies(rules.graph.size());
  copy_nodes(rules, rules.graph.needed_by(tests), {}, copies, graph);
  return conjunction(tests, copies, graph);
}

// Makes the shortlists of a family's variants with the same tests of kind: one, unless they are
// huge.
class ShortlistCompiler {
 public:
  // What the records refer to is kept in `strings`.
  explicit ShortlistCompiler(std::deque<std::string>& strings) : strings_(strings) {}

  void add(const Variant& variant) {
    const Rules& rules = variant.rules();
    const Tests tests(variant);
    const Division& division = divisions_.emplace_back(rules, tests.of_knobs);
    std::vector<NodeId> copies(rules.graph.size()), outdated;
    Inputs knobs{};
    for (std::uint32_t setting = 0; setting < rules.setting_count; ++setting) {
      if (graph_.size() > most_nodes) close();
      const bool is_first = members_.empty() || members_.back().variant != &variant;
      rules.set_knobs(setting, knobs);
      outdated.clear();
      for (const NodeId id : is_first ? rules.needed : rules.outdated(setting - 1, setting)) {
        if (division.is_hoisted[id]) outdated.push_back(id);
      }
      copy_nodes(rules, outdated, knobs, copies, graph_);
      NodeId gate = conjunction(tests.of_shape, copies, graph_);
      if (is_first) {
        members_.push_back({&variant, &division});
        any_fits_ = any_fits_ ? graph_.apply(Operation::logical_or, *any_fits_, gate) : gate;
        for (const NodeId id : division.common) members_.back().common.push_back(copies[id]);
      }
      for (const NodeId test : division.hoisted_tests)
        gate = graph_.apply(Operation::logical_and, gate, copies[test]);
      if (graph_.constant_value(gate) == 0) continue;
      Member& member = members_.back();
      member.settings.push_back(setting);
      member.gates.push_back(gate);
      for (const NodeId id : division.varying) member.varying.push_back(copies[id]);
    }
  }

  std::vector<format::Shortlist> finish() {
    close();
    return std::move(shortlists_);
  }

 private:
  struct Member {
    const Variant* variant;
    const Division* division;
    std::vector<std::uint32_t> settings;
    std::vector<NodeId> gates, varying, common;
  };

  void close() {
    std::vector<NodeId> results;
    for (const Member& member : members_) {
      for (const auto* nodes : {&member.gates, &member.varying, &member.common})
        results.insert(results.end(), nodes->begin(), nodes->end());
    }
    format::Shortlist& shortlist = shortlists_.emplace_back();
    shortlist.program = strings_.emplace_back(Program::compile(graph_, results, any_fits_));

    const auto text_of = [&](std::span<const std::uint32_t> words) -> format::Text {
      return strings_.emplace_back(Words::encode(words));
    };
    std::span<const NodeId> slots = results;
    const auto slots_of = [&](const std::vector<NodeId>& nodes) {
      return text_of(std::exchange(slots, slots.subspan(nodes.size())).first(nodes.size()));
    };
    for (const auto& [variant, division, settings, gates, varying, common] : members_) {
      std::vector<format::Text> terms;
      for (const Rules::Term& term : variant->rules().cost) terms.push_back(term.name);
      shortlist.members.push_back(
          {variant->name, std::move(terms), text_of(settings), slots_of(gates), slots_of(varying),
           slots_of(common), strings_.emplace_back(division->program), text_of(division->results)});
    }
    graph_ = {};
    any_fits_.reset();
    members_.clear();
  }

  std::deque<std::string>& strings_;
  std::vector<format::Shortlist> shortlists_;
  std::deque<Division> divisions_;
  Graph graph_;
  std::optional<NodeId> any_fits_;  // For other shapes, the program stops early.
  std::vector<Member> members_;
};

}  // namespace

CompiledScreen compile_screen(std::span<const Variant* const> variants) {
  // Equal lists of targets are stored once, so an offset identifies one.
  Graph graph;
  std::map<std::tuple<NodeId, std::uint32_t, format::Text>, std::vector<const Variant*>> groups;
  for (const Variant* variant : variants)
    groups[{add_tests_of_kind(*variant, graph), variant->targets.offset, variant->family}]
        .push_back(variant);

  // Those of types that differ only in their tests of kind, such as f16 and bf16, are stored once.
  format::Writer writer;
  std::deque<std::string> strings;
  std::vector<NodeId> passes;
  std::vector<std::pair<const Variant*, format::Shortlist>> shortlists;
  for (const auto& [key, members] : groups) {
    ShortlistCompiler compiler(strings);
    for (const Variant* variant : members) compiler.add(*variant);
    for (format::Shortlist& shortlist : compiler.finish()) {
      writer.add_text(shortlist.program);
      for (const auto& member : shortlist.members) {
        for (const format::Text text : {member.gates, member.varying, member.program})
          writer.add_text(text);
      }
      passes.push_back(std::get<0>(key));
      shortlists.emplace_back(members[0], std::move(shortlist));
    }
  }

  const std::string program = Program::compile(graph, passes);
  format::Screen screen{program, {}};
  for (const auto& [variant, shortlist] : shortlists) {
    screen.entries.push_back(
        {passes[screen.entries.size()],
         writer.store(format::Reader::load(variant->catalog().bytes, variant->targets)),
         writer.store(shortlist)});
  }
  const auto stored = writer.store(std::move(screen));
  return {writer.finish(), stored};
}

}  // namespace warpwright::runtime
