// Ahead of time the strides are unknown, so these forms decide at run time what others fix.
#include "generator/fusion/kernels/kernels.hpp"

namespace warpwright::fusion {
namespace {

using Kind = Signature::View::Kind;

constexpr int prebuilt_rank = 10;

// An output is taken to be whole if it uses an element of something that is reduced, or no
// reduction at all.
Mask outputs_written_once(const Signature& signature) {
  Mask swept = 0;
  for (const Signature::Reduction& reduction : signature.reductions) swept |= reduction.uses.views;
  Mask once = 0;
  for (const Signature::Output& output : signature.outputs) {
    if (output.uses.reductions != 0 && (output.uses.views & swept) == 0) once |= bit(output.view);
  }
  return once;
}

class LoopForms {
 public:
  explicit LoopForms(const Program& program)
      : signature_(program.signature), once_(outputs_written_once(signature_)) {
    bool has_any_type = false;
    for (std::size_t view = 0; view < signature_.views.size(); ++view) {
      const Kind kind = signature_.views[view].kind;
      if ((kind != Kind::plain && kind != Kind::table) || (once_ & bit(view)) != 0) continue;
      const TypeInfo* type = find_type(program.type_of(view));
      has_any_type |= type == nullptr;
      bytes_ = std::max(bytes_, type != nullptr ? type->bytes : 1);
    }
    if (!has_any_type) widths_.insert(widths_.begin(), widest_packet(signature_, bytes_));
  }

  std::vector<LoopForm> list() && {
    const bool reduces = !signature_.reductions.empty();
    // One tensor in and one out is worth a transposing kernel.
    const bool may_tile = !reduces && signature_.views.size() == 2 && widths_.size() > 1 &&
                          signature_.views[0].kind == Kind::plain && !signature_.views[0].is_output;
    for (const int width : widths_) {
      add(Schedule::rows, width, true);
      add(Schedule::rows, width, false);
      if (reduces) add(Schedule::columns, width, false);
      if (may_tile) add(Schedule::tiles, width, false);
    }
    return std::move(forms_);
  }

 private:
  Access access(std::size_t view, const LoopForm& form, bool stages) const {
    const Signature::View& declared = signature_.views[view];
    if ((once_ & bit(view)) != 0) return Access::once;
    if (form.schedule == Schedule::tiles && !declared.is_output) return Access::tiled;
    if (stages && declared.kind == Kind::plain && is_reread(signature_, view, once_)) {
      return Access::staged;
    }
    if (form.width == 1) return Access::each;
    if (declared.is_output || declared.kind == Kind::serial) return Access::vector;
    if (declared.kind == Kind::indices) return Access::uniform;
    if (!declared.has_memory()) return Access::each;
    // An only input that cannot move in vectors is better off in the narrow form.
    const auto is_input = [](const Signature::View& other) {
      return !other.is_output && (other.kind == Kind::plain || other.kind == Kind::table);
    };
    const bool is_only =
        is_input(declared) && std::ranges::count_if(signature_.views, is_input) == 1;
    return is_only ? Access::vector : Access::either;
  }

  void add(Schedule schedule, int width, bool stages) {
    LoopForm form{.schedule = schedule,
                  .width = width,
                  .rank = std::min(prebuilt_rank, WordLayout(signature_).max_rank()),
                  .nested = schedule != Schedule::tiles,
                  .ragged = schedule == Schedule::rows && width > 1};
    for (std::size_t view = 0; view < signature_.views.size(); ++view) {
      form.access.push_back(access(view, form, stages));
    }
    form.unroll = deepest_unroll(signature_, form, bytes_);
    if (std::ranges::count(forms_, form) == 0) forms_.push_back(std::move(form));
  }

  const Signature& signature_;
  Mask once_;
  int bytes_ = 1;
  std::vector<int> widths_ = {1};
  std::vector<LoopForm> forms_;
};

}  // namespace

std::vector<LoopForm> prebuilt_forms(const Program& program) { return LoopForms(program).list(); }

}  // namespace warpwright::fusion
