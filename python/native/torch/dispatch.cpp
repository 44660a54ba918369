// The one kernel that stands in PyTorch's dispatch table for every served operator.
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>
#include <pthread.h>

#include <bit>

#include "python/native/device.hpp"
#include "python/native/module.hpp"
#include "python/native/torch/memo.hpp"

namespace warpwright::pytorch {
namespace {

namespace nb = nanobind;

struct Hook {
  const Served* served = nullptr;
  std::atomic<const void*> entry = nullptr;  // The operator's, once it has been installed.
  std::size_t argument_count = 0;
  bool is_our_operator = false;
  Kernel stock;
  Registration registration{nullptr, nullptr};
};

// Neither is ever destroyed, since PyTorch may call or outlive us while the program ends.
std::span<Hook> hooks;
Memo& memo() {
  static Memo& all = *new Memo;
  return all;
}

std::atomic<Mode> current_mode = Mode::own_operators;
std::atomic<std::int32_t> max_error_growth = 1;
thread_local std::shared_ptr<Outcome> last_forced;

Settings settings_for(Mode mode, const TensorFacts& first) {
  // On the emulator we stand in for the CPU's kernels, which never use tf32.
  const bool may_use_tf32 = first.device != cpu && first.dtype == dtype_of(WW_TYPE_F32);
  return {mode, uses_cudnn(), may_use_tf32 && allows_tf32(false), may_use_tf32 && allows_tf32(true),
          max_error_growth};
}

bool serve(const Hook& hook, Mode mode, std::span<const Value> arguments, Stack& results) {
  const bool is_list = arguments[0].kind() == Kind::list && !arguments[0].items().empty();
  const Value& leading = is_list ? arguments[0].items()[0] : arguments[0];
  if (leading.kind() != Kind::tensor) return false;
  // The tracer pauses within an operator that it records. For `convolution` it does not: it records
  // what PyTorch's kernel calls, and of ours it would see only the allocations.
  if (is_traced()) {
    memo().count(*hook.served, "torch.jit.trace must see PyTorch's kernel");
    return false;
  }
  const TensorFacts first = facts_of(leading.object);
  const Settings settings = settings_for(mode, first);

  thread_local Signature reused;  // A call of ours within this one overwrites it.
  Signature& signature = reused;
  signature.served = hook.served;
  signature.words.assign({std::bit_cast<std::int64_t>(settings), python::tuning_generation()});
  if (!std::ranges::all_of(arguments, [&](const Value& value) { return signature.add(value); })) {
    memo().count(*hook.served, "we cannot read one of its arguments");
    return false;
  }

  std::shared_ptr<Outcome> outcome = memo().find(signature);
  std::optional<Signature> unseen;
  if (outcome == nullptr) {
    unseen = signature;
    outcome = std::make_shared<Outcome>();
  }
  const auto give_up = [&](const std::string& reason, bool may_pass) {
    if (mode == Mode::forced) last_forced = nullptr;  // It may be a call within this one.
    if (may_pass || !unseen) {
      memo().count(*hook.served, reason);
    } else {
      outcome->reason = reason;
      outcome->steps.clear();
      memo().add(std::move(*unseen), outcome);
    }
    return false;
  };
  try {
    if (outcome->reason.empty()) {
      Call call(arguments, results, first.device, settings, outcome->steps);
      hook.served->serve(call);
    }
  } catch (const Left& left) {
    return give_up(left.reason, left.may_pass);
  } catch (const runtime::StatusError& error) {
    return give_up(error.what(), error.status() == WW_ERROR_OUT_OF_MEMORY);
  }
  if (mode == Mode::forced) last_forced = outcome;
  if (unseen) {
    memo().add(std::move(*unseen), outcome);
  } else {
    ++outcome->calls;
  }
  return outcome->reason.empty();
}

bool try_to_serve(const Hook& hook, std::span<const Value> arguments, Stack& results) {
  const Mode mode = current_mode;
  return mode >= (hook.is_our_operator ? Mode::own_operators : Mode::faster) &&
         (hook.served->sieve == nullptr || hook.served->sieve(arguments)) &&
         serve(hook, mode, arguments, results);
}

void kernel(Object*, const Operator& op, std::uint64_t keys, Stack* stack) {
  const Hook& hook =
      *std::ranges::find_if(hooks, [&](auto& each) { return each.entry == op.entry; });
  Stack results;
  if (!try_to_serve(hook, std::span(*stack).last(hook.argument_count), results)) {
    return hook.stock.function(hook.stock.functor, op, keys, stack);
  }
  drop(*stack, hook.argument_count);
  stack->insert(stack->end(), results.begin(), results.end());
}

// C++ calls the commonest operators through the functions below, and so boxes no arguments for the
// many calls that are not for us. Each function stands for one operator.
template <auto function>
const Hook* hook_of = nullptr;

template <auto function, typename... Arguments>
decltype(auto) call_stock(Arguments&&... arguments) {
  const Kernel& stock = hook_of<function>->stock;
  return reinterpret_cast<decltype(function)>(stock.unboxed)(stock.functor, arguments...);
}

Object*& unboxed_copy(Object*, std::uint64_t keys, Object*& to, Object* const& from,
                      bool non_blocking) {
  const Value arguments[] = {Value::borrowing(to), Value::borrowing(from), Value::of(non_blocking)};
  if (Stack results; try_to_serve(*hook_of<unboxed_copy>, arguments, results)) {
    drop(results, results.size());
    return to;
  }
  return call_stock<unboxed_copy>(keys, to, from, non_blocking);
}

InMemory<Object*> unboxed_cat(Object*, std::uint64_t keys, const TensorList& tensors,
                              std::int64_t axis) {
  if (tensors.form == TensorList::Form::array) {
    BorrowedList parts(tensors);
    const Value arguments[] = {parts.value(), Value::of(axis)};
    if (Stack results; try_to_serve(*hook_of<unboxed_cat>, arguments, results))
      return {results[0].object};
  }
  return call_stock<unboxed_cat>(keys, tensors, axis);
}

// mul, and with a Number, add.
template <typename... Alpha>
InMemory<Object*> unboxed_binary(Object*, std::uint64_t keys, Object* const& a, Object* const& b,
                                 const Alpha&... alpha) {
  constexpr auto self = &unboxed_binary<Alpha...>;
  const Value arguments[] = {Value::borrowing(a), Value::borrowing(b), Value::of(alpha)...};
  if (Stack results; try_to_serve(*hook_of<self>, arguments, results)) return {results[0].object};
  return call_stock<self>(keys, a, b, alpha...);
}

template <typename... Alpha>
Object*& unboxed_in_place(Object*, std::uint64_t keys, Object*& a, Object* const& b,
                          const Alpha&... alpha) {
  constexpr auto self = &unboxed_in_place<Alpha...>;
  const Value arguments[] = {Value::borrowing(a), Value::borrowing(b), Value::of(alpha)...};
  if (Stack results; try_to_serve(*hook_of<self>, arguments, results)) {
    drop(results, results.size());
    return a;
  }
  return call_stock<self>(keys, a, b, alpha...);
}

template <auto function>
void* bound_to(const Hook& hook) {
  hook_of<function> = &hook;
  return reinterpret_cast<void*>(function);
}

// Null if the operator has no such function.
void* bind_unboxed(const Hook& hook) {
  const std::string_view name = hook.served->name;
  if (name == "aten::copy_") return bound_to<unboxed_copy>(hook);
  if (name == "aten::cat") return bound_to<unboxed_cat>(hook);
  if (name == "aten::mul.Tensor") return bound_to<unboxed_binary<>>(hook);
  if (name == "aten::add.Tensor") return bound_to<unboxed_binary<Number>>(hook);
  if (name == "aten::mul_.Tensor") return bound_to<unboxed_in_place<>>(hook);
  if (name == "aten::add_.Tensor") return bound_to<unboxed_in_place<Number>>(hook);
  return nullptr;
}

// Calls `probe`, which calls the operator of that name as learn_kinds() expects.
void open(int release, bool with_cuda, const std::string& name, const nb::callable& probe) {
  open_libtorch(release, with_cuda);
  const Registration learning = register_kernel(name, "CPU", {.function = learn_kinds});
  probe();
  if (!knows_kinds()) runtime::fail(WW_ERROR_UNSUPPORTED, "it lays out its values in a new way");
  const auto unlock = [] { memo().mutex().unlock(); };
  pthread_atfork([] { memo().mutex().lock(); }, unlock, unlock);
  std::vector<const Served*> all;
  for (const Served* each = Served::last; each != nullptr; each = each->previous)
    all.push_back(each);
  hooks = {new Hook[all.size()], all.size()};
  for (std::size_t index = 0; index < all.size(); ++index) hooks[index].served = all[index];
}

Hook& hook_named(const std::string& name) {
  const auto found =
      std::ranges::find_if(hooks, [&](auto& each) { return each.served->name == name; });
  if (found == hooks.end()) python::wrong_value(name, " is not an operator that we serve");
  return *found;
}

void install(const std::string& name, const std::string& key, std::size_t argument_count) {
  Hook& hook = hook_named(name);
  if (hook.registration != nullptr) return;
  const Operator op = find_operator(name);
  const Kernel stock = kernel_at(op, key);
  if (stock.function == nullptr) return;
  hook.stock = stock;
  hook.argument_count = argument_count;
  hook.is_our_operator = name.starts_with("warpwright::");
  hook.entry = op.entry;
  void* const unboxed = stock.unboxed != nullptr ? bind_unboxed(hook) : nullptr;
  hook.registration = register_kernel(name, key, {.function = kernel, .unboxed = unboxed});
}

// Says whether there was a call to record: this thread's last in the mode `forced`.
bool record_race(double our_us, double pytorch_us, const char* path) {
  const std::shared_ptr<Outcome> outcome = std::exchange(last_forced, nullptr);
  if (outcome == nullptr) return false;
  for (const Step& step : outcome->steps) step.record_race(our_us, pytorch_us, path);
  return true;
}

}  // namespace
}  // namespace warpwright::pytorch

void warpwright::python::bind_pytorch(nb::module_& module) {
  using namespace pytorch;
  module.def("open_pytorch", pytorch::open);
  module.def("served_operators", [] {
    std::vector<std::string> names;
    for (const Hook& hook : hooks) names.emplace_back(hook.served->name);
    return names;
  });
  module.def("install_kernel", install);
  module.def("remove_kernel",
             [](const std::string& name) { hook_named(name).registration.reset(); });
  module.def("set_serving_mode", [](int mode) { current_mode = static_cast<Mode>(mode); });
  module.def("set_served_error_growth", [](std::int32_t bound) { max_error_growth = bound; });
  module.def("pytorch_allows_tf32", allows_tf32);
  module.def("served_calls", [](bool clear) { return memo().rows(clear); });
  module.def("record_race", record_race);
}
