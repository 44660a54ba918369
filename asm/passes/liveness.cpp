#include "asm/passes/liveness.hpp"

#include <map>

#include "asm/passes/partition.hpp"

namespace warpwright::sass {
namespace {

// Physical registers and the elements of variables, numbered in one range.
class Cells {
 public:
  explicit Cells(const Kernel& kernel) {
    for (int cell = 0; cell < cell_count; ++cell) names_.push_back(register_at(cell));
    for (const Variable& variable : kernel.variables) {
      const int id = static_cast<int>(firsts_.size());
      firsts_.push_back(variable.pin ? first_cell(variable.file) + *variable.pin : size());
      for (int element = 0; element < variable.count && !variable.pin; ++element) {
        names_.push_back(Register::named(variable.file, id, element));
      }
    }
  }

  int size() const { return static_cast<int>(names_.size()); }
  int of(Register reg) const {
    return reg.is_named() ? firsts_[reg.variable] + reg.index : cell_of(reg);
  }
  Register name(int cell) const { return names_[cell]; }

 private:
  std::vector<int> firsts_;
  std::vector<Register> names_;
};

// For which threads each cell is live, during a backward walk through one block.
class LiveCells {
 public:
  // Other conditions are guards: twice the predicate's cell, plus one if it is inverted.
  static constexpr int dead = -2, always = -1;

  explicit LiveCells(const std::vector<bool>& live) : conditions_(live.size(), dead) {
    for (size_t cell = 0; cell < live.size(); ++cell) {
      if (live[cell]) conditions_[cell] = always;
    }
  }

  bool operator[](int cell) const { return conditions_[cell] != dead; }

  void read(int cell, int guard) {
    set(cell, conditions_[cell] == dead || conditions_[cell] == guard ? guard : always);
  }

  void write(int cell, int guard) {
    if (guard == always || conditions_[cell] == guard) {
      conditions_[cell] = dead;
    } else if (conditions_[cell] == always) {
      set(cell, guard ^ 1);
    }
  }

  // Above a write to a predicate, conditions on it say nothing.
  void forget_conditions_on(int predicate) {
    const auto found = conditional_.find(predicate);
    if (found == conditional_.end()) return;
    for (const int cell : found->second) {
      if (conditions_[cell] >= 0 && conditions_[cell] / 2 == predicate) conditions_[cell] = always;
    }
    conditional_.erase(found);
  }

 private:
  void set(int cell, int condition) {
    conditions_[cell] = condition;
    if (condition >= 0) conditional_[condition / 2].push_back(cell);
  }

  std::vector<int> conditions_;
  std::map<int, std::vector<int>> conditional_;  // By predicate.
};

bool add_all(std::vector<bool>& to, const std::vector<bool>& from) {
  bool changed = false;
  for (size_t cell = 0; cell < to.size(); ++cell) {
    if (from[cell] && !to[cell]) changed = to[cell] = true;
  }
  return changed;
}

class Analysis {
 public:
  explicit Analysis(const Code& code) : code_(code), cells_(code.kernel), declared_(code.size()) {}

  Liveness run() {
    if (code_.nodes.empty()) return {};
    const std::vector<bool> live_at_entry = solve_live();
    if (find_declarations(live_at_entry)) solve_live();
    solve_written();
    result_.touched.resize(code_.size());
    entering_.resize(code_.blocks.size());
    leaving_.resize(code_.blocks.size());
    for (int block = 0; block < std::ssize(code_.blocks); ++block) cut_pieces(block);
    join_pieces();
    return std::move(result_);
  }

 private:
  struct Piece {
    int cell;
    Span span;
  };

  template <typename Visit>
  void for_each_cell(int node, bool written, Visit visit) const {
    int index = 0;
    for (const Access& access : code_.nodes[node].accesses) {
      for (int offset = 0; offset < access.width; ++offset, ++index) {
        if (access.write == written) visit(cells_.of(access.first) + offset, index);
      }
    }
  }

