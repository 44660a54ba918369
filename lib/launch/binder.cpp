#include "lib/launch/binder.hpp"

#include <cstdio>

#include "lib/catalog/variant.hpp"
#include "lib/status.hpp"
#include "lib/text.hpp"

namespace warpwright::runtime {
namespace {

// The offsets 0, stride, ..., stride * most, in bytes.
struct Term {
  std::int64_t stride, most;

  std::int64_t reach() const { return stride * most; }
};

// Whether one offset of each term adds up to `target`. The terms are by ascending stride, and
// `reach` is the most that they give.
bool can_add_up(std::span<const Term> terms, std::int64_t reach, std::int64_t target,
                int& tries_left) {
  if (terms.empty()) return target == 0;
  const Term& last = terms.back();
  const std::int64_t rest = reach - last.reach();
  for (std::int64_t count = std::max<std::int64_t>(0, ceil_div(target - rest, last.stride));
       count <= last.most && count * last.stride <= target; ++count) {
    if (--tries_left < 0 ||
        can_add_up(terms.first(terms.size() - 1), rest, target - count * last.stride, tries_left)) {
      return true;
    }
  }
  return false;
}

// 0 for an empty tensor.
std::int64_t bytes_spanned(const ww_tensor_shape& shape) {
  std::int64_t last = 0;
  for (int axis = 0; axis < shape.rank; ++axis) {
    if (shape.extents[axis] == 0) return 0;
    last += (shape.extents[axis] - 1) * shape.strides[axis];
  }
  return (last + 1) * element_bytes(shape.type);
}

bool are_laid_out_alike(const ww_tensor_shape& a, const ww_tensor_shape& b) {
  bool alike = a.rank == b.rank && element_bits(a.type) == element_bits(b.type);
  for (int axis = 0; axis < a.rank; ++axis) {
    alike &= a.extents[axis] == b.extents[axis] &&
             (a.extents[axis] == 1 || a.strides[axis] == b.strides[axis]);
  }
  return alike;
}

std::string address_text(std::uint64_t address) {
  char text[32];
  std::snprintf(text, sizeof text, "%p", reinterpret_cast<void*>(address));
  return text;
}

std::string describe(std::string_view name, std::uint64_t address, const ww_tensor_shape& shape) {
  const auto text = [](std::int64_t number) { return std::to_string(number); };
  return concat(name, " is ", type_names[shape.type], "[",
                join(std::span(shape.extents, shape.rank), text), "] at ", address_text(address),
                " with the strides [", join(std::span(shape.strides, shape.rank), text), "]");
}

}  // namespace

// A byte of the first, counted from its start, meets one of the other, counted back from its end.
bool overlap(std::uint64_t address, const ww_tensor_shape& shape, std::uint64_t other_address,
             const ww_tensor_shape& other_shape) {
  std::array<Term, 2 * WW_MAX_OPERATION_RANK + 1> terms;
  terms[0] = {1, element_bytes(shape.type) + element_bytes(other_shape.type) - 2};
  std::size_t count = 1;
  for (const ww_tensor_shape* each : {&shape, &other_shape}) {
    if (bytes_spanned(*each) == 0) return false;
    for (int axis = 0; axis < each->rank; ++axis) {
      const Term term{each->strides[axis] * element_bytes(each->type), each->extents[axis] - 1};
      if (term.reach() > 0) terms[count++] = term;
    }
  }
  std::ranges::sort(std::span(terms).first(count), {}, &Term::stride);
  // A term joins the one before it if together they leave no gaps.
  std::size_t merged = 1;
  std::int64_t reach = terms[0].reach();
  for (const Term term : std::span(terms).subspan(1, count - 1)) {
    Term& last = terms[merged - 1];
    reach += term.reach();
    if (term.stride % last.stride == 0 && term.stride <= last.reach() + last.stride) {
      last.most += term.reach() / last.stride;
    } else {
      terms[merged++] = term;
    }
  }
  int tries_left = 1 << 16;
  const auto target =
      static_cast<std::int64_t>(other_address + bytes_spanned(other_shape) - 1 - address);
  return can_add_up(std::span(terms).first(merged), reach, target, tries_left);
}

Binder::Binder(const Schema& schema, std::span<const ww_tensor_shape> shapes,
               std::size_t workspace_bytes, std::optional<std::size_t> written)
    : schema_(&schema), workspace_bytes_(workspace_bytes) {
  if (workspace_bytes > 0) {
    slots_.push_back(
        {workspace_operand,
         true,
         true,
         workspace_bytes,
         {{static_cast<std::int64_t>(workspace_bytes)}, {1}, 1, WW_TYPE_U8, workspace_alignment}});
  }
  for (const bool is_output : {true, false}) {
    for (std::size_t index = 0; index < shapes.size(); ++index) {
      const Tensor& tensor = schema.tensors[index];
      const auto bytes = static_cast<std::uint64_t>(bytes_spanned(shapes[index]));
      if (shapes[index].is_used == 0 || bytes == 0 ||
          (tensor.access != WW_READ || written == index) != is_output)
        continue;
      slots_.push_back({static_cast<Operand>(first_tensor_operand + index), is_output,
                        tensor.may_be_null, bytes, shapes[index]});
      if (is_output && schema.is_built_in() && !tensor.may_be.empty()) {
        addend_ = schema.operand(tensor.may_be[0]);
        beta_ = schema.operand("beta");
        beta_pointer_ = schema.operand("beta_pointer");
      }
    }
  }
}

std::string_view Binder::name_of(const Slot& slot) const {
  if (slot.operand == workspace_operand) return "workspace";
  return schema_->tensors[slot.operand - first_tensor_operand].name;
}

void Binder::check_addend(Binding& binding) const {
  auto& values = binding.values;
  if (std::bit_cast<float>(static_cast<std::uint32_t>(values[beta_])) == 0 &&
      values[beta_pointer_] == 0) {
    values[addend_] = 0;
  } else if (values[addend_] == 0) {
    fail(WW_ERROR_INVALID_ARGUMENT, schema_->tensors[addend_ - first_tensor_operand].name,
         " is null, but beta is not 0, or is on the device");
  }
}

void Binder::reject_pointer(const Slot& slot, std::uint64_t address) const {
  const Tensor* tensor = slot.operand == workspace_operand
                             ? nullptr
                             : &schema_->tensors[slot.operand - first_tensor_operand];
  if (address == 0) {
    const bool has_condition = tensor != nullptr && tensor->when.size() > 1;
    fail(WW_ERROR_INVALID_ARGUMENT, name_of(slot), " is null, but the plan needs it",
         has_condition ? ", since " + tensor->when : "");
  }
  const bool has_field = tensor != nullptr && schema_->find_field(tensor->alignment);
  fail(WW_ERROR_INVALID_ARGUMENT, name_of(slot), " is ", address_text(address),
       ", but it must be a multiple of ", slot.shape.alignment, " bytes",
       has_field
           ? concat(" (a plan allows less, down to an element, if ", tensor->alignment, " does)")
           : "");
}

void Binder::check_pair(const Slot& output, const Slot& other, const Binding& binding) const {
  const std::uint64_t to = binding.values[output.operand], from = binding.values[other.operand];
  const bool may_be_it =
      to == from && output.operand != workspace_operand &&
      std::ranges::count(schema_->tensors[output.operand - first_tensor_operand].may_be,
                         name_of(other)) > 0;
  if (may_be_it ? are_laid_out_alike(output.shape, other.shape)
                : !overlap(to, output.shape, from, other.shape)) {
    return;
  }
  fail(WW_ERROR_INVALID_ARGUMENT,
       may_be_it
           ? concat(name_of(other), " is ", name_of(output),
                    ", so they must be laid out alike, but ")
           : concat(name_of(output), " overlaps ", name_of(other), "; write to other memory: "),
       describe(name_of(output), to, output.shape), ", and ",
       describe(name_of(other), from, other.shape));
}

void Binder::check(Binding& binding, bool supplies_workspace) const {
  if (addend_ != null_operand) check_addend(binding);
  for (const Slot& slot : slots_) {
    const std::uint64_t start = binding.values[slot.operand];
    if (start == 0 ? !slot.may_be_null : (start & (slot.shape.alignment - 1)) != 0)
      reject_pointer(slot, start);
  }
  const bool has_workspace = binding.values[workspace_operand] != 0;
  if (workspace_bytes_ > 0 && (has_workspace || !supplies_workspace)) {
    if (binding.workspace_bytes < workspace_bytes_) {
      fail(WW_ERROR_INVALID_ARGUMENT, "workspace_bytes is ", binding.workspace_bytes,
           ", but the plan needs ", workspace_bytes_,
           "; pass that much, or plan with a workspace limit");
    }
    if (!has_workspace) reject_pointer(slots_[0], 0);
  }
  for (const Slot& slot : slots_) {
    const std::uint64_t start = binding.values[slot.operand];
    if (start == 0) continue;
    for (const Slot* output = slots_.data(); output != &slot && output->is_output; ++output) {
      const std::uint64_t written = binding.values[output->operand];
      if (written != 0 && written < start + slot.bytes && start < written + output->bytes) {
        check_pair(*output, slot, binding);
      }
    }
  }
}

}  // namespace warpwright::runtime
