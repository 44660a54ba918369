#include "asm/passes/control_flow.hpp"

#include <map>
#include <set>

namespace warpwright::sass {
namespace {

constexpr int nowhere = -1;

// The node that follows each label.
std::vector<int> label_nodes(const Code& code) {
  std::vector<int> result(code.kernel.labels.size(), nowhere);
  int node = 0;
  for (const Statement& statement : code.kernel.statements) {
    if (!statement.is_label()) {
      ++node;
    } else if (node < code.size()) {
      result[statement.label] = node;
    }
  }
  return result;
}

// Besides a guard, a predicate or mask operand makes a transfer conditional: BRA P1, BRA.DIV UR4.
bool may_fall_through(const Instruction& instruction, Flow flow) {
  if (flow == Flow::next || !instruction.guard.always()) return true;
  return std::ranges::any_of(instruction.operands, [&](const Operand& operand) {
    if (operand.kind != OperandKind::reg || !operand.base) return false;
    const RegisterFile file = operand.base->file;
    if (file == RegisterFile::general || file == RegisterFile::uniform) return flow == Flow::branch;
    return !operand.base->is_zero() || operand.invert;
  });
}

class Edges {
 public:
  explicit Edges(Code& code) : code_(code), label_nodes_(label_nodes(code)) {}

  void split() {
    std::vector<bool> starts(code_.size() + 1);
    starts[0] = true;
    for (const int node : label_nodes_) {
      if (node != nowhere) starts[node] = true;
    }
    for (int node = 0; node < code_.size(); ++node) {
      if (code_.nodes[node].kind.flow == Flow::next) continue;
      starts[node + 1] = true;
      if (const int to = target(node); to != nowhere) starts[to] = true;
    }
    for (int node = 0; node < code_.size(); ++node) {
      if (starts[node]) code_.blocks.push_back({.begin = node});
      code_.blocks.back().end = node + 1;
      code_.nodes[node].block = static_cast<int>(code_.blocks.size()) - 1;
    }
  }

  void connect() {
    for (const Block& block : code_.blocks) {
      const int last = block.end - 1;
      const Flow flow = code_.nodes[last].kind.flow;
      const int to = target(last);
      const bool leaves_section = flow == Flow::call && to == nowhere;
      if (leaves_section || may_fall_through(code_.instruction(last), flow)) link(last, block.end);
      if (never_runs(code_.instruction(last).guard)) continue;
      link(last, to);
      if (flow == Flow::indirect_branch) link_to_taken_addresses(last);
      if (flow == Flow::call && to != nowhere) calls_[to].push_back(last);
    }
    for (const auto& [entry, calls] : calls_) {
      for (const int exit : returns_of(entry)) {
        for (const int call : calls) link(exit, call + 1);
      }
    }
  }

 private:
  // Where a direct branch or call leads. With a register, the address is only a base.
  int target(int node) const {
    const Flow flow = code_.nodes[node].kind.flow;
    if (flow != Flow::branch && flow != Flow::call) return nowhere;
    const std::vector<Operand>& operands = code_.instruction(node).operands;
    if (operands.empty() || operands.back().after_space) return nowhere;
    const Operand& address = operands.back();
    int64_t to = address.value / instruction_bytes;
    if (address.label >= 0) {
      if (label_nodes_[address.label] == nowhere) return nowhere;
      to += label_nodes_[address.label];
    } else if (code_.instruction(node).has(std::string_view("ABS"))) {
      return nowhere;
    }
    return to >= 0 && to < code_.size() ? static_cast<int>(to) : nowhere;
  }

  void link(int from_node, int to_node) {
    if (to_node == nowhere || to_node >= code_.size()) return;
    const int from = code_.nodes[from_node].block;
    const int to = code_.nodes[to_node].block;
    std::vector<int>& successors = code_.blocks[from].successors;
    if (std::ranges::find(successors, to) != successors.end()) return;
    successors.push_back(to);
    code_.blocks[to].predecessors.push_back(from);
  }

  void link_to_taken_addresses(int node) {
    const auto known = code_.kernel.jump_targets.find(code_.statement(node).tag);
    if (known != code_.kernel.jump_targets.end()) {
      for (const int32_t label : known->second) link(node, label_nodes_[label]);
      return;
    }
    for (size_t label = 0; label < label_nodes_.size(); ++label) {
      const bool taken = code_.kernel.labels[label].address_taken || !code_.kernel.foreign;
      if (taken) link(node, label_nodes_[label]);
    }
  }

  // The RETs that a function can reach, stepping over the calls that it makes.
  std::vector<int> returns_of(int entry) const {
    std::vector<int> returns;
    std::set<int> seen;
    std::vector<int> work{code_.nodes[entry].block};
    while (!work.empty()) {
      const int index = work.back();
      work.pop_back();
      if (index >= std::ssize(code_.blocks) || !seen.insert(index).second) continue;
      const Block& block = code_.blocks[index];
      const Flow flow = code_.nodes[block.end - 1].kind.flow;
      if (flow == Flow::ret) returns.push_back(block.end - 1);
      if (flow != Flow::call && flow != Flow::ret) {
        work.insert(work.end(), block.successors.begin(), block.successors.end());
      } else if (flow == Flow::call || may_fall_through(code_.instruction(block.end - 1), flow)) {
        work.push_back(index + 1);
      }
    }
    return returns;
  }

  Code& code_;
  std::vector<int> label_nodes_;
  std::map<int, std::vector<int>> calls_;  // By the first node of the function.
};

// The blocks that reach `tail` without passing `header`; nothing if the entry is among them.
std::vector<int> loop_body(const Code& code, int header, int tail) {
  std::vector<bool> inside(code.blocks.size());
  std::vector<int> body{header};
  inside[header] = true;
  std::vector<int> work{tail};
  while (!work.empty()) {
    const int block = work.back();
    work.pop_back();
    if (inside[block]) continue;
    const std::vector<int>& predecessors = code.blocks[block].predecessors;
    if (block == 0 || predecessors.empty()) return {};
    inside[block] = true;
    body.push_back(block);
    work.insert(work.end(), predecessors.begin(), predecessors.end());
  }
  return body;
}

}  // namespace

void find_blocks(Code& code) {
  Edges edges(code);
  edges.split();
  edges.connect();
}

void find_loops(Code& code) {
  for (int header = 0; header < std::ssize(code.blocks); ++header) {
    const std::vector<int>& predecessors = code.blocks[header].predecessors;
    if (header != 0 && predecessors.size() < 2) continue;
    std::set<int> blocks;
    for (const int tail : predecessors) {
      if (tail < header) continue;
      for (const int block : loop_body(code, header, tail)) blocks.insert(block);
    }
    if (blocks.empty()) continue;
    for (const int block : blocks) ++code.blocks[block].loop_depth;
    code.loops.push_back({header, {blocks.begin(), blocks.end()}});
  }
}

}  // namespace warpwright::sass