  int guard_of(int node) const {
    const Guard& guard = code_.instruction(node).guard;
    if (guard.predicate.is_zero()) return LiveCells::always;
    return 2 * cells_.of(guard.predicate) + (guard.invert ? 1 : 0);
  }

  void undo_writes(int node, LiveCells& live) const {
    for_each_cell(node, true, [&](int cell, int) { live.forget_conditions_on(cell); });
    for_each_cell(node, true, [&](int cell, int) { live.write(cell, guard_of(node)); });
  }

  // A guard itself is read by every thread, and so is the source of a shuffle or an MMA.
  void undo_reads(int node, LiveCells& live) const {
    const bool own_lane = stays_in_thread(code_.nodes[node]);
    const int guard = guard_of(node);
    for_each_cell(node, false, [&](int cell, int) {
      const bool per_thread = own_lane && cells_.name(cell).file == RegisterFile::general;
      live.read(cell, per_thread ? guard : LiveCells::always);
    });
  }

  // Fills live_out_, and returns what is live at the kernel's entry.
  std::vector<bool> solve_live() {
    live_out_.assign(code_.blocks.size(), std::vector<bool>(cells_.size()));
    std::vector<bool> stale(code_.blocks.size(), true);
    std::vector<bool> live_in(cells_.size());
    std::vector<bool> at_entry;
    while (std::ranges::find(stale, true) != stale.end()) {
      for (int index = static_cast<int>(code_.blocks.size()) - 1; index >= 0; --index) {
        if (!stale[index]) continue;
        stale[index] = false;
        const Block& block = code_.blocks[index];
        LiveCells live(live_out_[index]);
        for (int node = block.end - 1; node >= block.begin; --node) {
          undo_writes(node, live);
          undo_reads(node, live);
          for (const int cell : declared_[node]) live.write(cell, LiveCells::always);
        }
        for (int cell = 0; cell < cells_.size(); ++cell) live_in[cell] = live[cell];
        for (const int predecessor : block.predecessors) {
          if (add_all(live_out_[predecessor], live_in)) stale[predecessor] = true;
        }
        if (index == 0) at_entry = live_in;
      }
    }
    return at_entry;
  }

  // A node that runs whenever control passes the declaration, and is on the same side of labels.
  std::optional<int> declaration_node(const Variable& variable) const {
    const int position = static_cast<int>(variable.declared_at);
    for (const int statement : {position, position - 1}) {
      const auto node = std::ranges::lower_bound(code_.nodes, statement, {}, &Node::statement);
      if (node != code_.nodes.end() && node->statement == statement) {
        return static_cast<int>(node - code_.nodes.begin());
      }
    }
    return std::nullopt;
  }

  bool find_declarations(const std::vector<bool>& live_at_entry) {
    bool found = false;
    for (int cell = cell_count; cell < cells_.size(); ++cell) {
      if (!live_at_entry[cell]) continue;
      const auto node = declaration_node(code_.kernel.variables[cells_.name(cell).variable]);
      if (!node) continue;
      declared_[*node].push_back(cell);
      found = true;
    }
    return found;
  }

  // Fills written_in_ and written_out_: the cells that some path has written.
  void solve_written() {
    written_in_.assign(code_.blocks.size(), std::vector<bool>(cells_.size()));
    written_out_ = written_in_;
    for (bool changed = true; changed;) {
      changed = false;
      for (size_t index = 0; index < code_.blocks.size(); ++index) {
        const Block& block = code_.blocks[index];
        std::vector<bool>& written = written_out_[index] = written_in_[index];
        for (int node = block.begin; node < block.end; ++node) {
          for (const int cell : declared_[node]) written[cell] = false;
          for_each_cell(node, true, [&](int cell, int) { written[cell] = true; });
        }
        for (const int successor : block.successors) {
          changed |= add_all(written_in_[successor], written);
        }
      }
    }
  }

