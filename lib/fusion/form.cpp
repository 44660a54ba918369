#include "lib/fusion/form.hpp"

#include <bit>
#include <numeric>

#include "lib/status.hpp"
#include "lib/text.hpp"

namespace warpwright::fusion {
namespace {

constexpr int loop_instructions = 800;

}  // namespace

Mask LoopForm::views(Access wanted) const {
  Mask mask = 0;
  for (std::size_t view = 0; view < access.size(); ++view) {
    if (access[view] == wanted) mask |= bit(view);
  }
  return mask;
}

std::string LoopForm::text() const {
  std::string text = runtime::concat(std::string(1, static_cast<char>(schedule)), " ", width, " ",
                                     unroll, " ", rank, " ", int{nested}, " ", int{ragged}, " ");
  for (const Access letter : access) text += static_cast<char>(letter);
  return online ? text + " online" : text;
}

LoopForm LoopForm::parse(std::string_view text) {
  const auto words = runtime::split_words(text, " ");
  const bool online = words.size() == 8 && words[7] == "online";
  if (words.size() != 7 && !online) {
    runtime::fail(WW_ERROR_BAD_FILE, "'", text, "' is not a kernel's form");
  }
  const auto number = [&](int index) {
    return static_cast<int>(runtime::parse_integer(words[index]).value_or(0));
  };
  LoopForm form{Schedule{words[0][0]}, number(1),     number(2), number(3),
                number(4) != 0,        number(5) != 0};
  for (const char letter : words[6]) form.access.push_back(Access{letter});
  form.online = online;
  return form;
}

int widest_packet(const Signature& signature, int bytes) {
  // Columns keep a reduction's state for each element of a packet.
  int width = std::min(vector_bytes / bytes, signature.reductions.empty() ? vector_bytes : 8);
  while (width > 1 && width * signature.weight > 2 * loop_instructions) width /= 2;
  return width;
}

int deepest_unroll(const Signature& signature, const LoopForm& form, int bytes) {
  if (form.schedule == Schedule::tiles) return 1;
  // At full occupancy, 32 bytes a thread cover the latency of memory. Reductions have more
  // registers, and so fewer threads. Staged views are all in flight before the first pass.
  const int bytes_in_flight = signature.reductions.empty() ? 32 : 64;
  const int deepest = form.nested ? 4 : 8;  // A nested packet has addresses of its own.
  int unroll = std::clamp(bytes_in_flight / (form.width * bytes), 2, deepest);
  if (form.has(Access::staged)) unroll = form.width > 1 ? 2 : 4;
  while (unroll > 1 && unroll * form.width * signature.weight > loop_instructions) unroll /= 2;
  return unroll;
}

int interleaved_bytes(const LoopForm& form, int bytes) {
  return std::gcd(form.width * form.unroll * bytes, vector_bytes);
}

// The fewest that fill whole vectors, as far as registers and code allow.
int rows_to_hold(const Signature& signature, int length, int bytes) {
  constexpr int most_rows = 8, most_elements = 64;
  const int elements = std::min(most_elements, 2 * loop_instructions / signature.weight);
  int rows = vector_bytes / std::gcd(length * bytes, vector_bytes);
  while (rows > most_rows || rows * length > elements) rows /= 2;
  return rows;
}

std::optional<std::size_t> anchor_of(const Signature& signature, const LoopForm& form) {
  for (std::size_t view = 0; form.ragged && view < form.access.size(); ++view) {
    const bool is_vector =
        form.access[view] == Access::vector || form.access[view] == Access::staged;
    if (is_vector && signature.views[view].has_memory()) return view;
  }
  return std::nullopt;
}

bool is_reread(const Signature& signature, std::size_t view, Mask once) {
  Mask passes = 0;
  for (const Signature::Reduction& reduction : signature.reductions) {
    if ((reduction.uses.views & bit(view)) != 0) passes |= bit(reduction.pass);
  }
  for (const Signature::Output& output : signature.outputs) {
    if ((output.uses.views & bit(view)) != 0 && (once & bit(output.view)) == 0) {
      passes |= bit(signature.passes());
    }
  }
  return std::popcount(passes) > 1;
}

WordLayout::WordLayout(const Signature& signature) {
  int next = static_cast<int>(Word::count);
  for (const Declaration& operand : signature.operands) {
    scalars_.push_back(operand.kind == WW_OPERAND_TENSOR ? -1 : next++);
  }
  for (const Signature::View& view : signature.views) {
    views_.push_back(next);
    const bool has_more = view.kind == Signature::View::Kind::table || view.is_output;
    next += (has_more ? table_stride : lane_stride) + 1;
  }
  first_dimension_ = next;
}

}  // namespace warpwright::fusion