  // A piece is the part of a value that lies in one block.
  void cut_pieces(int index) {
    const Block& block = code_.blocks[index];
    LiveCells live(live_out_[index]);
    std::map<int, int> open;  // The piece of each cell that is live here.
    const auto extend = [&](int cell, int position, bool late) {
      const auto [entry, is_new] = open.try_emplace(cell, static_cast<int>(pieces_.size()));
      if (is_new) pieces_.push_back({cell, {position, position, late}});
      pieces_[entry->second].span.first = position;
      return entry->second;
    };
    for (int cell = 0; cell < cells_.size(); ++cell) {
      if (!live[cell] || !written_out_[index][cell]) continue;
      leaving_[index][cell] = extend(cell, write_position(block.end - 1), false);
    }
    for (int node = block.end - 1; node >= block.begin; --node) {
      std::vector<int>& touched = result_.touched[node];
      for (const Access& access : code_.nodes[node].accesses) {
        touched.resize(touched.size() + access.width);
      }
      const bool late = code_.nodes[node].kind.variable_latency;
      for_each_cell(node, true, [&](int cell, int at) {
        touched[at] = extend(cell, write_position(node), late);
      });
      undo_writes(node, live);
      for_each_cell(node, true, [&](int cell, int) {
        if (!live[cell]) open.erase(cell);
      });
      for_each_cell(node, false, [&](int cell, int at) {
        touched[at] = extend(cell, read_position(node), late);
      });
      undo_reads(node, live);
      for (const int cell : declared_[node]) {
        live.write(cell, LiveCells::always);
        open.erase(cell);
      }
    }
    for (const auto& [cell, piece] : open) {
      if (!written_in_[index][cell]) continue;
      pieces_[piece].span.first = read_position(block.begin);
      entering_[index][cell] = piece;
    }
  }

  // An update in place stays in its register, and so does a name throughout an .ordered region,
  // whose author has laid out its reuse. Splitting those would only fragment the file.
  void join_namesakes(Partition& partition) const {
    std::map<int, int> seen;  // A piece of each cell.
    for (int node = 0; node < code_.size(); ++node) {
      const int region = code_.statement(node).ordered_region;
      if (region == Statement::unordered ||
          (node > 0 && region != code_.statement(node - 1).ordered_region)) {
        seen.clear();
      }
      for (const int piece : result_.touched[node]) {
        partition.join(piece, seen.try_emplace(pieces_[piece].cell, piece).first->second);
      }
    }
  }

  void join_pieces() {
    Partition partition(pieces_.size());
    join_namesakes(partition);
    for (size_t index = 0; index < code_.blocks.size(); ++index) {
      for (const int successor : code_.blocks[index].successors) {
        for (const auto& [cell, piece] : entering_[successor]) {
          const auto source = leaving_[index].find(cell);
          if (source != leaving_[index].end()) partition.join(piece, source->second);
        }
      }
    }
    const std::vector<int> value_of = partition.number_parts();
    for (size_t piece = 0; piece < pieces_.size(); ++piece) {
      if (value_of[piece] == std::ssize(result_.values)) {
        result_.values.push_back({cells_.name(pieces_[piece].cell)});
      }
      result_.values[value_of[piece]].spans.push_back(pieces_[piece].span);
    }
    for (Value& value : result_.values) merge_neighbours(value.spans);
    for (std::vector<int>& touched : result_.touched) {
      for (int& piece : touched) piece = value_of[piece];
    }
  }

  static void merge_neighbours(std::vector<Span>& spans) {
    std::ranges::sort(spans, {}, &Span::first);
    std::vector<Span> merged;
    for (const Span& span : spans) {
      if (merged.empty() || span.first > merged.back().last + 1) {
        merged.push_back(span);
      } else {
        merged.back() = {merged.back().first, span.last, span.ends_late};
      }
    }
    spans = std::move(merged);
  }

  const Code& code_;
  Cells cells_;
  std::vector<std::vector<int>> declared_;  // Cells that hold nothing before each node.
  std::vector<std::vector<bool>> live_out_, written_in_, written_out_;  // By block and cell.
  std::vector<Piece> pieces_;
  std::vector<std::map<int, int>> entering_, leaving_;  // Pieces, by block and cell.
  Liveness result_;
};

}  // namespace

Liveness find_values(const Code& code) { return Analysis(code).run(); }

}  // namespace warpwright::sass
